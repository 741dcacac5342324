#!/usr/bin/env bash
# em-run's options, and one clear line for each kind of bad input.
. tests/support/script.sh
. tests/em-run/common.sh

# program NAME SOURCE [FLAG]...
program() {
    "$CLANG" -w "${@:3}" -emit-llvm -c -x c - -o "$1.bc" <<<"$2"
}

program hello 'int puts(const char *); int main(void) {puts("hello"); return 0;}' || exit

# refused STATUS PATTERN ARGUMENT...
refused() {
    local status=0
    em-run "${@:3}" >out 2>error || status=$?
    has error "^em-run: .*$2"
    same "$status $(wc -l <error) $(<out)" "$1 1 "
}

bad_files_are_refused() {
    refused 1 'absent.bc: No such file' absent.bc
    refused 1 'a\\x0ab: No such file' $'a\nb'
    refused 1 '\.: Is a directory' .
    refused 1 'counted.c: not LLVM bitcode.*-emit-llvm' "$programs/counted.c"
    refused 1 'not LLVM bitcode' "$settle"
    : >empty.bc
    refused 1 'empty.bc: not LLVM bitcode' empty.bc
    for bytes in 4 8 100 1000 $(($(wc -c <hello.bc) - 8)); do
        head -c "$bytes" hello.bc >short.bc
        refused 1 'short.bc: invalid bitcode' short.bc
    done
}

damage_that_crashes_the_reader_is_refused() {
    unsanitized "the sanitizer reports the crash"
    program damaged 'int a[9], *b = a + 1; void f(int n) {while (n--) a[n] += *b;}' -O2
    printf '\377' | dd of=damaged.bc bs=1 seek=1723 conv=notrunc status=none
    refused 1 '' damaged.bc
    has error 'damaged.bc: the compiler crashed, from invalid bitcode' || {
        echo "this LLVM survives the damage"
        return 77
    }
}

programs_that_cannot_run_are_refused() {
    program arm 'int main(void) {}' --target=aarch64-linux-gnu
    refused 1 'is for aarch64' arm.bc
    program library 'int f(void) {return 1;}'
    refused 1 'does not define main' library.bc
    program call 'int puts(char *), lost(void); int main(int n) {puts("ran"); return n > 5 && lost();}'
    refused 1 'undefined symbol lost$' call.bc
    program data 'extern int gone; int *kept = &gone; int main(void) {}'
    refused 1 'undefined symbol gone$' data.bc
    program heap 'void free(void *memory) {} int main(void) {}'
    refused 1 'replaces malloc and free' heap.bc
    program assembly 'int main(void) {__asm__("nonsense");}'
    refused 1 'cannot compile main: .*nonsense' assembly.bc
    program huge 'char big[1500 << 20]; int main(void) {return big[0];}'
    refused 1 'limited to 1 GiB' huge.bc
}

bad_options_are_refused() {
    refused 2 'no program' --log
    refused 2 'unknown option --fast' --fast hello.bc
    refused 2 'unknown option -x' -x hello.bc
    refused 2 'option --save needs a value' --save
    refused 2 "nearest is 'threshold.entry'" --set treshold.entry=5 hello.bc
    refused 2 'llvm.osr' --set llvm.osr=perhaps hello.bc
    refused 1 'cannot load library absent' -l absent hello.bc
    refused 1 "cannot load module 'absent'" --module absent hello.bc
    refused 1 "unknown argument 'file'" --module calls:file=x hello.bc
    refused 1 'absent.emp: No such file' --load absent.emp hello.bc
    refused 1 'hello.bc: ' --load hello.bc hello.bc
    refused 1 'absent/x: No such file' --save absent/x hello.bc
    refused 1 'absent/x: No such file' --dump-values absent/x hello.bc
}

a_failed_start_leaves_earlier_results_alone() {
    echo kept | tee old.emp >old.txt
    refused 1 absent.bc --save old.emp --dump-values old.txt absent.bc
    same "$(cat old.emp old.txt)" $'kept\nkept'
}

results_reach_their_files_whatever_the_program_does() {
    program busy '#include <unistd.h>
        int main(int n) {chdir("/"); for (int fd = 0; fd < 100; fd++) close(fd); return 8 / n;}'
    local status=0
    echo stale >values
    em-run --save busy.emp --dump-values values busy.bc || status=$?
    same "$status $(head -n 1 values)" "8 main site 0 (divisor): 1 event"
    em-run --load busy.emp hello.bc
    program both 'int puts(char *); int main(int n) {puts("first"); return 0 / n;}'
    em-run --dump-values /dev/stdout both.bc >out
    same "$(head -n 2 out | cut -d' ' -f1)" $'first\nmain'
}

malloc_keeps_freed_memory_before_any_compile_has_taught_it_to() {
    unsanitized "it needs libc's malloc"
    program churn '#include <malloc.h>
        int main(void) {
            void *volatile block = malloc(900000);
            free(block);
            return mallinfo2().keepcost < 900000;
        }'
    em-run churn.bc
    GLIBC_TUNABLES=glibc.malloc.trim_threshold=131072 fails em-run churn.bc
}

small_freed_blocks_are_kept_within_a_bound_until_a_trim_or_the_threads_end() {
    unsanitized "it needs libc's malloc"
    program keep '#include <malloc.h>
        #include <pthread.h>
        static void *volatile blocks[40000];
        static size_t before;
        static size_t kept(void) {return (mallinfo2().uordblks - before) >> 19;}
        static void *churn(void *result) {
            for (int i = 0; i < 40000; i++) blocks[i] = malloc(120);
            for (int i = 0; i < 40000; i++) free(blocks[i]);
            *(size_t *)result = kept();
            return NULL;
        }
        int main(void) {
            size_t in_thread, in_main;
            pthread_t thread;
            churn(&in_main); /* so that everything is compiled */
            malloc_trim(0);
            before = mallinfo2().uordblks - 100000;
            pthread_create(&thread, NULL, churn, &in_thread);
            pthread_join(thread, NULL);
            size_t ended = kept();
            churn(&in_main);
            malloc_trim(0);
            printf("%zu %zu %zu %zu\n", in_thread, ended, in_main, kept());
        }'
    same "$(em-run --no-tier-up keep.bc)" '1 0 1 0'
    same "$(GLIBC_TUNABLES=glibc.malloc.tcache_count=7 em-run --no-tier-up keep.bc)" '0 0 0 0'
}

a_second_free_is_reported() {
    unsanitized "it needs libc's malloc"
    program twice '#include <stdlib.h>
        int main(void) {
            void *volatile first = malloc(40), *volatile second = malloc(40);
            free(first), free(second), free(first);
        }'
    ulimit -c 0
    exits 134 em-run twice.bc 2>errors
    has errors '^em-run: the program freed the block at 0x[0-9a-f]+ twice$'
}

a_full_disk_is_reported() {
    program divide 'int main(int n) {return 0 / n;}'
    refused 1 'No space left' --dump-values /dev/full divide.bc
}

help_lists_every_option_and_setting() {
    em-run --help >help.txt
    for word in --set --module '-l LIB' --log --stress --no-tier-up --dump-values --save --load \
        --code-cache --no-code-cache threshold.entry= llvm.osr=; do
        has help.txt "^ *$word"
    done
    em-run --version >version
    has version '^em-run [0-9]+\.[0-9]+'
}

the_streams_and_the_name_are_the_programs() {
    em-run hello.bc >out 2>error
    same "$(cat out error)" hello
    program name 'int puts(char *); int main(int n, char **words) {puts(words[0]); puts(words[1]);}'
    same "$(em-run -- name.bc --help)" $'name.bc\n--help'
    same "$(em-run <(cat hello.bc))" hello
    same "$(em-run --log hello.bc 2>&1 >/dev/null | cut -d' ' -f1-4)" "em: compile main tier=0"
}

libraries_go_by_the_names_that_a_linker_takes() {
    same "$(em-run -lm -l c -lpthread -ldl -lrt -lstdc++ -l z -l:libz.so.1 hello.bc)" hello
    # The shared LLVM loads zlib, which has a crc32 too.
    "$CLANG" -w -shared -fPIC -x c - -o libown.so <<<'int crc32(void) {return 0;} int other;'
    program own 'int crc32(long, char *, int); int main(void) {return crc32(1, "x", 1) != 0;}'
    LD_LIBRARY_PATH=. em-run -l own own.bc
    em-run -l ./libown.so own.bc
    mv libown.so libown.so.250
    echo 'not a library' >libown.so.251
    "$CLANG" -shared -fPIC -x c - -o libown.so.3 <<<'int crc32(void) {return 1;}'
    LD_LIBRARY_PATH=. em-run -l own own.bc
}

the_program_keeps_the_malloc_of_libc() {
    need "$BUILD/lib/libem-jemalloc.a"
    program arena '#include <malloc.h>
        int main(void) {
            size_t before = mallinfo2().hblkhd;
            void *volatile memory = malloc(64 << 20);
            return mallinfo2().hblkhd == before;
        }'
    em-run arena.bc
}

run bad_files_are_refused
run damage_that_crashes_the_reader_is_refused
run programs_that_cannot_run_are_refused
run bad_options_are_refused
run a_failed_start_leaves_earlier_results_alone
run results_reach_their_files_whatever_the_program_does
run malloc_keeps_freed_memory_before_any_compile_has_taught_it_to
run small_freed_blocks_are_kept_within_a_bound_until_a_trim_or_the_threads_end
run a_second_free_is_reported
run a_full_disk_is_reported
run help_lists_every_option_and_setting
run the_streams_and_the_name_are_the_programs
run libraries_go_by_the_names_that_a_linker_takes
run the_program_keeps_the_malloc_of_libc
finish
