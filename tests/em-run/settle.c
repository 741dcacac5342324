/* Lets a program under em-run wait until what is hot has been compiled, so that a test reaches the
 * later tiers however busy the machine is. Load it twice: with --module, to learn the engine, and
 * with -l, to give the program these functions. */
#include "tests/em-run/programs/settle.h"
#include "base/unseen.h"

#include <em/code.h>
#include <em/llvm.h>
#include <em/profiler_module.h>

#include <stdatomic.h>

static _Atomic(em_llvm *) engine;

void settle(void)
{
    EMI_UNSEEN;
    em_manager_wait(em_llvm_manager(engine), EM_FOREVER);
}

void hold_bursts(bool held)
{
    em_manager_freeze(em_llvm_manager(engine), held);
}

const char *name_code(const void *address)
{
    static char name[128];
    em_code code = {.size = sizeof code};
    if (!em_code_find(em_manager_observer(em_llvm_manager(engine)), address, &code))
        return "unknown";
    snprintf(name, sizeof name, "%s/%u", em_method_name(code.method), code.tier);
    return name;
}

static void learn_engine(void *state, const em_event *event)
{
    (void)state;
    engine = em_module_handle(em_method_module(event->compile.method));
}

static em_status init(const em_profiler_api *em, em_observer *observer, const char *args)
{
    (void)args;
    em_profiler *profiler;
    em_status status = em->profiler_attach(
        observer, &(em_profiler_desc){.size = sizeof(em_profiler_desc)}, &profiler);
    return status == EM_OK ? em->profiler_subscribe(profiler, EM_EVENT_COMPILE_BEGUN, learn_engine)
                           : status;
}

EM_PROFILER_MODULE(settle, init);
