/* Threads that are cancelled, unwound or signalled in the middle of any public call leave the
 * manager whole. Each round is a process of its own, in which a victim and a bystander make calls
 * in a seeded order. The victim is disturbed inside one of its callbacks, or by the bystander at
 * whatever instruction it has reached. Usage: plain_disturbed [ROUNDS [FIRST SEED]] */
#include "base/arith.h"
#include "tests/support/check.h"
#include "tests/support/every_call.h"
#include "tests/support/exit_in_handler.h"

#include <ftw.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef enum disturbance { CANCEL, UNWIND, EXIT_IN_HANDLER, PROBE_IN_HANDLER, KINDS } disturbance;

enum { EXITED_IN_HANDLER = 42, HANG_SECONDS = 60 };

static uint64_t seed;
static disturbance kind;
static bool from_outside;
static pthread_t victim;
static sem_t moment;
static atomic_int handled;
static _Thread_local uint64_t callbacks_left; /* zero but on the victim */

static uint64_t draw(uint64_t stream, uint64_t below)
{
    return emi_mix(emi_mix(seed) + stream) % below;
}

static void on_signal(int number)
{
    if (number == SIGTERM)
        exit(EXITED_IN_HANDLER); /* NOLINT(bugprone-signal-handler): as many hosts do */
    every_call_probe();
    handled++;
}

static void disturb(pthread_t thread)
{
    if (kind == CANCEL)
        pthread_cancel(thread);
    else if (kind == UNWIND)
        pthread_exit(PTHREAD_CANCELED);
    else /* NOLINTNEXTLINE(bugprone-bad-signal-to-kill-thread): it has a handler */
        pthread_kill(thread, kind == EXIT_IN_HANDLER ? SIGTERM : SIGUSR1);
}

static void on_callback(bool may_unwind)
{
    if (!callbacks_left || (kind == UNWIND && !may_unwind))
        return;
    if (--callbacks_left)
        return;
    sem_post(&moment);
    if (!from_outside)
        disturb(pthread_self());
}

/* The first step is the seed's own, so that the rounds come to each in turn. */
static void *run_victim(void *unused)
{
    em_lane_current();
    callbacks_left = 1 + draw(0, UINT64_C(2) << draw(1, 6));
    size_t step = seed / KINDS % every_call_steps;
    for (uint64_t turn = 2; !handled; turn++) {
        int before;
        every_call_step(step);
        pthread_testcancel();
        pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &before);
        CHECK_EQ(before, PTHREAD_CANCEL_ENABLE);
        step = draw(turn, every_call_steps);
    }
    return unused;
}

static void *run_bystander(void *unused)
{
    for (uint64_t turn = 0; turn < 3; turn++)
        every_call_step(draw(~turn, every_call_steps));
    return unused;
}

static void run_round(void)
{
    pthread_t bystander;
    void *result;
    timer_t watchdog;
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    CHECK_EQ(timer_create(CLOCK_MONOTONIC, &death, &watchdog), 0);
    timer_settime(watchdog, 0, &(struct itimerspec){.it_value.tv_sec = HANG_SECONDS}, NULL);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sem_init(&moment, 0, 0);
    every_call_begin(draw(100, 2) ? "workers=1" : "", on_callback);
    CHECK_EQ(pthread_create(&bystander, NULL, run_bystander, NULL), 0);
    CHECK_EQ(pthread_create(&victim, NULL, run_victim, NULL), 0);
    while (sem_wait(&moment))
        continue;
    if (from_outside)
        disturb(victim);
    pthread_join(victim, &result);
    CHECK(result == (kind == PROBE_IN_HANDLER ? NULL : PTHREAD_CANCELED));
    pthread_join(bystander, NULL);
    for (size_t step = 0; step < every_call_steps; step++)
        every_call_step(step);
    every_call_end();
    _exit(0); /* a step that was cut short has leaked what it owned */
}

static void check_round(void)
{
    kind = (disturbance)(seed % KINDS);
    from_outside = kind != UNWIND && draw(101, 2);
#ifndef __GLIBC__ /* other C libraries do not unwind */
    if (kind == UNWIND)
        return;
#endif
    remove("exit.emprof");
    pid_t child = fork();
    if (child == 0)
        run_round();
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    if (!WIFEXITED(status) ||
        WEXITSTATUS(status) != (kind == EXIT_IN_HANDLER ? EXITED_IN_HANDLER : 0)) {
        fprintf(stderr, "seed %" PRIu64 " (disturbance %d) ended with %#x\n", seed, kind, status);
        abort();
    }
    em_saved *saved;
    CHECK_OK(em_saved_read(NULL, "exit.emprof", &saved));
    CHECK(em_saved_method_count(saved));
    em_saved_destroy(saved);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

int main(int count, char **arguments)
{
    char folder[] = "/tmp/em-disturbed-XXXXXX";
    CHECK(mkdtemp(folder) && chdir(folder) == 0);
    uint64_t rounds = count > 1 ? strtoull(arguments[1], NULL, 10) : every_call_steps * KINDS * 2;
    for (seed = count > 2 ? strtoull(arguments[2], NULL, 10) : 0; rounds--; seed++)
        check_round();
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
