/* A tracepoint with the fields of libem's allocation event. LTTng includes it many times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER embench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "bench/events/lttng_provider.h"

#if !defined(BENCH_EVENTS_LTTNG_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define BENCH_EVENTS_LTTNG_PROVIDER_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(embench, allocation,
    LTTNG_UST_TP_ARGS(uint64_t, object, uint64_t, type, uint64_t, bytes, uint64_t, method),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_integer_hex(uint64_t, object, object)
                        lttng_ust_field_integer_hex(uint64_t, type, type)
                        lttng_ust_field_integer(uint64_t, bytes, bytes)
                        lttng_ust_field_integer_hex(uint64_t, method, method)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
