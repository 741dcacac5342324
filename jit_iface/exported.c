/* For hosts that cannot read C headers: the inline functions as symbols, and the constants. */
#ifndef EM_INLINE
#define EM_INLINE EM_API extern inline
#endif
#include <em/access.h>
#include <em/events.h>
#include <em/probe.h>
#include <em/tiering.h>
#include <em/watch.h>

const em_library_info *em_library(void)
{
    static const em_library_info info = {
        .size = sizeof info,
        .version = EM_VERSION_STRING,
        .probe_layout = EM_PROBE_LAYOUT,
        .limit_offset = EM_LIMIT_OFFSET,
        .tick_trip = EM_TICK_TRIP,
    };
    return &info;
}
