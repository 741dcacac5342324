/* A backtrace gets from a slow path to the callers of code that has no frame pointer. */
#include "tests/support/bare_store.h"
#include "tests/support/check.h"

#include <em/emit.h>

#include <string.h>
#include <sys/mman.h>
#include <unwind.h>

enum { TEXT_BYTES = 4096, MARGIN = 16 }; /* Clang's sanitizer reads the bytes before a function */

/* The rules of a function that touches neither the stack pointer nor its return address. */
#if defined(__x86_64__)
#define LEAF_RULES 16, 0x0c, 7, 8, 0x90, 1
static const uint8_t ret[] = {0xc3};
#else
#define LEAF_RULES 30, 0x0c, 31, 0
static const uint32_t ret[] = {0xd65f03c0};
#endif

typedef struct leaf_table {
    uint32_t cie_bytes, cie_id;
    uint8_t cie[16];
    uint32_t fde_bytes, to_cie;
    uint64_t start, bytes;
    uint32_t end;
} leaf_table;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): libgcc's names */
void __register_frame(void *table);
void __deregister_frame(void *table);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static uintptr_t outer_return;
static int complete_traces;

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *unused)
{
    (void)unused;
    complete_traces += _Unwind_GetIP(frame) == outer_return;
    return _URC_NO_REASON;
}

static void trace_back(void *context, const emi_crossing *crossing)
{
    (void)crossing;
    _Unwind_Backtrace(visit_frame, context);
}

__attribute__((noinline)) static void call_emitted(void (*code)(void))
{
    outer_return = (uintptr_t)__builtin_return_address(0);
    code();
    outer_return = 0;
}

int main(void)
{
    bare_store *bare = bare_store_create(EM_TRIGGER_SYNC);
    em_collector_desc desc = {.size = sizeof desc,
                              .type = EM_PROFILE_ENTRY_BACKEDGE,
                              .trigger = EM_TRIGGER_SYNC,
                              .entry_threshold = 1};
    em_collector *collector;
    CHECK_OK(emi_collector_create(bare->module.store, &desc, trace_back, NULL, &collector));
    em_lane_current();
    for (int form = 0; form < 16; form++) {
        uint8_t *text = mmap(NULL, TEXT_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(text != MAP_FAILED);
        em_buffer code = {.bytes = text + MARGIN, .capacity = TEXT_BYTES / 2 - MARGIN};
        em_buffer cold = {.bytes = text + TEXT_BYTES / 2, .capacity = TEXT_BYTES / 2};
        em_emitter emitter = {.size = sizeof emitter,
                              .code = &code,
                              .cold = form & 1 ? &cold : NULL,
                              .scratch = form & 2 ? 3 << 10 : 0,
                              .keep_flags = form & 4,
                              .scratch_vectors = form & 8};
        em_profile *profile;
        CHECK_OK(em_backedge_create(collector, &bare->methods[form], NULL, &profile));
        CHECK_OK(em_emit_check(&emitter, em_profile_entry(profile)));
        memcpy(code.bytes + code.used, ret, sizeof ret);
        __builtin___clear_cache((char *)text, (char *)text + TEXT_BYTES);
        leaf_table table = {.cie_bytes = 20,
                            .cie = {1, 0, 1, 0x78, LEAF_RULES},
                            .fde_bytes = 20,
                            .to_cie = 28,
                            .start = (uintptr_t)code.bytes,
                            .bytes = code.used + sizeof ret};
        __register_frame(&table);
        call_emitted((void (*)(void))code.bytes);
        __deregister_frame(&table);
        CHECK_EQ(complete_traces, form + 1);
        munmap(text, TEXT_BYTES);
    }
    bare_store_destroy(bare);
    return 0;
}
