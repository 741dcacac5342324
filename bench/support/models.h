/* Models of the peers' probes, written from their published algorithms. */
#ifndef BENCH_SUPPORT_MODELS_H
#define BENCH_SUPPORT_MODELS_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* Seeds the calling thread's generator. */
void model_seed(uint32_t seed);

/* .NET's scalable counter, a helper call: exact up to 8,192, then adds d with probability 1/d. */
void model_dotnet_count(_Atomic uint64_t *counter);

/* .NET's class profile, a helper call: a reservoir of raw values. */
enum { MODEL_RESERVOIR = 32 };
typedef struct model_reservoir {
    _Atomic uint32_t filled;
    _Atomic uint64_t slots[MODEL_RESERVOIR];
} model_reservoir;

void model_dotnet_record(model_reservoir *site, uint64_t value);

/* HotSpot's receiver rows, inline: the first two values get counts, and the rest share one. */
typedef struct model_rows {
    _Atomic uint64_t values[2], counts[3];
} model_rows;

static inline void model_plain_add(_Atomic uint64_t *counter)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

static inline void model_hotspot_record(model_rows *site, uint64_t value)
{
    size_t row = 0;
    for (; row < 2; row++) {
        uint64_t held = atomic_load_explicit(&site->values[row], memory_order_relaxed);
        if (held == value)
            break;
        if (!held) {
            atomic_store_explicit(&site->values[row], value, memory_order_relaxed);
            break;
        }
    }
    model_plain_add(&site->counts[row]);
}

/* Each gives the most frequent value, and its share. */
uint64_t model_dotnet_top(const model_reservoir *site, double *share);
uint64_t model_hotspot_top(const model_rows *site, double *share);

#endif
