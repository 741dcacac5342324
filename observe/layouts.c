#include "observe/layouts.h"

/* clang-format off */
#define TRACED(type, member, kind) {#member, EM_FIELD_##kind, offsetof(type, member)}
#define TRACED_LIST(fields) {fields, sizeof(fields) / sizeof *(fields)}

static const em_field traced_runtime[] = {TRACED(em_runtime_event, reason, TEXT)};
static const em_field traced_method[] = {TRACED(em_method_event, method, METHOD)};
static const em_field traced_fork[] = {TRACED(em_fork_event, phase, U32)};
static const em_field traced_thread[] = {TRACED(em_thread_event, name, TEXT)};
static const em_field traced_parameter[] = {{"type", EM_FIELD_TYPE, 0}};

static const em_field traced_name[] = {
    TRACED(emi_traced_name, id, ADDRESS), TRACED(emi_traced_name, name, TEXT)};

static const em_field traced_method_name[] = {
    TRACED(emi_traced_name, id, ADDRESS), TRACED(emi_traced_name, name, TEXT),
    TRACED(emi_traced_name, module, TEXT)};

static const em_field traced_compile[] = {
    TRACED(em_compile_event, method, METHOD), TRACED(em_compile_event, jit, TEXT),
    TRACED(em_compile_event, tier, U32),      TRACED(em_compile_event, osr, U8),
    TRACED(em_compile_event, site, U64),      TRACED(em_compile_event, reason, TEXT),
    TRACED(em_compile_event, status, U32),    TRACED(em_compile_event, waited_ns, U64),
    TRACED(em_compile_event, compile_ns, U64)};

static const em_field traced_tier[] = {
    TRACED(em_tier_event, method, METHOD), TRACED(em_tier_event, jit, TEXT),
    TRACED(em_tier_event, from, I32),      TRACED(em_tier_event, to, I32),
    TRACED(em_tier_event, site, U64),      TRACED(em_tier_event, reason, TEXT)};

static const em_field traced_code[] = {
    TRACED(em_code, id, U64),   TRACED(em_code, start, ADDRESS), TRACED(em_code, bytes, U64),
    TRACED(em_code, kind, U32), TRACED(em_code, method, METHOD), TRACED(em_code, tier, U32),
    TRACED(em_code, name, TEXT)};

static const em_field traced_sample[] = {
    TRACED(em_sample_event, thread, U64), TRACED(em_sample_event, time_ns, U64),
    TRACED(em_sample_event, weight, U32)};

static const em_field traced_frame[] = {
    TRACED(em_frame, address, ADDRESS), TRACED(em_frame, method, METHOD),
    TRACED(em_frame, tier, U32)};

static const em_field traced_object[] = {
    TRACED(em_object_event, object, ADDRESS), TRACED(em_object_event, type, TYPE),
    TRACED(em_object_event, bytes, U64),      TRACED(em_object_event, method, METHOD)};

static const em_field traced_gc[] = {
    TRACED(em_gc_event, phase, U32), TRACED(em_gc_event, generation, U32)};

static const em_field traced_root[] = {
    TRACED(em_root, object, ADDRESS), TRACED(em_root, slot, ADDRESS), TRACED(em_root, flags, U32)};

static const em_field traced_move[] = {
    TRACED(em_move, from, ADDRESS), TRACED(em_move, to, ADDRESS)};

/* One for each member of em_event. */
#define LAYOUT_OF_runtime {.head = TRACED_LIST(traced_runtime)}
#define LAYOUT_OF_module  {.head = TRACED_LIST(traced_name)}
#define LAYOUT_OF_method  {.head = TRACED_LIST(traced_method)}
#define LAYOUT_OF_compile {.head = TRACED_LIST(traced_compile)}
#define LAYOUT_OF_tier    {.head = TRACED_LIST(traced_tier)}
#define LAYOUT_OF_fork    {.head = TRACED_LIST(traced_fork)}
#define LAYOUT_OF_code    {.head = TRACED_LIST(traced_code)}
#define LAYOUT_OF_sample  {TRACED_LIST(traced_sample), TRACED_LIST(traced_frame), sizeof(em_frame)}
#define LAYOUT_OF_thread  {.head = TRACED_LIST(traced_thread)}
#define LAYOUT_OF_object  {.head = TRACED_LIST(traced_object)}
#define LAYOUT_OF_gc      {.head = TRACED_LIST(traced_gc)}
#define LAYOUT_OF_roots   {{0}, TRACED_LIST(traced_root), sizeof(em_root)}
#define LAYOUT_OF_moves   {{0}, TRACED_LIST(traced_move), sizeof(em_move)}
#define LAYOUT_OF_records {.item_stride = 0} /* each type brings its own */

#define TRACED_ROW(KIND, name, member, level, keywords) \
    [EM_EVENT_##KIND] = {#name, LAYOUT_OF_##member, EM_LEVEL_##level, keywords},

const emi_traced emi_traced_events[EMI_TRACED_COUNT] = {
    EM_EVENT_TABLE(TRACED_ROW)
    [EMI_TRACED_METHOD_NAME] = {"method_name", .layout = {.head = TRACED_LIST(traced_method_name)}},
    [EMI_TRACED_TYPE_NAME] = {"type_name",
        .layout = {TRACED_LIST(traced_name), TRACED_LIST(traced_parameter), sizeof(em_type *)}},
    [EMI_TRACED_MODULE_AT_START] = {"module_at_start", .layout = LAYOUT_OF_module},
    [EMI_TRACED_CODE_AT_START] = {"code_at_start", .layout = LAYOUT_OF_code},
    [EMI_TRACED_MODULE_AT_END] = {"module_at_end", .layout = LAYOUT_OF_module},
    [EMI_TRACED_CODE_AT_END] = {"code_at_end", .layout = LAYOUT_OF_code}};
/* clang-format on */
