#include "observe/trace/layouts.h"

/* clang-format off */
static const em_field traced_runtime[] = {EMI_FIELD(em_runtime_event, reason, TEXT)};
static const em_field traced_fork[] = {EMI_FIELD(em_fork_event, phase, U32)};
static const em_field traced_thread[] = {EMI_FIELD(em_thread_event, name, TEXT)};
static const em_field traced_parameter[] = {{"type", EM_FIELD_TYPE, 0}};

static const em_field traced_name[] = {
    EMI_FIELD(emi_traced_name, id, ADDRESS), EMI_FIELD(emi_traced_name, name, TEXT)};

static const em_field traced_method_name[] = {
    EMI_FIELD(emi_traced_name, id, ADDRESS), EMI_FIELD(emi_traced_name, name, TEXT),
    EMI_FIELD(emi_traced_name, module, TEXT)};

static const em_field traced_compile[] = {
    EMI_FIELD(em_compile_event, method, METHOD), EMI_FIELD(em_compile_event, jit, TEXT),
    EMI_FIELD(em_compile_event, tier, U32),      EMI_FIELD(em_compile_event, osr, U8),
    EMI_FIELD(em_compile_event, site, U64),      EMI_FIELD(em_compile_event, reason, TEXT),
    EMI_FIELD(em_compile_event, status, U32),    EMI_FIELD(em_compile_event, waited_ns, U64),
    EMI_FIELD(em_compile_event, compile_ns, U64)};

static const em_field traced_tier[] = {
    EMI_FIELD(em_tier_event, method, METHOD), EMI_FIELD(em_tier_event, jit, TEXT),
    EMI_FIELD(em_tier_event, from, I32),      EMI_FIELD(em_tier_event, to, I32),
    EMI_FIELD(em_tier_event, site, U64),      EMI_FIELD(em_tier_event, reason, TEXT)};

static const em_field traced_code[] = {
    EMI_FIELD(em_code, id, U64),   EMI_FIELD(em_code, start, ADDRESS), EMI_FIELD(em_code, bytes, U64),
    EMI_FIELD(em_code, kind, U32), EMI_FIELD(em_code, method, METHOD), EMI_FIELD(em_code, tier, U32),
    EMI_FIELD(em_code, name, TEXT)};

static const em_field traced_sample[] = {
    EMI_FIELD(em_sample_event, thread, U64), EMI_FIELD(em_sample_event, time_ns, U64),
    EMI_FIELD(em_sample_event, weight, U32)};

static const em_field traced_frame[] = {
    EMI_FIELD(em_frame, address, ADDRESS), EMI_FIELD(em_frame, method, METHOD),
    EMI_FIELD(em_frame, tier, U32)};

static const em_field traced_gc[] = {
    EMI_FIELD(em_gc_event, phase, U32), EMI_FIELD(em_gc_event, generation, U32)};

static const em_field traced_root[] = {
    EMI_FIELD(em_root, object, ADDRESS), EMI_FIELD(em_root, slot, ADDRESS), EMI_FIELD(em_root, flags, U32)};

static const em_field traced_move[] = {
    EMI_FIELD(em_move, from, ADDRESS), EMI_FIELD(em_move, to, ADDRESS)};

/* One for each member of em_event. */
#define LAYOUT_OF_runtime {.head = EMI_FIELDS(traced_runtime)}
#define LAYOUT_OF_module  {.head = EMI_FIELDS(traced_name)}
#define LAYOUT_OF_method  {.head = EMI_FIELDS(emi_method_fields)}
#define LAYOUT_OF_compile {.head = EMI_FIELDS(traced_compile)}
#define LAYOUT_OF_tier    {.head = EMI_FIELDS(traced_tier)}
#define LAYOUT_OF_fork    {.head = EMI_FIELDS(traced_fork)}
#define LAYOUT_OF_code    {.head = EMI_FIELDS(traced_code)}
#define LAYOUT_OF_sample  {EMI_FIELDS(traced_sample), EMI_FIELDS(traced_frame), sizeof(em_frame)}
#define LAYOUT_OF_thread  {.head = EMI_FIELDS(traced_thread)}
#define LAYOUT_OF_object  {.head = EMI_FIELDS(emi_object_fields)}
#define LAYOUT_OF_gc      {.head = EMI_FIELDS(traced_gc)}
#define LAYOUT_OF_roots   {{0}, EMI_FIELDS(traced_root), sizeof(em_root)}
#define LAYOUT_OF_moves   {{0}, EMI_FIELDS(traced_move), sizeof(em_move)}
#define LAYOUT_OF_records {.item_stride = 0} /* each type brings its own */

#define TRACED_ROW(KIND, name, member, level, keywords) \
    [EM_EVENT_##KIND] = {#name, LAYOUT_OF_##member, EM_LEVEL_##level, keywords},

const emi_traced emi_traced_events[EMI_TRACED_COUNT] = {
    EM_EVENT_TABLE(TRACED_ROW)
    [EMI_TRACED_METHOD_NAME] = {"method_name", .layout = {.head = EMI_FIELDS(traced_method_name)}},
    [EMI_TRACED_TYPE_NAME] = {"type_name",
        .layout = {EMI_FIELDS(traced_name), EMI_FIELDS(traced_parameter), sizeof(em_type *)}},
    [EMI_TRACED_MODULE_AT_START] = {"module_at_start", .layout = LAYOUT_OF_module},
    [EMI_TRACED_CODE_AT_START] = {"code_at_start", .layout = LAYOUT_OF_code},
    [EMI_TRACED_MODULE_AT_END] = {"module_at_end", .layout = LAYOUT_OF_module},
    [EMI_TRACED_CODE_AT_END] = {"code_at_end", .layout = LAYOUT_OF_code}};
/* clang-format on */
