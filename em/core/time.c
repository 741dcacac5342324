#include "em/core/time.h"

void emi_time_add_locked(emi_method *method, emi_time time)
{
    emi_tiering *tiering = method->tiering;
    tiering->permanent = true;
    time.samples = time.ns > 0;
    for (size_t i = 0; i < tiering->time_count; i++) {
        emi_time *each = &tiering->times[i];
        if (each->tier == time.tier && each->version == time.version) {
            each->ns = emi_add_sat(each->ns, time.ns);
            each->calls = emi_add_sat(each->calls, time.calls);
            each->samples += time.samples;
            return;
        }
    }
    emi_time *times = emi_grow(&emi_manager_of(method)->allocator, tiering->times,
                               &tiering->time_capacity, tiering->time_count + 1, sizeof time);
    if (times) {
        tiering->times = times;
        times[tiering->time_count++] = time;
    }
}

emi_time emi_time_locked(const emi_method *method, uint32_t tier, uint32_t version)
{
    emi_time sum = {.tier = tier, .version = version};
    for (size_t i = 0; method->tiering && i < method->tiering->time_count; i++) {
        const emi_time *each = &method->tiering->times[i];
        if ((tier == EM_TIER_NONE || each->tier == tier) &&
            (version == EM_VERSION_ALL || each->version == version)) {
            sum.ns = emi_add_sat(sum.ns, each->ns);
            sum.calls = emi_add_sat(sum.calls, each->calls);
            sum.samples += each->samples;
        }
    }
    return sum;
}
