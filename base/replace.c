#include "base/replace.h"

#include "base/arith.h"
#include "base/error.h"
#include "base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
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
    return standard >= 0 ? fcntl(standard, F_DUPFD_CLOEXEC, 0) : open(path, O_WRONLY | O_CLOEXEC);
}

/* These return 0 or an errno value. */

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
    if (!exists)
        snprintf(job->target, sizeof job->target, "%s", path);
    else if (!realpath(path, job->target))
        return errno;

    const char *slash = strrchr(job->target, '/');
    int folder_length = slash ? (int)(slash - job->target) + 1 : 0;
    uint64_t seed = emi_now_ns() ^ (uint64_t)gettid() << 40;
    do {
        snprintf(job->draft, sizeof job->draft, "%.*s.em-%016llx.tmp", folder_length, job->target,
                 (unsigned long long)emi_random(&seed));
        job->file = open(job->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         exists ? old.st_mode & 0777 : 0666);
    } while (job->file < 0 && errno == EEXIST);
    if (job->file < 0)
        return errno;
    if (exists)
        fchmod(job->file, old.st_mode & 0777); /* undoes the umask, where modes are supported */
    return 0;
}

static int replacement_write(int file, const char *bytes, size_t count, bool durably)
{
    if (file < 0)
        return errno;
    int error = 0;
    while (count && !error) {
        ssize_t written = write(file, bytes, count);
        if (written >= 0) {
            bytes += written;
            count -= (size_t)written;
        } else if (errno != EINTR) {
            error = errno;
        }
    }
    if (!error && durably && fsync(file))
        error = errno;
    if (close(file) && !error)
        error = errno;
    return error;
}

static int replacement_finish(const replacement *job, const void *bytes, size_t count)
{
    /* Writing past this limit would raise a signal that ends the host. */
    struct rlimit limit;
    bool too_big = getrlimit(RLIMIT_FSIZE, &limit) == 0 && count > limit.rlim_cur;
    int error = replacement_write(job->file, bytes, too_big ? 0 : count, true);
    if (too_big)
        error = EFBIG;
    if (!error && rename(job->draft, job->target))
        error = errno;
    if (error)
        unlink(job->draft);
    return error;
}

static em_status replacement_status(const char *path, int error)
{
    return error ? emi_fail(EM_ERR_SYSTEM, "cannot write %s: %s", path, strerror(error)) : EM_OK;
}

em_status emi_replace_file(const char *path, const void *bytes, size_t count)
{
    replacement job = {.file = -1};
    int error = replacement_begin(&job, path);
    if (!error && job.in_place)
        error = replacement_write(open_stream(path), bytes, count, false);
    else if (!error)
        error = replacement_finish(&job, bytes, count);
    return replacement_status(path, error);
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
