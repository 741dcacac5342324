/* A profiler module, which prints each compile that took longer than a limit.
 *
 *     cc -shared -fPIC $(pkg-config --cflags em) module.c -o libem-module-slow.so
 *     em-run --module ./libem-module-slow.so:2.5 program.bc        (2.5 ms; the default is 0) */
#include <em/profiler_module.h>

#include <stdio.h>
#include <stdlib.h>

typedef struct slow {
    const em_profiler_api *em;
    double limit_ms;
} slow;

static void compile_done(void *state, const em_event *event)
{
    const slow *self = state;
    double ms = (double)event->compile.compile_ns / 1e6;
    if (ms < self->limit_ms)
        return;
    char name[200];
    self->em->text_escape(name, sizeof name, self->em->method_name(event->compile.method));
    fprintf(stderr, "slow: %s took %.2f ms for tier %u\n", name, ms, event->compile.tier);
}

static em_status init(const em_profiler_api *em, em_observer *observer, const char *args)
{
    char *end;
    double limit_ms = strtod(args, &end);
    if (*end)
        return em->refuse(EM_ERR_ARGUMENT, "the argument is a number of milliseconds");
    slow *self = malloc(sizeof *self);
    if (!self)
        return em->refuse(EM_ERR_MEMORY, "out of memory");
    *self = (slow){em, limit_ms};

    em_profiler *profiler;
    em_profiler_desc desc = {.size = sizeof desc, .state = self, .release = free};
    em_status status = em->profiler_attach(observer, &desc, &profiler);
    if (status != EM_OK) {
        free(self);
        return status;
    }
    return em->profiler_subscribe(profiler, EM_EVENT_COMPILE_DONE, compile_done);
}

EM_PROFILER_MODULE(slow, init);
