/* A Mono profiler module that counts the enter and leave events of Step. */
#include <mono/metadata/profiler.h>

#include <stdint.h>
#include <stdio.h>
#include <string.h>

static uint64_t heard;

static void count(MonoProfiler *profiler, MonoMethod *method, MonoProfilerCallContext *context)
{
    (void)profiler, (void)method, (void)context;
    heard++;
}

static MonoProfilerCallInstrumentationFlags choose(MonoProfiler *profiler, MonoMethod *method)
{
    (void)profiler;
    if (strcmp(mono_method_get_name(method), "Step") != 0)
        return MONO_PROFILER_CALL_INSTRUMENTATION_NONE;
    // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): they are flags
    return MONO_PROFILER_CALL_INSTRUMENTATION_ENTER | MONO_PROFILER_CALL_INSTRUMENTATION_LEAVE;
}

static void report(MonoProfiler *profiler)
{
    (void)profiler;
    printf("%llu\n", (unsigned long long)heard);
}

__attribute__((visibility("default"))) void mono_profiler_init_count(const char *description)
{
    (void)description;
    MonoProfilerHandle handle = mono_profiler_create(NULL);
    mono_profiler_set_call_instrumentation_filter_callback(handle, choose);
    mono_profiler_set_method_enter_callback(handle, count);
    mono_profiler_set_method_leave_callback(handle, count);
    mono_profiler_set_runtime_shutdown_end_callback(handle, report);
}
