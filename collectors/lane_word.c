/* A fixed offset needs static thread-local storage, of which dlopen() has little to give. This file
 * is apart, so that only a host that asks for the offset links it. */
#include "collectors/lanes.h"

#include <em/watch.h>

// NOLINTNEXTLINE(readability-redundant-declaration): adds the model
extern _Thread_local emi_thread_probes emi_this_thread __attribute__((tls_model("initial-exec")));

// NOLINTNEXTLINE(readability-redundant-declaration): adds the model
extern _Thread_local uint64_t emi_running_word __attribute__((tls_model("initial-exec")));

const bool emi_lane_word_linked = true;

intptr_t em_lane_word_offset(void)
{
    return emi_lane_word_offset();
}

intptr_t em_running_word_offset(void)
{
    return (intptr_t)&emi_running_word - (intptr_t)__builtin_thread_pointer();
}
