/* A user of the optional libraries: it calls answer() in the bitcode file that it is given. */
#include <em/jemalloc.h>
#include <em/llvm.h>

int main(int argc, char **argv)
{
    em_allocator *arena;
    em_llvm *llvm;
    void *answer;
    if (argc != 2 || em_jemalloc_create(&arena) != EM_OK)
        return 2;
    em_llvm_desc desc = {.size = sizeof desc, .allocator = arena};
    if (em_llvm_create(&desc, &llvm) != EM_OK)
        return 2;
    if (em_llvm_load_file(llvm, argv[1]) || em_llvm_lookup(llvm, "answer", &answer))
        puts(em_last_error());
    else
        printf("%d\n", ((int (*)(void))answer)());
    em_llvm_destroy(llvm);
    em_jemalloc_destroy(arena);
    return 0;
}
