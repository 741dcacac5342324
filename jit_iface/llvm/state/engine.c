#include "jit_iface/llvm/state/engine.h"

#include "base/file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void emi_engine_lock(em_llvm *engine, const emi_pool *borrower)
{
    emi_mutex_lock(&engine->lock);
    engine->borrower = engine->pool.escape = borrower ? borrower->escape : NULL;
}

void emi_engine_unlock(em_llvm *engine)
{
    engine->borrower = NULL;
    emi_mutex_unlock(&engine->lock);
}

/* Only this thread ever stores `escape` there, and only while it holds the lock. */
void emi_engine_recover(em_llvm *engine, jmp_buf *escape)
{
    if (engine->borrower == escape)
        emi_engine_unlock(engine);
}

void emi_engine_die(const em_llvm *engine)
{
    if (engine->fatal)
        engine->fatal(em_last_error());
    const char *const line[] = {"libem-llvm: ", em_last_error(), "\n"};
    for (size_t i = 0; i < sizeof line / sizeof *line; i++)
        emi_write(STDERR_FILENO, line[i], strlen(line[i]));
    abort();
}
