/* A plug-in with more thread-locals than dlopen() has static room for. It counts, emits a probe and
 * raises an event. With ASKS it also wants libem's thread-local lane in the emitted probe. */
#include <em/em.h>

#include <string.h>

#ifndef OWN_BYTES
#define OWN_BYTES (1 << 20)
#endif

_Thread_local char heard[OWN_BYTES];

static void hear(void *state, const em_event *event)
{
    (void)state, (void)event;
    heard[OWN_BYTES - 1]++;
}

int main(void)
{
    em_manager *manager;
    em_profiler *profiler;
    if (em_manager_create(NULL, &manager) != EM_OK)
        return 1;
    em_observer *observer = em_manager_observer(manager);
    em_profiler_attach(observer, &(em_profiler_desc){.size = sizeof(em_profiler_desc)}, &profiler);
    em_profiler_subscribe(profiler, EM_EVENT_METHOD_ENTER, hear);
    em_raise_method_enter(observer, (em_method_event){0});
    em_raise_method_enter(observer, (em_method_event){0});
    em_method_enter(observer, NULL);
    printf("%d events, %s lane\n", heard[OWN_BYTES - 1], em_lane_current() ? "own" : "shared");

    static em_counter counter;
    uint8_t bytes[2 * EM_MAX_PROBE_BYTES];
    em_emitter emitter = {.size = sizeof emitter,
                          .code = &(em_buffer){.bytes = bytes, .capacity = sizeof bytes},
                          .lane_source = EM_LANE_IN_REGISTER};
    printf("register: %s\n", em_emit_count(&emitter, &counter) ? em_last_error() : "emitted");
    emitter.lane_source = EM_LANE_IN_TLS;
#ifdef ASKS
    emitter.lane_offset = (int32_t)em_lane_word_offset();
    em_lane word;
    memcpy(&word, (char *)__builtin_thread_pointer() + emitter.lane_offset, sizeof word);
    if (word != em_lane_current())
        return 1;
#endif
    printf("word: %s\n", em_emit_count(&emitter, &counter) ? em_last_error() : "emitted");
    em_manager_destroy(manager);
    return 0;
}
