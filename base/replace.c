#include "base/replace.h"

#include "base/arith.h"
#include "base/call.h"
#include "base/error.h"
#include "base/file.h"
#include "base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct replacement {
    bool in_place; /* a stream, which a rename would destroy */
    char target[PATH_MAX];
    char draft[PATH_MAX + 32]; /* beside the target, as a rename cannot cross file systems */
    int file;                  /* the open draft */
} replacement;

/* The standard descriptor that writes to the regular file at `path`, or -1. */
static int standard_stream_of(const char *path)
{
    struct stat file, stream;
    bool regular = stat(path, &file) == 0 && S_ISREG(file.st_mode);
    for (int number = STDOUT_FILENO; regular && number <= STDERR_FILENO; number++)
        if (fstat(number, &stream) == 0 && stream.st_dev == file.st_dev &&
            stream.st_ino == file.st_ino)
            return number;
    return -1;
}

bool emi_replace_is_stream(const char *path)
{
    struct stat file;
    return (stat(path, &file) == 0 && !S_ISREG(file.st_mode)) || standard_stream_of(path) >= 0;
}

static int open_stream(const char *path)
{
    int standard = standard_stream_of(path);
    return standard >= 0 ? fcntl(standard, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
                         : emi_open(AT_FDCWD, path, O_WRONLY | O_NOCTTY, 0);
}

static size_t folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}

/* These return 0 or an errno value. */

/* Unlike realpath(), this also follows a link to a file that is yet to be made. */
static int follow_links(const char *path, char target[PATH_MAX])
{
    enum { MOST_LINKS = 40 };
    char next[PATH_MAX];
    for (size_t links = 0, kept = 0; links <= MOST_LINKS; links++, path = next) {
        if (kept + (size_t)snprintf(target + kept, PATH_MAX - kept, "%s", path) >= PATH_MAX)
            return ENAMETOOLONG;
        ssize_t length = readlink(target, next, sizeof next - 1);
        if (length < 0)
            return 0;
        next[length] = '\0';
        kept = *next == '/' ? 0 : folder_length(target);
    }
    return ELOOP;
}

static int replacement_begin(replacement *job, const char *path)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!exists && (errno != ENOENT || !*path))
        return errno;
    if (exists && S_ISDIR(old.st_mode))
        return EISDIR;
    job->in_place = emi_replace_is_stream(path);
    if (job->in_place)
        return 0;
    int error = follow_links(path, job->target);
    if (error)
        return error;

    uint64_t seed = emi_now_ns() ^ (uint64_t)emi_thread_id() << 40;
    do {
        snprintf(job->draft, sizeof job->draft, "%.*s.em-%016llx.tmp",
                 (int)folder_length(job->target), job->target,
                 (unsigned long long)emi_random(&seed));
        job->file = emi_open(AT_FDCWD, job->draft, O_WRONLY | O_CREAT | O_EXCL,
                             exists ? old.st_mode & 0777 : 0666);
    } while (job->file < 0 && errno == EEXIST);
    if (job->file < 0)
        return errno;
    if (exists)
        fchmod(job->file, old.st_mode & 0777); /* undoes the umask, where modes are supported */
    return 0;
}

static int replacement_write(int file, const void *bytes, size_t count, bool durably)
{
    if (file < 0)
        return errno;
    int error = emi_write(file, bytes, count);
    if (!error && durably && fsync(file))
        error = errno;
    if (close(file) && !error)
        error = errno;
    return error;
}

static int replacement_finish(const replacement *job, const void *bytes, size_t count, bool durably)
{
    int error = replacement_write(job->file, bytes, count, durably);
    if (!error && rename(job->draft, job->target))
        error = errno;
    if (error)
        unlink(job->draft);
    return error;
}

/* A pipe may have no reader for a long time. */
static int replacement_stream(const char *path, const void *bytes, size_t count)
{
    EMI_WINDOW(EMI_OPEN_SIGNALS);
    return replacement_write(open_stream(path), bytes, count, false);
}

static em_status replacement_status(const char *path, int error)
{
    return error ? emi_fail(EM_ERR_SYSTEM, "cannot write %s: %s", path, strerror(error)) : EM_OK;
}

static em_status replacement_run(const char *path, const void *bytes, size_t count, bool durably)
{
    replacement job = {.file = -1};
    int error = replacement_begin(&job, path);
    if (!error && job.in_place)
        error = replacement_stream(path, bytes, count);
    else if (!error)
        error = replacement_finish(&job, bytes, count, durably);
    return replacement_status(path, error);
}

em_status emi_replace_file(const char *path, const void *bytes, size_t count)
{
    return replacement_run(path, bytes, count, true);
}

em_status emi_replace_file_quickly(const char *path, const void *bytes, size_t count)
{
    return replacement_run(path, bytes, count, false);
}

em_status emi_family_file_prepare(emi_family_file *file, const char *path)
{
    char folder[PATH_MAX] = "";
    if (*path != '/' && !getcwd(folder, sizeof folder))
        return replacement_status(path, errno);
    if (snprintf(file->path, PATH_MAX, "%s%s%s", folder, *folder ? "/" : "", path) >= PATH_MAX)
        return replacement_status(path, ENAMETOOLONG);
    memcpy(file->own, file->path, PATH_MAX);
    file->owner = getpid();

    replacement job = {.file = -1};
    int error = replacement_begin(&job, path);
    if (job.file >= 0) {
        close(job.file);
        unlink(job.draft);
    }
    return replacement_status(path, error);
}

const char *emi_family_file_own(emi_family_file *file)
{
    if (file->owner == getpid())
        return file->own;
    file->owner = getpid();
    size_t length = (size_t)snprintf(file->own, sizeof file->own, "%s.%d", file->path, file->owner);
    for (unsigned turn = 2; access(file->own, F_OK) == 0; turn++)
        snprintf(file->own + length, sizeof file->own - length, ".%u", turn);
    return file->own;
}
