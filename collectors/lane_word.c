/* A fixed offset needs static thread-local storage, of which dlopen() has little to give. This file
 * is apart, so that only a host that asks for the offset links it. */
#include "collectors/lanes.h"

// NOLINTNEXTLINE(readability-redundant-declaration): adds the model
extern _Thread_local em_lane emi_lane_word __attribute__((tls_model("initial-exec")));

const bool emi_lane_word_linked = true;

intptr_t em_lane_word_offset(void)
{
    return emi_lane_word_offset();
}
