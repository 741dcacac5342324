/* Turns structs into a trace's events, first describing each method and type that is new to it. */
#ifndef EMI_OBSERVE_TRACE_ENCODE_H
#define EMI_OBSERVE_TRACE_ENCODE_H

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

typedef struct emi_encoder {
    emi_ctf ctf;
    emi_keyed methods, types; /* the edition in which each was last described */
    atomic_bool declared[EMI_TRACED_COUNT + EM_MAX_RECORD_TYPES + 1];
} emi_encoder;

/* `encoder` starts as zero, and closing leaves it so. */
em_status emi_encoder_open(emi_encoder *encoder, char *path);
void emi_encoder_close(emi_encoder *encoder);

/* These are for callbacks. Items that do not fit one batch become several events. `id` is the
 * event's own kind, or the one for an enumeration. */
void emi_encode(emi_encoder *encoder, uint32_t id, const em_event *event);
void emi_encode_method(emi_encoder *encoder, const em_event *event);
void emi_encode_object(emi_encoder *encoder, const em_event *event);
void emi_encode_records(emi_encoder *encoder, const em_records_event *records);

/* Another method may come to have its address. */
void emi_encoder_forget(emi_encoder *encoder, const em_method *method);

#endif
