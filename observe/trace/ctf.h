/* A trace's files, in CTF 1.8: the metadata, and a stream of packets for each thread. Adding to
 * them takes no lock that another thread can keep for ever, and no heap. */
#ifndef EMI_OBSERVE_TRACE_CTF_H
#define EMI_OBSERVE_TRACE_CTF_H

#include "observe/descriptor.h"
#include "observe/sparse.h"

#include <em/trace.h>

enum {
    EMI_CTF_PACKET_BYTES = 64 * 1024,
    EMI_CTF_PACKET_HEADER_BYTES = 64,
    EMI_CTF_BATCH_BYTES = EMI_CTF_PACKET_BYTES - EMI_CTF_PACKET_HEADER_BYTES,
    EMI_CTF_EVENT_HEADER_BYTES = 10, /* a 16-bit id and the time */
    EMI_CTF_TEXT_BYTES = 4096
};

typedef struct emi_ctf_fields {
    const em_field *fields;
    size_t count;
} emi_ctf_fields;

/* An event is its head's fields and then, if `item` has any, a count and that many items. */
typedef struct emi_ctf_layout {
    emi_ctf_fields head, item;
    size_t item_stride;
} emi_ctf_layout;

typedef struct emi_ctf_stream {
    /* The owner's. */
    _Alignas(64) uint8_t *batch;
    atomic_bool busy; /* in an event, which a signal has perhaps interrupted */
    uint32_t length, events;
    /* What others may write of the batch: the events, the last one's start and its end, in 16 bits
     * each. */
    _Atomic uint64_t committed;
    _Atomic uint64_t dropped;

    atomic_bool writing; /* protects the rest */
    int thread;          /* changed by the owner alone */
    uint32_t index;
    uint32_t length_written, events_written; /* of the batch */
    uint64_t file_length, last_ns, written, dropped_written;
} emi_ctf_stream;

typedef struct emi_ctf {
    emi_descriptor folder;
    int process;
    emi_sparse streams;
    _Atomic uint64_t dropped; /* with no stream to count them in */
    _Atomic uint64_t losses;  /* rises whenever a batch, or the room for one, is lost */
    atomic_int error;         /* the first errno value */
    atomic_bool declaring;    /* protects the length */
    uint64_t metadata_length;
} emi_ctf;

/* In the host's struct. */
static inline size_t emi_ctf_field_bytes(em_field_kind kind)
{
    static const uint8_t bytes[] = {1, 2, 4, 8, 4, 8, 8, 8, 8, 8, 8};
    _Static_assert(sizeof bytes == EM_FIELD_METHOD + 1 && sizeof(void *) == 8, "one for each kind");
    return bytes[kind];
}

/* Makes the folder that `path`, a mkdtemp() template, comes to name. `ctf` starts as zero. */
em_status emi_ctf_open(emi_ctf *ctf, char *path);

/* Writes nothing more, and leaves `ctf` as zero. */
void emi_ctf_close(emi_ctf *ctf);

/* Adds a kind of event to the metadata, unless `*declared` is set, and sets it. */
bool emi_ctf_declare(emi_ctf *ctf, atomic_bool *declared, uint32_t id, const char *prefix,
                     const char *name, const emi_ctf_layout *layout);

/* Writes every stream's batch, and adds up their events. Gives the first error so far, or 0. */
int emi_ctf_flush(emi_ctf *ctf, em_trace_stats *stats);

/* For the owner: writes the batch, and starts it afresh for the calling thread. */
__attribute__((cold)) bool emi_ctf_renew(emi_ctf *ctf, emi_ctf_stream *stream);

#endif
