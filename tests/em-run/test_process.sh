#!/usr/bin/env bash
# How a program's process starts and ends under em-run, and what it does under limits.
. tests/support/script.sh
. tests/em-run/common.sh
need "$BUILD/bin/em-prof"
ulimit -c 0

bitcode ends -g && "$CLANG" ends.bc -o ends || exit

# program NAME SOURCE [FLAG]...: makes NAME.bc, and NAME to compare it with.
program() {
    "$CLANG" -w "${@:3}" -emit-llvm -c -x c - -o "$1.bc" <<<"$2"
    "$CLANG" -w "$1.bc" "${@:3}" -o "$1"
}

# outcome COMMAND...: its output, and its status or signal, which a shell cannot tell apart.
outcome() {
    # shellcheck disable=SC2016 # the variables are perl's
    timeout -s KILL 100 perl -e 'system {$ARGV[0]} @ARGV; print "ended with $?\n"' "$@" 2>&1
}

# calls_of_work PROFILE
calls_of_work() {
    em-prof export --format json "$1" | tr -d ' \n' | grep -oP '"name":"work".*?"entries":\K\d+'
}

# ends_as_native WAY [CALLS]
ends_as_native() {
    same "$(outcome em-run --save "$1.emp" --dump-values "$1.txt" --module "coverage:out=$1.info" \
        ends.bc "$1")" "$(outcome ./ends "$1")"
    same "$(calls_of_work "$1.emp")" "${2:-10}"
    has "$1.txt" "^work site 0 .divisor.*: ${2:-10} events"
    has "$1.info" "^FNDA:${2:-10},work"
}

only_a_child_that_did_work_of_its_own_leaves_a_profile() {
    same "$(echo child_term.emp.* child_busy.emp.* | sed 's/[0-9]\+/PID/g')" \
        "child_term.emp.PID child_busy.emp.PID"
    same "$(echo child_exec.emp* vfork.emp*)" "child_exec.emp vfork.emp"
}

a_killed_program_leaves_its_last_periodic_save() {
    same "$(outcome em-run --save killed.emp --dump-values killed.txt --save-every 0.01 ends.bc \
        killed)" "ended with 9"
    same "$(calls_of_work killed.emp)" 10
    has killed.txt '^work site 0 .divisor.*: 10 events'
    exits 2 em-run --save-every soon ends.bc
    exits 2 em-run --save-every=-1 ends.bc
}

a_signal_ends_the_process_even_if_its_files_cannot_be_written() {
    mkfifo unread
    outcome em-run --dump-values unread ends.bc term >out
    same "$(<out)" "em-run: some files were not written, because writing them is blocked
ended with 15"
    fails em-run --dump-values /dev/full ends.bc _Exit
}

# malloc_stats() holds malloc's lock while it prints. With one arena, the writer needs that lock.
a_signal_that_interrupts_the_holder_of_a_lock_loses_nothing() {
    unsanitized "it needs libc's malloc"
    program held '#define _GNU_SOURCE
        #include <malloc.h>
        #include <signal.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        int channel[2], exits, calls;
        sigset_t none, term;
        ssize_t hold(void *cookie, const char *text, size_t bytes) {
            if (exits) exit(0);
            if (!calls++) write(channel[1], "", 1), sigsuspend(&none);
            return bytes;
        }
        int main(int n) {
            pipe(channel);
            sigaddset(&term, SIGTERM);
            sigprocmask(SIG_BLOCK, &term, 0);
            exits = 8 / n == 4;
            if (!exits && !fork()) read(channel[0], &n, 1), kill(getppid(), SIGTERM), _exit(0);
            hold(0, 0, (calls = 1, exits = 0)); /* compiles it, which needs malloc too */
            calls = 0, exits = n == 2;
            stderr = fopencookie(0, "w", (cookie_io_functions_t){.write = hold});
            setvbuf(stderr, 0, _IONBF, 0);
            malloc_stats();
            for (;;) pause();
        }'
    export MALLOC_ARENA_MAX=1
    same "$(outcome em-run --no-tier-up --dump-values held.txt held.bc)" "ended with 15"
    has held.txt '^main site 0'
    same "$(outcome em-run --no-tier-up --dump-values held.txt held.bc exit)" \
        "em-run: some files were not written, because writing them is blocked
ended with 256"
}

a_program_that_starts_itself_is_refused() {
    program again 'int execl(char *, char *, ...); int main(void) {execl("/proc/self/exe", "a", "b", 0L);}'
    fails em-run again.bc 2>error
    has error '^em-run: a program cannot start itself'
}

a_signal_that_was_ignored_at_the_start_stays_ignored() {
    trap '' TERM
    exits 5 em-run --save nohup.emp ends.bc term
}

constructors_of_libraries_get_the_programs_arguments() {
    "$CLANG" -w -shared -fPIC -x c - -o libwords.so <<<'int printf(const char *, ...);
        __attribute__((constructor)) void show(int n, char **words) {
            printf("%d %s %s %d\n", n, words[0], words[n - 1], !words[n]);
        }'
    program empty 'int main(void) {}'
    same "$(em-run --no-tier-up -l ./libwords.so empty.bc a b)" "3 empty.bc b 1"
}

fast_math_flushes_to_zero() {
    local source='volatile double tiny = 0x1p-1022, half; int main(void) {half = tiny / 2; return *(volatile long *)&half != 0;}'
    program fast "$source" -ffast-math
    program exact "$source"
    ./fast
    em-run fast.bc
    fails em-run exact.bc
}

an_overflow_in_tier_0_says_so() {
    unsanitized "a sanitizer reports faults itself"
    program deep '#include <pthread.h>
        #include <stdio.h>
        void *dive(void *library) {
            char text[4096];
            if (library) snprintf(text, sizeof text, "%p", text);
            return dive(library) ? text : 0;
        }
        int main(int n, char **words) {
            pthread_t thread;
            if (*words[1] == 116) pthread_create(&thread, 0, dive, 0), pthread_join(thread, 0);
            if (*words[1] == 110) return *(volatile int *)0;
            dive(*words[1] == 108 ? words : 0);
        }'
    for place in main thread library; do
        outcome em-run --no-tier-up deep.bc "$place" >out
        has out '^em-run: stack overflow in dive, in tier 0'
        same "$(tail -n +2 out)" "ended with 11"
    done
    same "$(outcome em-run deep.bc null)" "ended with 11"
}

an_overflow_in_optimised_code_says_so() {
    unsanitized "a sanitizer reports faults itself"
    program deeper 'void settle(void);
        long dive(long depth) {volatile long kept = depth; return depth ? dive(depth - 1) ^ kept : 0;}
        long (*volatile start)(long) = dive;
        int main(void) {
            for (int i = 0; i < 100000; i++) start(3);
            settle();
            return start(-1);
        }' -shared -fPIC
    same "$(outcome em-run --module "$settle" -l "$settle" deeper.bc)" \
        $'em-run: stack overflow in dive, in tier 1\nended with 11'
}

# as_native NAME [ARG]...: the program succeeds, and prints the same under em-run.
as_native() {
    local wanted
    wanted=$(outcome "./$1" "${@:2}")
    same "${wanted##*ended with }" 0
    same "$(outcome em-run ${library:+-l "$library"} "$1.bc" "${@:2}")" "$wanted"
}

a_handler_uses_a_signal_stack_only_if_the_program_set_one() {
    unsanitized "a sanitizer has signal stacks of its own"
    program stacks '#include <pthread.h>
        #include <signal.h>
        #include <stdio.h>
        char own[1 << 18], *volatile seen;
        void note(int number) {seen = __builtin_frame_address(0);}
        void *show(void *unused) {
            struct sigaction action;
            sigaction(SIGUSR1, 0, &action);
            raise(SIGUSR1);
            printf("%d %d %d\n", (char *)&action - seen + 0UL < 1 << 15, seen - own + 0UL < sizeof own,
                   !!(action.sa_flags & SA_ONSTACK));
        }
        void show_both(void) {pthread_t t; show(0), pthread_create(&t, 0, show, 0), pthread_join(t, 0);}
        int main(void) {
            sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note, .sa_flags = SA_ONSTACK}, 0);
            show_both();
            sigaltstack(&(stack_t){own, 0, sizeof own}, 0);
            show_both();
        }'
    as_native stacks
}

a_thread_has_its_thread_locals_from_the_start() {
    "$CLANG" -shared -fPIC -x c - -o liblocal.so <<<'__thread char theirs[1 << 16];'
    program locals '#define _GNU_SOURCE
        #include <link.h>
        #include <pthread.h>
        __thread char own[1 << 16];
        extern __thread char theirs[];
        int lacks(struct dl_phdr_info *object, size_t size, void *unused) {
            for (int i = 0; i < object->dlpi_phnum; i++)
                if (object->dlpi_phdr[i].p_type == PT_TLS && !object->dlpi_tls_data) return 1;
            return 0;
        }
        void *run(void *unused) {return (void *)(long)dl_iterate_phdr(lacks, 0);}
        int main(void) {
            pthread_t thread;
            void *result;
            pthread_create(&thread, 0, run, 0), pthread_join(thread, &result);
            return result || *own || *theirs;
        }' ./liblocal.so
    library=./liblocal.so as_native locals
}

libraries_use_the_variables_that_the_program_defines() {
    "$CLANG" -shared -fPIC -Wl,-z,now -x c - -o libshared.so <<<'const int fixed = 1; int table[2];
        int *second = table + 1;
        int sum(void) {return *(const volatile int *)&fixed + *second;}'
    program shared '#include <argp.h>
        #include <stdio.h>
        #include <unistd.h>
        int optind = 1, table[2] = {0, 20}, sum(void);
        const int fixed = 3;
        char *optarg;
        const char *argp_program_version = "tool 1.0";
        int main(int n, char **words) {
            getopt(3, words, "a:");
            printf("%s %d %d\n", optarg, optind, sum());
            argp_parse(&(struct argp){0}, 2, words + 2, 0, 0, 0);
            return 1;
        }' ./libshared.so
    library=./libshared.so as_native shared -a file --version
}

libraries_and_plug_ins_use_what_the_program_defines() {
    "$CLANG" -shared -fPIC -x c - -o libhooked.so <<<'__attribute__((weak)) int hook(void) {return 1;}
        int (*kept)(void) = hook;
        int hooked(void) {return hook() + kept();}'
    "$CLANG" -shared -fPIC -x c - -o later.so <<<'extern int optind; long random(void); int early;
        __attribute__((constructor)) static void start(void) {early = optind + random();}
        int late(void) {return early * 1000 + optind + random();}'
    program first '#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        int optind = 7, hooked(void);
        int hook(void) {return 20;}
        long random(void) {return 100;}
        int getpid(void) {return ((int (*)(void))dlsym(RTLD_NEXT, "getpid"))() > 0 ? 5 : 6;}
        int main(void) {
            int (*late)(void) = dlsym(dlopen("./later.so", RTLD_LAZY), "late");
            optind++;
            printf("%d %d %d %d\n", hooked(), late(), getpid(), dlsym(RTLD_DEFAULT, "optind") == &optind);
        }' ./libhooked.so
    same "$(./first)" "40 107108 5 1"
    library=./libhooked.so as_native first
}

# The compiler first needs some of these in the middle of the run, and would wait for itself.
em_run_does_not_call_the_programs_functions() {
    program jealous 'int puts(const char *);
        #define OWN(name) int name() {puts(#name); return 0;}
        OWN(qsort) OWN(stpcpy) OWN(sem_wait) OWN(rename) OWN(renameat) OWN(fsync) OWN(pthread_once)
        OWN(wcslen) OWN(sched_yield) OWN(pthread_join) OWN(log) OWN(log2) OWN(exp) OWN(sqrt)
        int main(void) {puts("alone");}' -fno-builtin
    same "$(timeout 60 em-run --stress --save jealous.emp jealous.bc)" alone
}

the_libraries_of_em_run_are_hidden() {
    readelf -d "$BUILD/bin/em-run" >needed
    ! grep -q libLLVM needed || { echo "the shared LLVM brings its libraries" && exit 77; }
    program hidden '#include <dlfcn.h>
        #include <stdio.h>
        int compress(void) {}
        int main(int n, char **words) {
            while (*++words) printf("%d\n", !dlsym(0, *words));
            return dlsym(dlopen(0, RTLD_NOW), "compress") != compress;
        }' -rdynamic
    as_native hidden sdallocx mallocx mallctl crc32 ZSTD_isError
}

a_limit_that_the_program_sets_is_for_its_own_memory() {
    unsanitized "a sanitizer needs more memory"
    # shellcheck disable=SC2016 # the variable is for the program's shell
    program capped '#include <stdio.h>
        #include <stdlib.h>
        #include <sys/resource.h>
        #include <unistd.h>
        int main(int n, char **words) {
            int resource = words[1][1] == 118 ? RLIMIT_AS : RLIMIT_DATA;
            struct rlimit limit = {100 << 20, 120 << 20};
            setrlimit(resource, &limit), getrlimit(resource, &limit);
            printf("%lu %lu %d", limit.rlim_cur, limit.rlim_max, !malloc(50 << 20));
            printf(" %d\n", !malloc(200 << 20)), fflush(stdout);
            execl("/bin/sh", "sh", "-c", "ulimit $0", words[1], NULL);
        }'
    as_native capped -v
    as_native capped -d
}

# The daemon holds the pipe open, so the shell waits for it.
a_daemon_leaves_a_profile_on_each_side() {
    program detached 'void work(void) {} int daemon(int, int), getsid(int), getpid(void), puts(char *);
        int main(void) {work(); daemon(0, 1); work(), work(); if (getsid(0) == getpid()) puts("alone");}'
    same "$(em-run --save detached.emp detached.bc)" alone
    same "$(calls_of_work detached.emp) $(calls_of_work detached.emp.*)" "1 2"
}

a_run_goes_on_as_before_after_a_failed_exec() {
    program retry 'int execl(char *, char *, ...); void settle(void); void work(void) {}
        int main(int n, char **words) {
            execl(words[1], "", 0L);
            for (int i = 0; i < 100000; i++) work();
            settle();
        }' -g -shared -fPIC
    echo '#!/no/such/shell' >script
    echo 'of no known format' >unknown
    chmod +x script unknown
    for file in unknown script; do
        tiered --log --module coverage:out=retry.info retry.bc "./$file" 2>log
        has log '^em: compile .* tier=1'
    done
    has retry.info '^FNDA:100000,work'
}

as_many_threads_start_under_a_limit_on_data() {
    unsanitized "a sanitizer needs more memory"
    program many '#include <pthread.h>
        #include <stdio.h>
        #include <unistd.h>
        void *rest(void *unused) {pause();}
        int main(void) {
            pthread_t thread;
            int count = 0;
            while (count < 32 && pthread_create(&thread, 0, rest, 0) == 0) count++;
            printf("%d\n", count);
        }'
    ulimit -s 8192 -d 285000 # the stacks take 262144
    same "$(em-run many.bc) $(./many)" "32 32"
}

for way in return term interrupt hangup pipe ignored handled raised_again handled_once restored \
    exit_in_handler inside_malloc _exit _Exit execl execle execlp execv execvp execveat fexecve \
    failed_exec vfork child_term child_exec child_busy; do
    check "the files are written: $way" ends_as_native "$way"
done
check "the files are written after the handlers of quick_exit" ends_as_native quick_exit 11
run only_a_child_that_did_work_of_its_own_leaves_a_profile
run a_killed_program_leaves_its_last_periodic_save
run a_signal_ends_the_process_even_if_its_files_cannot_be_written
run a_signal_that_interrupts_the_holder_of_a_lock_loses_nothing
run a_program_that_starts_itself_is_refused
run a_signal_that_was_ignored_at_the_start_stays_ignored
run constructors_of_libraries_get_the_programs_arguments
run fast_math_flushes_to_zero
run an_overflow_in_tier_0_says_so
run an_overflow_in_optimised_code_says_so
run a_handler_uses_a_signal_stack_only_if_the_program_set_one
run a_thread_has_its_thread_locals_from_the_start
run libraries_use_the_variables_that_the_program_defines
run libraries_and_plug_ins_use_what_the_program_defines
run em_run_does_not_call_the_programs_functions
run the_libraries_of_em_run_are_hidden
run a_limit_that_the_program_sets_is_for_its_own_memory
run a_daemon_leaves_a_profile_on_each_side
run a_run_goes_on_as_before_after_a_failed_exec
run as_many_threads_start_under_a_limit_on_data
finish
