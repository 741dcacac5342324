#!/usr/bin/env bash
# What the dynamic loader, and those who ask it, know of a program under em-run.
. tests/support/script.sh
. tests/em-run/common.sh

# program NAME SOURCE [FLAG]...
program() {
    "$CLANG" -w -D_GNU_SOURCE "${@:3}" -emit-llvm -c -x c - -o "$1.bc" <<<"$2"
}

a_first_call_needs_no_xsave() {
    if ! command -v qemu-x86_64 >/dev/null || [[ -n ${SAN:-} ]]; then
        echo "it needs qemu-x86_64, and no sanitizer"
        return 77
    fi
    program old 'double half(double x) {return x / 2;} int main(void) {return half(84);}'
    exits 42 qemu-x86_64 -cpu Nehalem "$BUILD/bin/em-run" old.bc
}

refused() {
    fails em-run "${@:2}" >out 2>error
    has error "^em-run: .*$1"
    same "$(<out)" ""
}

names_are_found_as_with_rdynamic() {
    unsanitized "the sanitizer adds a frame to backtrace()"
    bitcode named -D_GNU_SOURCE
    "$CLANG" -rdynamic named.bc -o named
    same "$(tiered named.bc)" "$(./named)"
}

a_constructor_of_a_library_makes_a_first_call() {
    "$CLANG" -shared -fPIC -x c - -o plugin.so <<<'void hook(int);
        __attribute__((constructor)) static void start(void) {hook(3);}'
    program host '#include <dlfcn.h>
        char to[99], from[99] = {1, 2, 3}; volatile double real = 5.5; __int128 wide = 8;
        void hook(int n) {__builtin_memcpy(to, from, n); to[0] = __builtin_floor(real) + wide / n;}
        int main(void) {return dlopen("./plugin.so", RTLD_NOW) ? to[0] + to[2] : 1;}'
    exits 10 timeout 60 em-run --set llvm.foresight=off host.bc
}

# em-run exports libem, so a plug-in can make an engine of its own.
a_constructor_of_a_library_loads_a_module() {
    program inner 'int atoi(char *); _Thread_local int n = 2; int answer(void) {return atoi("40") + n;}'
    "$CLANG" -shared -fPIC -I "$programs/../../../include" -x c - -o engine.so <<<'#include <em/llvm.h>
        int result;
        __attribute__((constructor)) static void start(void) {
            em_llvm *llvm; void *answer;
            if (!em_llvm_create(0, &llvm) && !em_llvm_load_file(llvm, "inner.bc") &&
                !em_llvm_lookup(llvm, "answer", &answer)) result = ((int (*)(void))answer)();
            em_llvm_destroy(llvm);
        }'
    program outer '#include <dlfcn.h>
        int main(void) {return *(int *)dlsym(dlopen("./engine.so", RTLD_NOW), "result");}'
    exits 42 timeout 20 em-run outer.bc
}

a_first_call_is_made_while_the_libraries_are_listed() {
    program lister '#include <link.h>
        char to[99], from[99] = {1, 2, 3};
        int visit(struct dl_phdr_info *i, size_t n, void *p) {__builtin_memmove(to, from, n); return to[2];}
        int main(void) {return dl_iterate_phdr(visit, 0);}'
    exits 3 timeout 60 em-run --set llvm.foresight=off lister.bc
}

a_weak_symbol_is_absent_unless_it_was_linked_with() {
    program weak '__attribute__((weak)) void sdallocx(), deflate(), getpid();
        int main(void) {return !!sdallocx * 4 + !!deflate * 2 + !!getpid;}'
    exits 1 em-run weak.bc
    exits 3 em-run -l z weak.bc
}

d_runs_its_constructors_and_keeps_its_data() {
    command -v ldc2 >/dev/null || {
        echo "it needs ldc2"
        return 77
    }
    cat >modules.d <<'END'
import core.memory, core.stdc.stdio;
class Node { long value; Node next; this(long v, Node n) { value = v; next = n; } }
__gshared Node global;
Node local;
shared static this() { puts("shared start"); }
static this() { puts("start"); }
static ~this() { puts("end"); }
long sum(Node list) { long total; foreach (i; 0 .. 9999) { total += list.value; list = list.next; } return total; }
void main() {
    foreach (i; 0 .. 9999) { global = new Node(i, global); local = new Node(2 * i, local); }
    GC.collect();
    foreach (i; 0 .. 99999) new Node(-1, global);
    printf("%ld %ld\n", sum(global), sum(local));
    try throw new Exception("caught"); catch (Exception e) puts(e.msg.ptr);
}
END
    ldc2 -output-bc -c modules.d
    ldc2 modules.d
    same "$(em-run -l druntime-ldc-shared modules.bc)" "$(./modules)"
}

what_would_go_wrong_later_is_refused_at_the_load() {
    "$CLANG" -w -emit-llvm -c -x ir - -o probe.bc <<<'declare i32 @puts(ptr)
        define void @deep() "probe-stack"="absent" { alloca [99999 x i8]  ret void }
        define i32 @main() { call i32 @puts(ptr @main)  call void @deep()  ret i32 0 }'
    refused 'undefined symbol absent, which deep needs' probe.bc
    program bounds 'extern __attribute__((weak)) char __start_mine[];
        __attribute__((section("mine"))) int main(void) {return !__start_mine;}'
    refused 'function main cannot stay in section mine' bounds.bc
    program table 'extern __attribute__((weak)) int __start_mine[], __stop_mine[];
        void add(void) {__asm__(".pushsection mine, \"a\"; .long 1; .popsection");}
        int main(void) {return __stop_mine - __start_mine;}'
    refused 'the assembly in add cannot add to section mine' table.bc
    program version '__asm__(".symver puts, puts@NEVER_1"); int puts(char *); int main() {puts("");}'
    refused 'undefined symbol puts@NEVER_1' version.bc
    program old 'void f(void) {} __attribute__((section(".ctors"))) void (*p)(void) = f; int main() {}'
    refused 'p is in section .ctors' old.bc
    program listed '__asm__(".section .init_array, \"aw\"; .quad main"); int main(void) {}'
    refused 'assembly cannot add to section .init_array' listed.bc
    "$CLANG" -shared -fPIC -w -x c - -o heap.so <<<'void *malloc(unsigned long n) {return 0;}'
    refused 'heap.so replaces malloc.*LD_PRELOAD' -l ./heap.so old.bc
}

a_preloaded_library_comes_before_an_added_one() {
    unsanitized "the sanitizer has to come first"
    "$CLANG" -w -shared -fPIC -x c - -o first.so <<<'long time(long *t) {return 40;} int hook(void) {return 2;}'
    "$CLANG" -w -shared -fPIC -x c - -o second.so <<<'int getpid(void); int hook(void) {return !getpid();}'
    program preloaded 'long time(long *); int hook(void); int main(void) {return time(0) == 40 ? 40 + hook() : 1;}'
    LD_PRELOAD=$PWD/first.so exits 42 em-run -l ./second.so preloaded.bc
}

# The first realpath() does not allocate its result.
an_import_has_the_version_that_it_asks_for() {
    program versions '__asm__(".symver realpath,realpath@GLIBC_2.2.5\n.symver newer, realpath@GLIBC_2.3");
        char *realpath(char *, char *), *newer(char *, char *), *kept;
        int main(void) {kept = newer("/", 0); return !realpath("/", 0) * 4 + !!kept * 2;}'
    exits 6 em-run versions.bc
}

a_variable_of_inline_assembly_keeps_its_value() {
    program counter 'void settle(void);
        long next(void) {
            long value;
            __asm__ volatile(".pushsection .data; 1: .quad 0; .popsection;"
                             "incq 1b(%%rip); mov 1b(%%rip), %0" : "=r"(value));
            return value;
        }
        int main(void) {
            for (int i = 0; i < 100000; i++) next();
            settle();
            return next() != 100001;
        }'
    tiered --log counter.bc 2>log
    has log '^em: failed next tier=1 .*inline assembly keeps a variable in .data'
}

# Each of these reaches glibc's pthread_create() and not em-run's. A program that still thought that
# it had one thread would count references without atomic instructions.
a_thread_that_is_started_through_the_loader_is_allowed_for() {
    unsanitized "the sanitizer does not see those threads either"
    local find='dlsym(RTLD_NEXT, "pthread_create")' way
    "$CLANG" -w -shared -fPIC -D_GNU_SOURCE -include dlfcn.h -include pthread.h -x c - -o finder.so \
        <<<"void *next(void) {return $find;} void *bound(void) {return pthread_create;}"
    for way in "$find" 'dlsym(dlopen("libc.so.6", RTLD_NOW), "pthread_create")' 'next()' \
        '((void *(*)(void))dlsym(dlopen("./finder.so", RTLD_NOW | RTLD_DEEPBIND), "bound"))()'; do
        program unseen "#include <dlfcn.h>
            #include <pthread.h>
            #include <sys/single_threaded.h>
            void *next(void);
            void *idle(void *given) {return given;}
            int main(void) {
                pthread_t thread;
                __typeof__(pthread_create) *create = $way;
                return create(&thread, 0, idle, 0) || pthread_join(thread, 0) || __libc_single_threaded;
            }"
        if [[ $way == 'next()' ]]; then em-run -l ./finder.so unseen.bc; else em-run unseen.bc; fi
    done
}

# mapping NAME PLACE BYTES [FLAG]...: a program that maps there, and ends with 7 if it got zeros.
mapping() {
    program "$1" "#include <sys/mman.h>
        _Alignas(4096) char own[8192] = {1};
        int main(void) {
            char *place = (char *)((long)($2) & -4096);
            char *got = mmap(place, $3, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
            return got == place && !*got ? 7 : 8;
        }" "${@:4}"
}

a_variable_that_a_constructor_set_in_its_own_copy_is_refused() {
    "$CLANG" -shared -fPIC -x c - -o libset.so <<<'#include <stdlib.h>
        int level; int get(void) {return level;}
        __attribute__((constructor)) static void start(void) {level = getenv("SET") ? 42 : 0;}'
    program shares 'int level, get(void); int main(void) {level += 7; return get();}'
    exits 7 em-run -l ./libset.so shares.bc
    SET=1 refused "constructors of .*libset.so ran before it could use the program's level" -l ./libset.so shares.bc
}

a_fixed_mapping_over_the_code_is_refused() {
    mapping around '1L << 30' '1L << 29'
    refused 'MAP_FIXED would replace' around.bc
    mapping inside main 4096 -D_FILE_OFFSET_BITS=64
    refused 'MAP_FIXED would replace' inside.bc
}

other_fixed_mappings_are_made() {
    mapping variable own 8192
    exits 7 em-run variable.bc
    mapping below '1L << 29' '1L << 29'
    exits 7 em-run below.bc
    mapping above 0x70000000 '1L << 24'
    exits 7 em-run above.bc
    program replaced 'long mmap(void) {return 7;} int main(void) {return mmap();}'
    exits 7 em-run replaced.bc
}

a_limit_on_address_space_is_named() {
    [[ -z ${SAN:-} ]] || {
        echo "a sanitizer needs more"
        return 77
    }
    program large 'char big[900 << 20]; int main(void) {return big[0];}'
    ulimit -v 900000
    refused 'out of memory: ulimit -v' large.bc
}

run names_are_found_as_with_rdynamic
run a_constructor_of_a_library_makes_a_first_call
run a_constructor_of_a_library_loads_a_module
run a_first_call_is_made_while_the_libraries_are_listed
run a_weak_symbol_is_absent_unless_it_was_linked_with
run d_runs_its_constructors_and_keeps_its_data
run what_would_go_wrong_later_is_refused_at_the_load
run a_preloaded_library_comes_before_an_added_one
run an_import_has_the_version_that_it_asks_for
run a_variable_of_inline_assembly_keeps_its_value
run a_thread_that_is_started_through_the_loader_is_allowed_for
run a_variable_that_a_constructor_set_in_its_own_copy_is_refused
run a_fixed_mapping_over_the_code_is_refused
run other_fixed_mappings_are_made
run a_limit_on_address_space_is_named
run a_first_call_needs_no_xsave
finish
