/* Saving across forks, exits, crashes, full disks and running threads. */
#include "tests/support/saved_host.h"
#include "tests/support/test_allocator.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static saved_host host;

/* The three calls below replace libc's, so that any step of a save can be the one that goes wrong.
 */
static int steps_left; /* or 0 */
static bool dies;

static bool step_fails(void)
{
    if (!steps_left)
        return false;
    if (--steps_left)
        return false;
    if (dies)
        kill(getpid(), SIGKILL);
    errno = ENOSPC;
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t write(int file, const void *bytes, size_t count)
{
    if (step_fails())
        return -1;
    return syscall(SYS_write, file, bytes, steps_left && count > 16 ? 16 : count);
}

int fsync(int file)
{
    (void)file;
    return step_fails() ? -1 : 0;
}

int rename(const char *from, const char *to)
{
    return step_fails() ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static pid_t fork_told(void)
{
    em_manager_fork(host.manager, EM_FORK_PREPARE);
    pid_t child = fork();
    em_manager_fork(host.manager, child ? EM_FORK_PARENT : EM_FORK_CHILD);
    return child;
}

static int wait_for(pid_t child)
{
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    return status;
}

static void path_holds_the_old_file_or_the_new(void)
{
    saved_host_open(&host, NULL);
    em_method *method = saved_host_method(&host, "f", 1);
    const char *path = saved_path("atomic");
    saved_host_run(&host, method, 1, SAVED_LEFT, 1);
    for (uint64_t old = 1; old <= 2; old++) {
        dies = old == 2;
        CHECK_OK(em_manager_save(host.manager, path));
        saved_host_run(&host, method, 1, SAVED_LEFT, 1);
        int step = 1;
        for (;; step++) {
            pid_t child = fork();
            if (!child) {
                steps_left = step;
                em_status status = em_manager_save(host.manager, path);
                CHECK(!status || (status == EM_ERR_SYSTEM && strstr(em_last_error(), "No space")));
                _exit(status != EM_OK);
            }
            int status = wait_for(child);
            CHECK_EQ(saved_entries(path, "f"), status ? old : old + 1);
            if (!status)
                break;
            CHECK(dies ? WTERMSIG(status) == SIGKILL : WEXITSTATUS(status) == 1);
            CHECK(dies || saved_scratch_count() == 1);
        }
        CHECK(step > 8);
    }

    pid_t child = fork();
    if (!child) {
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){50, 50});
        _exit(em_manager_save(host.manager, path) != EM_ERR_SYSTEM);
    }
    CHECK_EQ(wait_for(child), 0);
    CHECK_EQ(saved_entries(path, "f"), 3);
    em_manager_destroy(host.manager);
}

static em_access_naming name_subject(void *context, const void *subject, char *name, size_t room)
{
    (void)context;
    snprintf(name, room, "%s", (const char *)subject);
    return EM_ACCESS_NAMED;
}

static void parent_and_child_count_earlier_hits_once(void)
{
    saved_host_open(&host, NULL);
    em_autosave_desc desc = {.size = sizeof desc, .path = saved_path("family"), .at_exit = true};
    CHECK_OK(em_manager_autosave(host.manager, &desc));
    em_access_kind *kind;
    CHECK_OK(em_access_declare(
        host.manager, &(em_access_desc){sizeof(em_access_desc), "k", NULL, name_subject}, &kind));
    em_access_enable(kind, true);
    static const char table[] = "table";
    em_access_log(kind, table, EM_ACCESS_READ);
    em_method *f = saved_host_method(&host, "f", 1), *reset = saved_host_method(&host, "reset", 1);
    em_method *gone = saved_host_method(&host, "gone", 1);
    saved_host_run(&host, f, 100, SAVED_LEFT, 1);
    saved_host_run(&host, reset, 5, SAVED_LEFT, 1);
    saved_host_run(&host, gone, 9, SAVED_LEFT, 1);
    CHECK_OK(em_method_unload(gone));
    em_manager_reclaim(host.manager, EM_MARK_NOW);

    pid_t child = fork_told();
    if (!child) {
        saved_host_run(&host, f, 20, SAVED_RIGHT, 2);
        saved_host_run(&host, f, 10, SAVED_LEFT, 1);
        CHECK_OK(em_profile_reset(em_profile_find(host.edges, reset)));
        CHECK_OK(em_profile_reset(em_profile_find(host.values, reset)));
        saved_host_run(&host, reset, 7, SAVED_LEFT, 1);
        em_access_log(kind, table, EM_ACCESS_WRITE);
        exit(0);
    }
    CHECK_EQ(wait_for(child), 0);
    pid_t untold = fork();
    if (!untold)
        exit(0);
    CHECK_EQ(wait_for(untold), 0);
    CHECK(access(desc.path, F_OK) != 0);
    saved_host_run(&host, f, 3, SAVED_LEFT, 1);
    em_manager_destroy(host.manager);

    char name[32];
    snprintf(name, sizeof name, "family.%d", (int)untold);
    CHECK(access(saved_path(name), F_OK) != 0);
    snprintf(name, sizeof name, "family.%d", (int)child);
    CHECK_EQ(saved_entries(saved_path(name), "f"), 30);
    const char *both = saved_merge("both", desc.path, saved_path(name), NULL);
    saved_view again = saved_view_open(both, "reset");
    CHECK_EQ(em_snapshot_entries(again.method->snapshot), 12);
    CHECK_EQ(em_snapshot_value(again.method->snapshot, SAVED_CALL)->total, 12);
    saved_view_close(again);
    CHECK_EQ(saved_entries(both, "gone"), 9);
    saved_view view = saved_view_open(both, "f");
    const em_snapshot *sum = view.method->snapshot;
    CHECK_EQ(em_snapshot_entries(sum), 133);
    CHECK_EQ(em_snapshot_edge(sum, SAVED_LEFT_OUT)->count, 113);
    const em_value_counts *call = em_snapshot_value(sum, SAVED_CALL);
    CHECK(call->total == 133 && call->top[0].count == 113 && call->top[1].count == 20);
    CHECK(call->top[1].low == 20 && call->top[1].high == 20);
    em_access_count count;
    CHECK(em_saved_access_at(view.saved, 0, &count) && count.reads == 1 && count.writes == 1);
    saved_view_close(view);
}

static const char *own_path(const char *ending)
{
    char name[48];
    snprintf(name, sizeof name, "reused.%d%s", (int)getpid(), ending);
    return saved_path(name);
}

static void a_child_with_a_reused_id_keeps_the_earlier_files(void)
{
    saved_host_open(&host, NULL);
    em_autosave_desc desc = {.size = sizeof desc, .path = saved_path("reused")};
    CHECK_OK(em_manager_autosave(host.manager, &desc));
    em_method *f = saved_host_method(&host, "f", 1);
    pid_t child = fork_told();
    if (!child) {
        saved_host_run(&host, f, 1, SAVED_LEFT, 1);
        CHECK_OK(em_manager_save(host.manager, own_path("")));
        CHECK_OK(em_manager_save(host.manager, own_path(".2")));
        for (int i = 0; i < 2; i++) {
            saved_host_run(&host, f, 10, SAVED_LEFT, 1);
            CHECK_OK(em_manager_save(host.manager, NULL));
        }
        CHECK_EQ(saved_entries(own_path(""), "f"), 1);
        CHECK_EQ(saved_entries(own_path(".2"), "f"), 1);
        CHECK_EQ(saved_entries(own_path(".3"), "f"), 21);
        _exit(0);
    }
    CHECK_EQ(wait_for(child), 0);
    em_manager_destroy(host.manager);
}

/* The child exits with 2 once the fork has had all the memory that it asks for. */
static int save_after_a_fork_that_lacks(test_allocator *allocator, long failing, em_method *f)
{
    em_manager_fork(host.manager, EM_FORK_PREPARE);
    pid_t child = fork();
    if (child) {
        em_manager_fork(host.manager, EM_FORK_PARENT);
        return wait_for(child);
    }
    allocator->failing_call = allocator->calls + failing;
    em_manager_fork(host.manager, EM_FORK_CHILD);
    bool lacked = allocator->calls >= allocator->failing_call;
    allocator->failing_call = 0;
    saved_host_run(&host, f, 3, SAVED_LEFT, 1);
    em_status status = em_manager_save(host.manager, saved_path("child"));
    CHECK(status == EM_OK || (lacked && status == EM_ERR_MEMORY));
    CHECK(status != EM_OK || saved_entries(saved_path("child"), "f") == 3);
    _exit(lacked ? 0 : 2);
}

static void a_child_without_memory_never_saves_its_parents_counts(void)
{
    test_allocator allocator;
    test_allocator_init(&allocator, 0);
    saved_host_open(&host, &allocator.hook);
    em_method *f = saved_host_method(&host, "f", 1);
    saved_host_run(&host, f, 100, SAVED_LEFT, 1);
    int status = 0;
    for (long failing = 1; status == 0; failing++)
        status = save_after_a_fork_that_lacks(&allocator, failing, f);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 2);
    em_manager_destroy(host.manager);
}

enum { CHURN_METHODS = 1500, CHURN_CALLS = 20 };

static atomic_bool churned;

static void *churn(void *unused)
{
    for (int i = 0; i < CHURN_METHODS; i++) {
        em_method *method = saved_host_method(&host, "f", 1);
        saved_host_run(&host, method, CHURN_CALLS, SAVED_LEFT, (uint64_t)i % 50);
        CHECK_OK(em_method_unload(method));
        em_manager_reclaim(host.manager, EM_MARK_NOW);
    }
    churned = true;
    return unused;
}

static void *keep_saving(void *path)
{
    for (uint64_t before = 0; !churned;) {
        CHECK_OK(em_manager_save(host.manager, NULL));
        uint64_t entries = saved_entries(path, "f");
        CHECK(entries >= before);
        before = entries;
    }
    return NULL;
}

static void saves_never_go_back_while_methods_run_and_unload(void)
{
    saved_host_open(&host, NULL);
    em_autosave_desc desc = {.size = sizeof desc, .path = saved_path("churn")};
    CHECK_OK(em_manager_autosave(host.manager, &desc));
    saved_host_run(&host, saved_host_method(&host, "f", 1), 1, SAVED_LEFT, 1);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, i ? keep_saving : churn, (void *)desc.path);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    em_manager_destroy(host.manager);
    CHECK_EQ(saved_entries(desc.path, "f"), 1 + CHURN_METHODS * CHURN_CALLS);
}

int main(void)
{
    path_holds_the_old_file_or_the_new();
    parent_and_child_count_earlier_hits_once();
    a_child_with_a_reused_id_keeps_the_earlier_files();
    a_child_without_memory_never_saves_its_parents_counts();
    saves_never_go_back_while_methods_run_and_unload();
    return 0;
}
