/* How each event lies in a trace. */
#ifndef EMI_OBSERVE_TRACE_LAYOUTS_H
#define EMI_OBSERVE_TRACE_LAYOUTS_H

#include "observe/trace/ctf.h"

/* Events that only traces have. The host's records come after them. */
enum {
    EMI_TRACED_METHOD_NAME = EM_EVENT_COUNT,
    EMI_TRACED_TYPE_NAME,
    EMI_TRACED_MODULE_AT_START,
    EMI_TRACED_CODE_AT_START,
    EMI_TRACED_MODULE_AT_END,
    EMI_TRACED_CODE_AT_END,
    EMI_TRACED_COUNT
};

/* The head of module events and of the two that give names. */
typedef struct emi_traced_name {
    uint64_t id;
    const char *name;
    const char *module; /* a method's */
} emi_traced_name;

typedef struct emi_traced {
    const char *name;
    emi_ctf_layout layout;
    em_level level;
    uint64_t keywords;
} emi_traced;

extern const emi_traced emi_traced_events[EMI_TRACED_COUNT];

/* clang-format off */
#define EMI_FIELD(type, member, kind) {#member, EM_FIELD_##kind, offsetof(type, member)}
#define EMI_FIELDS(fields) {fields, sizeof(fields) / sizeof *(fields)}

/* The events that come by the million. Here, the compiler can specialise the encoder for them. */
static const em_field emi_method_fields[] = {EMI_FIELD(em_method_event, method, METHOD)};
static const em_field emi_object_fields[] = {
    EMI_FIELD(em_object_event, object, ADDRESS), EMI_FIELD(em_object_event, type, TYPE),
    EMI_FIELD(em_object_event, bytes, U64),      EMI_FIELD(em_object_event, method, METHOD)};
/* clang-format on */

#endif
