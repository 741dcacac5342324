/* A user's program, in the common subset of C and C++: it counts calls until a method is compiled.
 */
#ifdef VENDORED
#include "em.h"
#else
#include <em/em.h>
#endif

#include <stdlib.h>
#include <string.h>

static void require(em_status status)
{
    if (status == EM_OK)
        return;
    fprintf(stderr, "%s\n", em_last_error());
    exit(1);
}

static void *compile(void *code, em_job *job)
{
    (void)job;
    return code;
}

#define START(desc) (memset(&(desc), 0, sizeof(desc)), (desc).size = sizeof(desc))

int main(void)
{
    static char code[] = "compiled";
    em_manager *manager;
    require(em_manager_create(NULL, &manager));

    em_collector_desc counting;
    em_collector *collector;
    START(counting);
    counting.type = EM_PROFILE_ENTRY_BACKEDGE;
    counting.trigger = EM_TRIGGER_SYNC;
    counting.entry_threshold = 100;
    require(em_collector_create(manager, &counting, &collector));

    em_jit_desc interpreter, compiler;
    em_jit *tiers[2];
    START(interpreter);
    interpreter.generates[0] = collector;
    require(em_jit_register(manager, &interpreter, &tiers[0]));
    START(compiler);
    compiler.compile = compile;
    compiler.context = code;
    require(em_jit_register(manager, &compiler, &tiers[1]));

    em_method_desc function;
    em_method *method;
    em_profile *profile;
    START(function);
    function.handle = code;
    require(em_method_register(manager, &function, &method));
    require(em_method_prepare(method, NULL));
    require(em_backedge_create(collector, method, NULL, &profile));
    for (int i = 0; i < 10000 && !em_method_entry(method); i++)
        em_check(em_profile_entry(profile), em_lane_current());

    puts(em_method_entry(method) ? (const char *)em_method_entry(method) : "not compiled");
    em_manager_destroy(manager);
    return 0;
}
