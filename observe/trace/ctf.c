#include "observe/trace/ctf.h"

#include "base/error.h"
#include "base/file.h"
#include "base/os.h"
#include "observe/agent.h"
#include "observe/readers.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define CTF_MAGIC 0xc1fc1fc1U

enum { CTF_NS_PER_SECOND = 1000000000 };

typedef struct ctf_packet_header {
    uint32_t magic, stream_id;
    uint64_t stream_instance_id;
    uint64_t timestamp_begin, timestamp_end, content_bits, packet_bits, events_discarded, thread;
} ctf_packet_header;

_Static_assert(sizeof(ctf_packet_header) == EMI_CTF_PACKET_HEADER_BYTES, "as the metadata says");

#define CTF_PREAMBLE                                                                             \
    "/* CTF 1.8 */\n"                                                                            \
    "typealias integer { size = 8; align = 8; signed = false; } := u8;\n"                        \
    "typealias integer { size = 16; align = 8; signed = false; } := u16;\n"                      \
    "typealias integer { size = 32; align = 8; signed = false; } := u32;\n"                      \
    "typealias integer { size = 64; align = 8; signed = false; } := u64;\n"                      \
    "typealias integer { size = 32; align = 8; signed = true; } := i32;\n"                       \
    "typealias integer { size = 64; align = 8; signed = true; } := i64;\n"                       \
    "typealias integer { size = 64; align = 8; signed = false; base = 16; } := hex;\n"           \
    "typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := f64;\n"             \
    "trace { major = 1; minor = 8; byte_order = le;\n"                                           \
    "  packet.header := struct { u32 magic; u32 stream_id; u64 stream_instance_id; }; };\n"      \
    "env { tracer_name = \"libem\"; tracer_version = \"" EM_VERSION_STRING "\"; vpid = %d; };\n" \
    "clock { name = monotonic; freq = 1000000000; absolute = TRUE;\n"                            \
    "  offset_s = %" PRId64 "; offset = %" PRId64 "; };\n"                                       \
    "typealias integer { size = 64; align = 8; signed = false; map = clock.monotonic.value; }\n" \
    "  := time;\n"                                                                               \
    "stream { id = 0;\n"                                                                         \
    "  packet.context := struct { time timestamp_begin; time timestamp_end; u64 content_size;\n" \
    "    u64 packet_size; u64 events_discarded; u64 tid; };\n"                                   \
    "  event.header := struct { u16 id; time timestamp; }; };\n"

/* A flag is held with signals and cancellation off, so that nothing can stop a thread half way
 * through a write. An event may be raised anywhere, so this cannot be left to EMI_CALL. */
typedef struct ctf_hold {
    atomic_bool *flag;
    sigset_t blocked; /* before */
    int cancel_state;
} ctf_hold;

static void give_back_ctf_flag(const ctf_hold *hold)
{
    if (hold->flag)
        *hold->flag = false;
    pthread_setcancelstate(hold->cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &hold->blocked, NULL);
}

/* Gives up after a second, as the holder may be stuck on a disk, or be a thread of the parent's. */
static bool take_ctf_flag(atomic_bool *flag, ctf_hold *hold)
{
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGSYS); /* a sandbox may carry out our writes in its handler */
    pthread_sigmask(SIG_BLOCK, &signals, &hold->blocked);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &hold->cancel_state);
    hold->flag = flag;
    for (uint64_t deadline = emi_now_ns() + CTF_NS_PER_SECOND; atomic_exchange(flag, true);) {
        if (emi_now_ns() > deadline) {
            hold->flag = NULL;
            give_back_ctf_flag(hold);
            return false;
        }
        sched_yield();
    }
    return true;
}

/* The file is opened for each write, so that many threads do not use up the host's descriptors. */
static bool append_to_ctf(emi_ctf *ctf, const char *name, uint64_t *length, struct iovec *parts,
                          int count)
{
    if (ctf->process != getpid()) /* not open, or a child that nobody has told of its fork */
        return false;
    int saved_errno = errno, none = 0;
    int file = -1, error = EBADF;
    if (emi_descriptor_is_ours(&ctf->folder)) {
        file = emi_open(ctf->folder.number, name, O_WRONLY | O_CREAT | O_NOFOLLOW, 0666);
        error = file < 0 ? errno : emi_file_append(file, length, parts, count);
    }
    if (file >= 0)
        close(file);
    if (error)
        atomic_compare_exchange_strong(&ctf->error, &none, error);
    errno = saved_errno;
    return !error;
}

em_status emi_ctf_open(emi_ctf *ctf, char *path)
{
    int folder =
        mkdtemp(path) ? emi_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0) : -1;
    if (!emi_descriptor_keep(&ctf->folder, folder))
        return emi_fail(EM_ERR_SYSTEM, "cannot make directory %s: %s", path, strerror(errno));
    ctf->process = getpid();
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    int64_t offset = wall.tv_sec * CTF_NS_PER_SECOND + wall.tv_nsec - (int64_t)emi_now_ns();
    offset = offset > 0 ? offset : 0;
    char text[sizeof CTF_PREAMBLE + 64];
    int length = snprintf(text, sizeof text, CTF_PREAMBLE, ctf->process, offset / CTF_NS_PER_SECOND,
                          offset % CTF_NS_PER_SECOND);
    if (!append_to_ctf(ctf, "metadata", &ctf->metadata_length,
                       &(struct iovec){text, (size_t)length}, 1))
        return emi_fail(EM_ERR_SYSTEM, "cannot write %s/metadata: %s", path, strerror(ctf->error));
    return EM_OK;
}

static emi_ctf_stream *ctf_stream_at(emi_ctf *ctf, uint32_t index)
{
    return emi_sparse_peek(&ctf->streams, index, sizeof(emi_ctf_stream));
}

void emi_ctf_close(emi_ctf *ctf)
{
    for (uint32_t i = 0; i < ctf->streams.used; i++)
        emi_pages_unmap(ctf_stream_at(ctf, i)->batch, EMI_CTF_PACKET_BYTES);
    emi_sparse_free(&ctf->streams, sizeof(emi_ctf_stream));
    if (ctf->process && emi_descriptor_is_ours(&ctf->folder))
        close(ctf->folder.number);
    memset(ctf, 0, sizeof *ctf);
}

/* snprintf is not safe in a signal handler. */
static char *put_ctf_decimal(char *at, uint32_t number)
{
    if (number >= 10)
        at = put_ctf_decimal(at, number / 10);
    return stpcpy(at, (char[]){(char)('0' + number % 10), 0});
}

/* Readers drop a first underscore, which keeps a name from being taken for a keyword, except for
 * the three keywords that begin with one. */
static char *put_ctf_field_name(char *at, const char *name)
{
    bool bare = !strcmp(name, "Bool") || !strcmp(name, "Complex") || !strcmp(name, "Imaginary");
    return stpcpy(stpcpy(at, bare ? " " : " _"), name);
}

static char *put_ctf_fields(char *at, emi_ctf_fields list)
{
    static const char *const types[] = {"u8",  "u16", "u32",    "u64", "i32", "i64",
                                        "f64", "hex", "string", "hex", "hex"};
    for (size_t i = 0; i < list.count; i++) {
        at = stpcpy(at, types[list.fields[i].kind]);
        at = stpcpy(put_ctf_field_name(at, list.fields[i].name), "; ");
    }
    return at;
}

bool emi_ctf_declare(emi_ctf *ctf, atomic_bool *declared, uint32_t id, const char *prefix,
                     const char *name, const emi_ctf_layout *layout)
{
    char text[128 * (EM_MAX_RECORD_FIELDS + 2)];
    char *at = stpcpy(stpcpy(stpcpy(text, "event { name = \""), prefix), name);
    at = put_ctf_decimal(stpcpy(at, "\"; id = "), id);
    at = put_ctf_fields(stpcpy(at, "; stream_id = 0;\n  fields := struct { "), layout->head);
    if (layout->item.count)
        at = stpcpy(put_ctf_fields(stpcpy(at, "u32 count; struct { "), layout->item),
                    "} items[count]; ");
    at = stpcpy(at, "}; };\n");
    ctf_hold hold;
    if (!take_ctf_flag(&ctf->declaring, &hold))
        return false;
    if (!*declared)
        *declared = append_to_ctf(ctf, "metadata", &ctf->metadata_length,
                                  &(struct iovec){text, (size_t)(at - text)}, 1);
    give_back_ctf_flag(&hold);
    return *declared;
}

static uint64_t time_of_ctf_event(const uint8_t *event)
{
    uint64_t time_ns;
    memcpy(&time_ns, event + sizeof(uint16_t), sizeof time_ns);
    return time_ns;
}

/* Writes what is committed and not yet written, or counts it as dropped. The caller has set
 * `writing`. The load of `committed` pairs with the owner's store. */
static void write_ctf_packet(emi_ctf *ctf, emi_ctf_stream *stream)
{
    uint64_t committed = stream->committed;
    uint32_t length = (uint16_t)committed, last = (uint16_t)(committed >> 16);
    uint32_t events = (uint32_t)(committed >> 32) - stream->events_written;
    uint64_t dropped = stream->dropped;
    if (events == 0 && (dropped == stream->dropped_written || stream->file_length == 0))
        return;
    uint8_t *first = stream->batch + stream->length_written;
    size_t bytes = length - stream->length_written;
    ctf_packet_header header = {
        .magic = CTF_MAGIC,
        .stream_instance_id = stream->index,
        .timestamp_begin = events ? time_of_ctf_event(first) : stream->last_ns,
        .timestamp_end = events ? time_of_ctf_event(stream->batch + last) : stream->last_ns,
        .content_bits = 8 * (sizeof header + bytes),
        .packet_bits = 8 * (sizeof header + bytes),
        .events_discarded = dropped,
        .thread = (uint64_t)stream->thread};
    char name[32];
    put_ctf_decimal(stpcpy(name, "stream-"), stream->index);
    struct iovec parts[] = {{&header, sizeof header}, {first, bytes}};
    if (append_to_ctf(ctf, name, &stream->file_length, parts, 2)) {
        stream->written += events;
        stream->dropped_written = dropped;
        stream->last_ns = header.timestamp_end;
    } else {
        stream->dropped += events;
        ctf->losses++;
    }
    stream->length_written = length;
    stream->events_written += events;
}

bool emi_ctf_renew(emi_ctf *ctf, emi_ctf_stream *stream)
{
    ctf_hold hold;
    if (!take_ctf_flag(&stream->writing, &hold))
        return false;
    if (stream->batch)
        write_ctf_packet(ctf, stream);
    else
        stream->batch = emi_pages_map(EMI_CTF_PACKET_BYTES);
    stream->committed = 0;
    stream->length = stream->events = stream->length_written = stream->events_written = 0;
    stream->index = emi_this_reader()->index;
    stream->thread = stream->batch ? emi_this_reader()->thread : 0;
    give_back_ctf_flag(&hold);
    return stream->batch != NULL;
}

int emi_ctf_flush(emi_ctf *ctf, em_trace_stats *stats)
{
    stats->dropped += ctf->dropped;
    for (uint32_t i = 0; i < ctf->streams.used; i++) {
        emi_ctf_stream *stream = ctf_stream_at(ctf, i);
        ctf_hold hold;
        while (!take_ctf_flag(&stream->writing, &hold))
            if (ctf->process != getpid())
                return ctf->error;
        write_ctf_packet(ctf, stream);
        stats->written += stream->written;
        stats->dropped += stream->dropped;
        give_back_ctf_flag(&hold);
    }
    return ctf->error;
}
