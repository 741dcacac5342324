#include "bench/support/models.h"

static _Thread_local uint32_t random_state __attribute__((tls_model("initial-exec"))) = 100;

void model_seed(uint32_t seed)
{
    random_state = seed * 2654435761U | 1;
}

static uint32_t xorshift(void)
{
    uint32_t x = random_state;
    x ^= x << 13;
    x ^= x >> 17;
    return random_state = x ^ x << 5;
}

void model_dotnet_count(_Atomic uint64_t *counter)
{
    uint64_t count = atomic_load_explicit(counter, memory_order_relaxed), step = 1;
    if (count >= 8192) {
        step = (uint64_t)1 << (63 - __builtin_clzll(count) - 12);
        if (xorshift() & (step - 1))
            return;
    }
    atomic_fetch_add_explicit(counter, step, memory_order_relaxed);
}

void model_dotnet_record(model_reservoir *site, uint64_t value)
{
    uint32_t slot = atomic_load_explicit(&site->filled, memory_order_relaxed);
    if (slot < MODEL_RESERVOIR)
        atomic_store_explicit(&site->filled, slot + 1, memory_order_relaxed);
    else
        slot = xorshift() % (2 * MODEL_RESERVOIR);
    if (slot < MODEL_RESERVOIR)
        atomic_store_explicit(&site->slots[slot], value, memory_order_relaxed);
}

uint64_t model_dotnet_top(const model_reservoir *site, double *share)
{
    uint64_t top = 0;
    int most = 0;
    for (size_t i = 0; i < site->filled; i++) {
        int count = 0;
        for (size_t j = 0; j < site->filled; j++)
            count += site->slots[j] == site->slots[i];
        if (count > most) {
            most = count;
            top = site->slots[i];
        }
    }
    *share = (double)most / site->filled;
    return top;
}

uint64_t model_hotspot_top(const model_rows *site, double *share)
{
    size_t row = site->counts[1] > site->counts[0];
    *share =
        (double)site->counts[row] / (double)(site->counts[0] + site->counts[1] + site->counts[2]);
    return site->values[row];
}
