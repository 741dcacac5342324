/* A host without a `fatal` callback still learns why a first call ended its process. */
#include "tests/jit_iface/llvm/engines.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void call_what_cannot_be_compiled(void)
{
    em_llvm *llvm;
    CHECK_OK(em_llvm_create(NULL, &llvm));
    CHECK_OK(load(llvm, "define i64 @f(i64 %x) {\n"
                        "  call void asm sideeffect \"nonsense\", \"\"()\n"
                        "  ret i64 0\n"
                        "}\n"));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    find(llvm, "f")(0);
}

int main(void)
{
    int ends[2], status;
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        call_what_cannot_be_compiled();
        _exit(0);
    }
    close(ends[1]);
    CHECK_EQ(waitpid(child, &status, 0), child);
    char said[512] = "";
    CHECK(read(ends[0], said, sizeof said - 1) > 0);
    close(ends[0]);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    CHECK(strstr(said, "libem-llvm: cannot compile f: ") == said && strstr(said, "nonsense"));
    CHECK(strchr(said, '\n') == said + strlen(said) - 1);
}
