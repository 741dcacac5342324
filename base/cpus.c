#include "base/cpus.h"

#include "base/arith.h"
#include "base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* A file that cannot be read is empty. */
static char *read_small_file(const char *folder, const char *name, char *text, size_t capacity)
{
    char path[PATH_MAX];
    bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX;
    return emi_read_text(AT_FDCWD, fits ? path : "", text, capacity);
}

/* Version 2 keeps the quota and its period in one file, and version 1 in two. No quota is "max" in
 * the first and -1 in the second. */
static uint64_t group_quota(const char *folder, bool unified)
{
    char text[64], *after;
    read_small_file(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", text, sizeof text);
    long long quota = strtoll(text, &after, 10);
    if (quota <= 0)
        return UINT_MAX;
    if (!unified)
        after = read_small_file(folder, "cpu.cfs_period_us", text, sizeof text);
    long long period = strtoll(after, NULL, 10);
    return period > 0 ? (uint64_t)((quota - 1) / period + 1) : UINT_MAX;
}

/* Every ancestor's quota applies. A container may see its own group as the top one. */
static uint64_t hierarchy_quota(const char *root, const char *controllers, char *group)
{
    uint64_t least = UINT_MAX;
    for (char *cut = strchr(group, '\0'); cut; cut = strrchr(group, '/')) {
        char folder[PATH_MAX];
        *cut = '\0';
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controllers, group);
        least = emi_min(least, group_quota(folder, !*controllers));
    }
    return least;
}

/* Each line is ID:CONTROLLERS:GROUP, where version 2 names no controllers. */
unsigned emi_cpu_quota(const char *root)
{
    char text[2 * PATH_MAX], *rest = read_small_file(root, "proc/self/cgroup", text, sizeof text);
    uint64_t least = UINT_MAX;
    for (char *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (!*controllers || strstr(controllers, "cpu")))
            least = emi_min(least, hierarchy_quota(root, controllers, line));
    }
    return (unsigned)least;
}

unsigned emi_cpu_count(void)
{
    cpu_set_t cores;
    long allowed = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                                   : sysconf(_SC_NPROCESSORS_ONLN);
    return (unsigned)emi_min(allowed > 0 ? (uint64_t)allowed : 1, emi_cpu_quota(""));
}

#ifdef __aarch64__
bool emi_cpu_has_sve(void)
{
    return getauxval(AT_HWCAP) & HWCAP_SVE;
}
#endif
