/* Turns structs into a trace's events, first describing each method and type that is new to it. */
#ifndef EMI_OBSERVE_TRACE_ENCODE_H
#define EMI_OBSERVE_TRACE_ENCODE_H

#include "observe/trace/layouts.h"

typedef struct emi_encoder {
    emi_ctf ctf;
    emi_keyed methods, types; /* the edition in which each was last described */
    atomic_bool declared[EMI_TRACED_COUNT + EM_MAX_RECORD_TYPES + 1];
} emi_encoder;

/* `encoder` starts as zero, and closing leaves it so. */
em_status emi_encoder_open(emi_encoder *encoder, char *path);
void emi_encoder_close(emi_encoder *encoder);

/* These are for callbacks. Items that do not fit one batch become several events. */
void emi_encode(emi_encoder *encoder, uint32_t id, const void *head, const void *items,
                size_t count);
void emi_encode_method(emi_encoder *encoder, const em_event *event);
void emi_encode_object(emi_encoder *encoder, const em_event *event);
void emi_encode_records(emi_encoder *encoder, const em_records_event *records);

/* Another method may come to have its address. */
void emi_encoder_forget(emi_encoder *encoder, const em_method *method);

#endif
