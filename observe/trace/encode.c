#include "observe/trace/encode.h"

#include "base/error.h"
#include "base/os.h"
#include "observe/readers.h"

#include <em/method.h>
#include <em/sampling.h>

#include <string.h>

/* ---- How each event lies in a trace ---- */

/* The head of module events and of the two that give names. */
typedef struct traced_name {
    uint64_t id;
    const char *name;
    const char *module; /* a method's */
} traced_name;

/* clang-format off */
#define EMI_FIELD(type, member, kind) {#member, EM_FIELD_##kind, offsetof(type, member)}
#define EMI_FIELDS(fields) {fields, sizeof(fields) / sizeof *(fields)}

static const em_field traced_runtime[] = {EMI_FIELD(em_runtime_event, reason, TEXT)};
static const em_field traced_fork[] = {EMI_FIELD(em_fork_event, phase, U32)};
static const em_field traced_thread[] = {EMI_FIELD(em_thread_event, name, TEXT)};
static const em_field traced_method[] = {EMI_FIELD(em_method_event, method, METHOD)};
static const em_field traced_parameter[] = {{"type", EM_FIELD_TYPE, 0}};

static const em_field traced_named[] = {
    EMI_FIELD(traced_name, id, ADDRESS), EMI_FIELD(traced_name, name, TEXT)};

static const em_field traced_method_name[] = {
    EMI_FIELD(traced_name, id, ADDRESS), EMI_FIELD(traced_name, name, TEXT),
    EMI_FIELD(traced_name, module, TEXT)};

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

static const em_field traced_object[] = {
    EMI_FIELD(em_object_event, object, ADDRESS), EMI_FIELD(em_object_event, type, TYPE),
    EMI_FIELD(em_object_event, bytes, U64),      EMI_FIELD(em_object_event, method, METHOD)};

static const em_field traced_gc[] = {
    EMI_FIELD(em_gc_event, phase, U32), EMI_FIELD(em_gc_event, generation, U32)};

static const em_field traced_root[] = {
    EMI_FIELD(em_root, object, ADDRESS), EMI_FIELD(em_root, slot, ADDRESS), EMI_FIELD(em_root, flags, U32)};

static const em_field traced_move[] = {
    EMI_FIELD(em_move, from, ADDRESS), EMI_FIELD(em_move, to, ADDRESS)};

/* One for each member of em_event. */
#define LAYOUT_OF_runtime {.head = EMI_FIELDS(traced_runtime)}
#define LAYOUT_OF_module  {.head = EMI_FIELDS(traced_named)}
#define LAYOUT_OF_method  {.head = EMI_FIELDS(traced_method)}
#define LAYOUT_OF_compile {.head = EMI_FIELDS(traced_compile)}
#define LAYOUT_OF_tier    {.head = EMI_FIELDS(traced_tier)}
#define LAYOUT_OF_fork    {.head = EMI_FIELDS(traced_fork)}
#define LAYOUT_OF_code    {.head = EMI_FIELDS(traced_code)}
#define LAYOUT_OF_sample  {EMI_FIELDS(traced_sample), EMI_FIELDS(traced_frame), sizeof(em_frame)}
#define LAYOUT_OF_thread  {.head = EMI_FIELDS(traced_thread)}
#define LAYOUT_OF_object  {.head = EMI_FIELDS(traced_object)}
#define LAYOUT_OF_gc      {.head = EMI_FIELDS(traced_gc)}
#define LAYOUT_OF_roots   {{0}, EMI_FIELDS(traced_root), sizeof(em_root)}
#define LAYOUT_OF_moves   {{0}, EMI_FIELDS(traced_move), sizeof(em_move)}
#define LAYOUT_OF_records {.item_stride = 0} /* each type brings its own */

#define TRACED_ROW(KIND, name, member, ...) [EM_EVENT_##KIND] = {#name, LAYOUT_OF_##member},

static const struct {
    const char *name;
    emi_ctf_layout layout;
} traced_events[EMI_TRACED_COUNT] = {
    EM_EVENT_TABLE(TRACED_ROW)
    [EMI_TRACED_METHOD_NAME] = {"method_name", {.head = EMI_FIELDS(traced_method_name)}},
    [EMI_TRACED_TYPE_NAME] = {"type_name",
        {EMI_FIELDS(traced_named), EMI_FIELDS(traced_parameter), sizeof(em_type *)}},
    [EMI_TRACED_MODULE_AT_START] = {"module_at_start", LAYOUT_OF_module},
    [EMI_TRACED_CODE_AT_START] = {"code_at_start", LAYOUT_OF_code},
    [EMI_TRACED_MODULE_AT_END] = {"module_at_end", LAYOUT_OF_module},
    [EMI_TRACED_CODE_AT_END] = {"code_at_end", LAYOUT_OF_code}};
/* clang-format on */

/* ---- Encoding ---- */

/* Types nested deeper than this are described when they are next met. */
enum { ENCODE_MAX_NESTING = 64 };

typedef struct encoding {
    emi_encoder *encoder;
    emi_ctf_stream *stream;
    uint64_t edition; /* a lost batch may have held names, so it starts a new one */
    unsigned nesting;
} encoding;

typedef struct encoded_event {
    uint32_t id;
    const emi_ctf_layout *layout;
    const char *head, *items;
    size_t count;
} encoded_event;

#define ENCODE_INLINE __attribute__((always_inline)) static inline

static void encode_any_event(encoding *job, encoded_event event);

static const void *pointer_in_field(const char *record, const em_field *field)
{
    const void *pointer;
    memcpy(&pointer, record + field->offset, sizeof pointer);
    return pointer;
}

ENCODE_INLINE bool is_first_mention(const encoding *job, emi_keyed *described, uint64_t key)
{
    _Atomic uint64_t *word = emi_keyed_word(described, key, true);
    return __builtin_expect(
        !word || (*word < job->edition && atomic_exchange(word, job->edition) < job->edition), 0);
}

static void encode_name(encoding *job, uint32_t id, traced_name name, const void *items,
                        size_t count)
{
    job->nesting++;
    encode_any_event(job, (encoded_event){id, &traced_events[id].layout, (const char *)&name, items,
                                          items ? count : 0});
    job->nesting--;
}

/* Describes what the record mentions, and gives the most bytes that it can take. */
ENCODE_INLINE size_t prepare_fields(encoding *job, emi_ctf_fields list, const char *record)
{
    size_t most = list.count * sizeof(uint64_t);
#pragma GCC unroll 4
    for (size_t i = 0; i < list.count; i++) {
        const em_field *field = &list.fields[i];
        if (field->kind == EM_FIELD_TEXT) {
            most += EMI_CTF_TEXT_BYTES;
        } else if (field->kind == EM_FIELD_METHOD) {
            const em_method *method = pointer_in_field(record, field);
            if (method && is_first_mention(job, &job->encoder->methods, (uintptr_t)method))
                encode_name(job, EMI_TRACED_METHOD_NAME,
                            (traced_name){(uintptr_t)method, em_method_name(method),
                                          em_module_name(em_method_module(method))},
                            NULL, 0);
        } else if (field->kind == EM_FIELD_TYPE) {
            const em_type *type = pointer_in_field(record, field);
            if (type && type->id && job->nesting < ENCODE_MAX_NESTING &&
                is_first_mention(job, &job->encoder->types, type->id))
                encode_name(job, EMI_TRACED_TYPE_NAME, (traced_name){type->id, type->name, NULL},
                            type->parameters, type->parameter_count);
        }
    }
    return most;
}

static inline uint8_t *put_encoded(uint8_t *at, const void *value, size_t bytes)
{
    memcpy(at, value, bytes);
    return at + bytes;
}

ENCODE_INLINE uint8_t *encode_fields(uint8_t *at, emi_ctf_fields list, const char *record)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < list.count; i++) {
        const em_field *field = &list.fields[i];
        const char *value = record + field->offset;
        size_t bytes = emi_ctf_field_bytes(field->kind);
        if (field->kind == EM_FIELD_TEXT) {
            em_text_escape((char *)at, EMI_CTF_TEXT_BYTES, pointer_in_field(record, field));
            at += strlen((char *)at) + 1;
        } else if (field->kind == EM_FIELD_TYPE) {
            const em_type *type = pointer_in_field(record, field);
            at = put_encoded(at, &(uint64_t){type ? type->id : 0}, 8);
        } else if (bytes == 8) { /* a constant size is one move */
            at = put_encoded(at, value, 8);
        } else if (bytes == 4) {
            at = put_encoded(at, value, 4);
        } else {
            at = put_encoded(at, value, bytes);
        }
    }
    return at;
}

/* Encodes one event with as many of the items as fit, and takes those from `event`. */
ENCODE_INLINE void encode_piece(emi_ctf_stream *stream, encoded_event *event, size_t item_bytes)
{
    const emi_ctf_layout *layout = event->layout;
    uint8_t *at = stream->batch + stream->length;
    at = put_encoded(at, &(uint16_t){(uint16_t)event->id}, sizeof(uint16_t));
    at = put_encoded(at, &(uint64_t){emi_now_ns()}, sizeof(uint64_t));
    at = encode_fields(at, layout->head, event->head);
    if (layout->item.count) {
        const uint8_t *last_start = stream->batch + EMI_CTF_BATCH_BYTES - item_bytes;
        uint8_t *count_at = at;
        uint32_t count = 0;
        for (at += sizeof count; count < event->count && at <= last_start; count++) {
            at = encode_fields(at, layout->item, event->items);
            event->items += layout->item_stride;
        }
        put_encoded(count_at, &count, sizeof count);
        event->count -= count;
    }
    uint64_t start = stream->length;
    stream->length = (uint32_t)(at - stream->batch);
    /* Pairs with the load in write_ctf_packet(). */
    atomic_store_explicit(&stream->committed,
                          (uint64_t)++stream->events << 32 | start << 16 | stream->length,
                          memory_order_release);
}

ENCODE_INLINE void encode_event(encoding *job, encoded_event event)
{
    const emi_ctf_layout *layout = event.layout;
    emi_ctf_stream *stream = job->stream;
    size_t item_bytes = 0;
    for (size_t i = 0; i < event.count; i++)
        item_bytes = prepare_fields(job, layout->item, event.items + i * layout->item_stride);
    size_t needed = EMI_CTF_EVENT_HEADER_BYTES + prepare_fields(job, layout->head, event.head) +
                    sizeof(uint32_t) + item_bytes;
    if (event.id == EM_EVENT_SAMPLE && event.count <= EM_MAX_FRAMES)
        needed += item_bytes * event.count; /* a stack stays in one piece */
    do {
        bool ready = stream->thread == emi_this_reader()->thread &&
                     stream->length + needed <= EMI_CTF_BATCH_BYTES;
        if (!ready && !emi_ctf_renew(&job->encoder->ctf, stream)) {
            stream->dropped++;
            job->encoder->ctf.losses++;
            return;
        }
        encode_piece(stream, &event, item_bytes);
    } while (event.count);
}

static void encode_any_event(encoding *job, encoded_event event)
{
    encode_event(job, event);
}

ENCODE_INLINE void encode_on_this_thread(emi_encoder *encoder, encoded_event event, bool specialise)
{
    emi_ctf_stream *stream = emi_reader_item(&encoder->ctf.streams, sizeof *stream);
    if (!stream || atomic_load_explicit(&stream->busy, memory_order_relaxed)) {
        ++*(stream ? &stream->dropped : &encoder->ctf.dropped);
        return;
    }
    atomic_store_explicit(&stream->busy, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    encoding job = {encoder, stream, .edition = encoder->ctf.losses + 1};
    if (specialise)
        encode_event(&job, event);
    else
        encode_any_event(&job, event);
    atomic_store_explicit(&stream->busy, false, memory_order_release);
}

void emi_encode(emi_encoder *encoder, uint32_t id, const em_event *event)
{
    const void *head = &event->runtime, *items = NULL;
    size_t count = 0;
    traced_name name = {0};
    if (event->kind == EM_EVENT_MODULE_LOAD || event->kind == EM_EVENT_MODULE_UNLOAD) {
        name.id = (uintptr_t)event->module.module;
        name.name = em_module_name(event->module.module);
        head = &name;
    } else if (event->kind == EM_EVENT_CODE_LOAD || event->kind == EM_EVENT_CODE_UNLOAD) {
        head = event->code.code;
    } else if (event->kind == EM_EVENT_SAMPLE) {
        items = event->sample.frames;
        count = event->sample.frame_count;
    } else if (event->kind == EM_EVENT_GC_ROOTS) {
        items = event->roots.roots;
        count = event->roots.count;
    } else if (event->kind == EM_EVENT_GC_MOVES) {
        items = event->moves.moves;
        count = event->moves.count;
    }
    encode_on_this_thread(
        encoder, (encoded_event){id, &traced_events[id].layout, head, items, items ? count : 0},
        false);
}

/* These two events come by the million, so the compiler specialises the encoder for them. */
void emi_encode_method(emi_encoder *encoder, const em_event *event)
{
    static const emi_ctf_layout layout = LAYOUT_OF_method;
    encode_on_this_thread(
        encoder, (encoded_event){event->kind, &layout, .head = (const char *)&event->method}, true);
}

void emi_encode_object(emi_encoder *encoder, const em_event *event)
{
    static const emi_ctf_layout layout = LAYOUT_OF_object;
    encode_on_this_thread(
        encoder, (encoded_event){event->kind, &layout, .head = (const char *)&event->object}, true);
}

void emi_encode_records(emi_encoder *encoder, const em_records_event *records)
{
    const em_record_type *type = records->type;
    uint32_t id = EMI_TRACED_COUNT + type->id;
    emi_ctf_layout layout = {{0}, {type->fields, type->field_count}, type->record_bytes};
    bool defined = type->id > 0 && type->id <= EM_MAX_RECORD_TYPES && records->records;
    if (defined && (encoder->declared[id] || emi_ctf_declare(&encoder->ctf, &encoder->declared[id],
                                                             id, "host:", type->name, &layout)))
        encode_on_this_thread(
            encoder, (encoded_event){id, &layout, NULL, records->records, records->count}, false);
    else
        encoder->ctf.dropped++;
}

void emi_encoder_forget(emi_encoder *encoder, const em_method *method)
{
    _Atomic uint64_t *word = emi_keyed_word(&encoder->methods, (uintptr_t)method, false);
    if (word)
        *word = 0;
}

em_status emi_encoder_open(emi_encoder *encoder, char *path)
{
    em_status status = emi_ctf_open(&encoder->ctf, path);
    for (uint32_t id = 0; id < EMI_TRACED_COUNT && status == EM_OK; id++)
        if (id != EM_EVENT_RECORDS &&
            !emi_ctf_declare(&encoder->ctf, &encoder->declared[id], id,
                             "em:", traced_events[id].name, &traced_events[id].layout))
            status = emi_fail(EM_ERR_SYSTEM, "cannot write %s/metadata: %s", path,
                              strerror(encoder->ctf.error));
    if (status != EM_OK)
        emi_encoder_close(encoder);
    return status;
}

void emi_encoder_close(emi_encoder *encoder)
{
    emi_ctf_close(&encoder->ctf);
    emi_keyed_free(&encoder->methods);
    emi_keyed_free(&encoder->types);
    memset(encoder, 0, sizeof *encoder);
}
