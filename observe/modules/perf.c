/* The perfmap and jitdump modules. perf finds either file by the id of the process, so every
 * observer in a process shares one, and it stays open for any that comes later. Each range is
 * written at once, so that a crash loses none. */
#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"
#include "base/os.h"
#include "observe/agent.h"
#include "observe/descriptor.h"
#include "observe/modules/symfile.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { JITDUMP_MAGIC = 0x4a695444, JITDUMP_VERSION = 1, JITDUMP_LOAD = 0, JITDUMP_LINES = 2 };

typedef struct jitdump_header {
    uint32_t magic, version, bytes, machine, reserved, process;
    uint64_t time_ns, flags;
} jitdump_header;

typedef struct jitdump_record {
    uint32_t kind, bytes;
    uint64_t time_ns;
} jitdump_record;

typedef struct jitdump_load { /* then the name and the code */
    jitdump_record record;
    uint32_t process, thread;
    uint64_t virtual_address, address, code_bytes, index;
} jitdump_load;

typedef struct jitdump_lines { /* then the lines */
    jitdump_record record;
    uint64_t address, count;
} jitdump_lines;

typedef struct jitdump_line { /* then the file name */
    uint64_t address;
    uint32_t line, discriminator;
} jitdump_line;

typedef struct perf_file {
    const char *module, *prefix, *suffix; /* immutable */
    emi_mutex lock;                       /* protects the rest */
    int process;                          /* that opened it; 0 for none, -1 for an ancestor */
    emi_descriptor file;
    uint64_t length;
    char directory[PATH_MAX];
} perf_file;

typedef struct perf_agent {
    emi_agent agent;
    perf_file *file;
    bool tiers;
} perf_agent;

static perf_file perf_map = {"perfmap", "perf-", ".map", .lock = EMI_MUTEX_INIT};
static perf_file jit_dump = {"jitdump", "jit-", ".dump", .lock = EMI_MUTEX_INIT};

/* The files are the whole process's, so a fork must find them free whichever observer is told. */
static void lock_perf_files(void)
{
    emi_mutex_lock(&perf_map.lock);
    emi_mutex_lock(&jit_dump.lock);
}

static void unlock_perf_files(void)
{
    emi_mutex_unlock(&jit_dump.lock);
    emi_mutex_unlock(&perf_map.lock);
}

/* A descendant may come to have the id of the process that opened a file. */
static void disown_perf_files(void)
{
    perf_map.process = perf_map.process ? -1 : 0;
    jit_dump.process = jit_dump.process ? -1 : 0;
    unlock_perf_files();
}

static void watch_perf_files_across_fork(void)
{
    pthread_atfork(lock_perf_files, unlock_perf_files, disown_perf_files);
}

static em_status perf_file_status(const perf_file *file, int error)
{
    if (!error)
        return EM_OK;
    return emi_fail(error == EBUSY ? EM_ERR_BUSY : EM_ERR_SYSTEM, "cannot write %s/%s%d%s: %s",
                    file->directory, file->prefix, getpid(), file->suffix,
                    error == EBUSY ? "the host is writing it itself" : strerror(error));
}

static int begin_jitdump_locked(perf_file *file)
{
    jitdump_header header = {.magic = JITDUMP_MAGIC,
                             .version = JITDUMP_VERSION,
                             .bytes = sizeof header,
                             .machine = EMI_ELF_MACHINE,
                             .process = (uint32_t)getpid(),
                             .time_ns = emi_now_ns()};
    int error = emi_file_append(file->file.number, &file->length,
                                &(struct iovec){&header, sizeof header}, 1);
    /* perf record learns of the file from an executable mapping of it. */
    if (!error && mmap(NULL, sizeof header, PROT_READ | PROT_EXEC, MAP_PRIVATE, file->file.number,
                       0) == MAP_FAILED)
        error = errno;
    return error;
}

static bool is_open_in_this_process(const char *path)
{
    EMI_HIGH_DESCRIPTORS;
    struct stat named, opened;
    DIR *all = lstat(path, &named) == 0 ? opendir("/proc/self/fd") : NULL;
    if (!all)
        return false;
    bool found = false;
    int folder = dirfd(all);
    for (const struct dirent *entry; !found && folder >= 0 && (entry = readdir(all));)
        found = fstatat(folder, entry->d_name, &opened, 0) == 0 && opened.st_dev == named.st_dev &&
                opened.st_ino == named.st_ino;
    closedir(all);
    return found;
}

/* The name is predictable and the directory may be shared, so whatever has that name already is
 * removed and never opened: it may be a link to something else. Only the host's own file stays. */
static int open_perf_file_locked(perf_file *file)
{
    if (file->process == getpid())
        return emi_descriptor_is_ours(&file->file) ? 0 : EBADF;
    if (file->process && emi_descriptor_is_ours(&file->file))
        close(file->file.number); /* the parent's */
    file->process = 0;
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s%d%s", file->directory, file->prefix, getpid(), file->suffix);
    if (is_open_in_this_process(path))
        return EBUSY;
    unlink(path);
    if (!emi_descriptor_keep(&file->file,
                             emi_open(AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL, 0600)))
        return errno;
    file->length = 0;
    int error = file == &jit_dump ? begin_jitdump_locked(file) : 0;
    if (error) {
        close(file->file.number);
        unlink(path);
    } else {
        file->process = getpid();
    }
    return error;
}

static void pack_perf_name(emi_packer *out, const perf_agent *perf, const em_code *code)
{
    emi_pack_name(out, *code->name ? code->name : "?", "");
    if (perf->tiers && code->method)
        emi_pack_format(out, " [tier %u]", code->tier);
}

static void patch_jitdump_length(emi_packer *out, size_t start, size_t still_to_come)
{
    uint32_t bytes = (uint32_t)(out->length - start + still_to_come);
    if (!out->failed)
        memcpy(out->bytes + start + offsetof(jitdump_record, bytes), &bytes, sizeof bytes);
}

static void pack_jitdump_lines(emi_packer *out, const em_code *code, uint64_t now)
{
    uint64_t start = (uintptr_t)code->start;
    jitdump_lines lines = {{JITDUMP_LINES, 0, now}, start, code->line_count + 1};
    emi_pack_bytes(out, &lines, sizeof lines);
    /* perf ends the table at its last entry, so that one is repeated at the end of the code. */
    for (size_t i = 0; i <= code->line_count; i++) {
        bool is_end = i == code->line_count;
        const em_line *place = &code->lines[i - is_end];
        jitdump_line line = {start + (is_end ? code->bytes : place->offset), place->line, 0};
        emi_pack_bytes(out, &line, sizeof line);
        emi_pack_name(out, *place->file ? place->file : "?", "");
        emi_pack_bytes(out, "", 1);
    }
    patch_jitdump_length(out, 0, 0);
}

/* A range's lines go just before it, in the same write. */
static void pack_jitdump(emi_packer *out, const perf_agent *perf, const em_code *code)
{
    uint64_t now = emi_now_ns(), address = (uintptr_t)code->start;
    if (code->line_count)
        pack_jitdump_lines(out, code, now);
    size_t start = out->length;
    jitdump_load load = {.record = {JITDUMP_LOAD, 0, now},
                         .process = (uint32_t)getpid(),
                         .thread = (uint32_t)gettid(),
                         .virtual_address = address,
                         .address = address,
                         .code_bytes = code->bytes,
                         .index = code->id};
    emi_pack_bytes(out, &load, sizeof load);
    pack_perf_name(out, perf, code);
    emi_pack_bytes(out, "", 1);
    patch_jitdump_length(out, start, code->bytes);
}

static void tell_perf_of_code(void *state, const em_event *event)
{
    EMI_CALL;
    perf_agent *perf = state;
    perf_file *file = perf->file;
    if (event->kind != EM_EVENT_CODE_LOAD)
        return;
    const em_code *code = event->code.code;
    emi_packer out = {.allocator = &perf->agent.observer->allocator};
    if (file == &jit_dump) {
        pack_jitdump(&out, perf, code);
    } else {
        emi_pack_format(&out, "%" PRIxPTR " %zx ", (uintptr_t)code->start, code->bytes);
        pack_perf_name(&out, perf, code);
        emi_pack_bytes(&out, "\n", 1);
    }
    /* The kernel copies the code, so memory that cannot be read is an error and not a fault. */
    struct iovec parts[] = {{out.bytes, out.length},
                            {(void *)code->start, file == &jit_dump ? code->bytes : 0}};
    emi_mutex_lock(&file->lock);
    int error = out.failed ? ENOMEM : open_perf_file_locked(file);
    if (!error && out.length + parts[1].iov_len > UINT32_MAX)
        error = EFBIG;
    if (!error)
        error = emi_file_append(file->file.number, &file->length, parts, 2);
    em_status status = perf_file_status(file, error);
    emi_mutex_unlock(&file->lock);
    emi_free(out.allocator, out.bytes);
    emi_agent_report(&perf->agent, status);
}

static void tell_perf_of_fork(void *state, const em_event *event)
{
    perf_agent *perf = state;
    if (event->fork.phase != EM_FORK_CHILD)
        return;
    perf->agent.failed = false;
    em_observer_enumerate(perf->agent.observer, tell_perf_of_code, perf);
}

static em_status load_perf_agent(em_observer *observer, perf_file *file, const char *directory,
                                 const emi_option *tiers_option)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_perf_files_across_fork);
    bool tiers;
    EMI_TRY(emi_option_flag(tiers_option, &tiers));
    emi_mutex_lock(&file->lock);
    em_status status =
        file->process == getpid() ? EM_OK : emi_directory_make(directory, file->directory);
    if (status == EM_OK)
        status = perf_file_status(file, open_perf_file_locked(file));
    emi_mutex_unlock(&file->lock);
    EMI_TRY(status);
    emi_agent *agent;
    emi_agent_desc desc = {file->module, sizeof(perf_agent), .release = emi_agent_free};
    EMI_TRY(emi_agent_attach(observer, desc, &agent));
    ((perf_agent *)agent)->file = file;
    ((perf_agent *)agent)->tiers = tiers;
    em_profiler_subscribe(agent->profiler, EM_EVENT_FORK, tell_perf_of_fork);
    return emi_agent_settle(
        agent, em_profiler_subscribe(agent->profiler, EM_EVENT_CODE_LOAD, tell_perf_of_code));
}

em_status emi_perfmap_load(em_observer *observer, const char *args)
{
    emi_option tiers = {"tiers", "no"};
    EMI_TRY(emi_options_read(args, &tiers, 1));
    return load_perf_agent(observer, &perf_map, "/tmp", &tiers); /* perf looks nowhere else */
}

em_status emi_jitdump_load(em_observer *observer, const char *args)
{
    emi_option options[] = {{"dir", "."}, {"tiers", "no"}};
    const char *directory = secure_getenv("JITDUMPDIR");
    if (directory && *directory)
        snprintf(options[0].value, sizeof options[0].value, "%s", directory);
    EMI_TRY(emi_options_read(args, options, 2));
    return load_perf_agent(observer, &jit_dump, options[0].value, &options[1]);
}
