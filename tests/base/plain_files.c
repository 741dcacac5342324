/* Files are written whatever the host has done with its streams, links and limits. */
#include "base/cpus.h"
#include "base/file.h"
#include "base/replace.h"
#include "tests/support/check.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static em_status put(const char *path, const char *text)
{
    return emi_replace_file(path, text, strlen(text));
}

static void *open_often(void *unused)
{
    for (int i = 0; i < 2000; i++) {
        int file = emi_open(AT_FDCWD, "/dev/null", O_WRONLY, 0);
        CHECK(file > STDERR_FILENO);
        /* Not write(), as ThreadSanitizer would report the race that this is meant to be. */
        CHECK(syscall(SYS_write, STDOUT_FILENO, "x", 1) < 0 && errno == EBADF);
        close(file);
    }
    return unused;
}

static void closed_standard_streams_stay_closed_and_unused(void)
{
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    pthread_t other;
    CHECK_EQ(pthread_create(&other, NULL, open_often, NULL), 0);
    open_often(NULL);
    pthread_join(other, NULL);
    CHECK_EQ(open("/dev/null", O_RDONLY), STDIN_FILENO);
    CHECK_EQ(open("/dev/null", O_WRONLY), STDOUT_FILENO);
}

static void a_closed_pipe_and_a_size_limit_are_errors(void)
{
    int ends[2];
    signal(SIGPIPE, SIG_DFL);
    CHECK_EQ(pipe(ends), 0);
    close(ends[0]);
    CHECK_EQ(emi_write(ends[1], "x", 1), EPIPE);
    close(ends[1]);

    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){2, before.rlim_max});
    em_status status = put("big", "four");
    setrlimit(RLIMIT_FSIZE, &before);
    CHECK_EQ(status, EM_ERR_SYSTEM);
    CHECK(strstr(em_last_error(), strerror(EFBIG)));
    CHECK(access("big", F_OK) != 0);
}

static void links_are_followed_even_to_a_file_that_is_yet_to_be_made(void)
{
    struct stat facts;
    CHECK(mkdir("folder", 0700) == 0 && symlink("folder/second", "first") == 0 &&
          symlink("file", "folder/second") == 0 && symlink("circle", "circle") == 0);
    CHECK_OK(put("first", "one"));
    CHECK(lstat("folder/file", &facts) == 0 && facts.st_size == 3);
    CHECK_OK(put("first", "three"));
    CHECK(lstat("folder/file", &facts) == 0 && facts.st_size == 5);
    CHECK(lstat("first", &facts) == 0 && S_ISLNK(facts.st_mode));
    CHECK_EQ(put("circle", ""), EM_ERR_SYSTEM);
}

static void the_least_quota_of_any_enclosing_cgroup_counts(void)
{
    static const char *const folders[] = {"proc",
                                          "proc/self",
                                          "sys",
                                          "sys/fs",
                                          "sys/fs/cgroup",
                                          "sys/fs/cgroup/cpu,cpuacct",
                                          "sys/fs/cgroup/a",
                                          "sys/fs/cgroup/a/b"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++)
        CHECK_EQ(mkdir(folders[i], 0700), 0);
    CHECK_EQ(emi_cpu_quota("."), UINT_MAX);
    CHECK_OK(put("proc/self/cgroup", "0::/a/b\n"));
    CHECK_OK(put("sys/fs/cgroup/a/b/cpu.max", "max 100000\n"));
    CHECK_EQ(emi_cpu_quota("."), UINT_MAX);
    CHECK_OK(put("sys/fs/cgroup/a/cpu.max", "250000 100000\n"));
    CHECK_EQ(emi_cpu_quota("."), 3);

    CHECK_OK(put("proc/self/cgroup", "5:memory:/a\n4:cpu,cpuacct:/outside/this/container\n"));
    CHECK_OK(put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000\n"));
    CHECK_OK(put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n"));
    CHECK_EQ(emi_cpu_quota("."), UINT_MAX);
    CHECK_OK(put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n"));
    CHECK_EQ(emi_cpu_quota("."), 2);
    CHECK(emi_cpu_count() >= 1);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

int main(void)
{
    char folder[] = "/tmp/em-files-XXXXXX";
    CHECK(mkdtemp(folder) && chdir(folder) == 0);
    closed_standard_streams_stay_closed_and_unused();
    a_closed_pipe_and_a_size_limit_are_errors();
    links_are_followed_even_to_a_file_that_is_yet_to_be_made();
    the_least_quota_of_any_enclosing_cgroup_counts();
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
