/* A call that is cancelled, unwound or interrupted leaves its locks free and its thread as it was.
 */
#include "base/os.h"
#include "base/wait.h"
#include "tests/support/check.h"

#include <semaphore.h>
#include <signal.h>

static emi_mutex first = EMI_MUTEX_INIT, second = EMI_MUTEX_INIT;
static emi_cond changed;
static sem_t reached, go_on;
static bool finished;
static volatile sig_atomic_t signals;
static volatile em_status status_in_handler;

static void check_both_are_free(void)
{
    CHECK_EQ(pthread_mutex_trylock(&first.system), 0);
    CHECK_EQ(pthread_mutex_trylock(&second.system), 0);
    pthread_mutex_unlock(&second.system);
    pthread_mutex_unlock(&first.system);
}

static void *cancel_once_reached(void *(*run)(void *))
{
    pthread_t thread;
    void *result;
    CHECK_EQ(pthread_create(&thread, NULL, run, NULL), 0);
    sem_wait(&reached);
    pthread_cancel(thread);
    sem_post(&go_on);
    pthread_join(thread, &result);
    return result;
}

static void pass_a_cancellation_point(void)
{
    EMI_CALL;
    emi_mutex_lock(&first);
    sem_post(&reached);
    sem_wait(&go_on);
    pthread_testcancel();
    finished = true;
    emi_mutex_unlock(&first);
}

static void *call_then_test(void *unused)
{
    pass_a_cancellation_point();
    pthread_testcancel();
    return unused;
}

static void *wait_for_ever(void *unused)
{
    EMI_CALL;
    emi_mutex_lock(&first);
    sem_post(&reached);
    while (emi_cond_wait(&changed, &first, UINT64_MAX, EMI_OPEN_ALL))
        continue;
    return unused;
}

__attribute__((unused)) static void *exit_with_locks(void *unused)
{
    EMI_CALL;
    emi_mutex_lock(&first);
    emi_mutex_lock(&second);
    sem_post(&reached);
    pthread_exit(unused);
}

static void cancellation_waits_for_the_end_of_a_call_or_a_window(void)
{
    CHECK(cancel_once_reached(call_then_test) == PTHREAD_CANCELED);
    CHECK(finished);
    check_both_are_free();
    CHECK(cancel_once_reached(wait_for_ever) == PTHREAD_CANCELED);
    check_both_are_free();
#ifdef __GLIBC__ /* other C libraries do not unwind */
    CHECK(cancel_once_reached(exit_with_locks) == NULL);
    check_both_are_free();
#endif
}

static void on_signal(int number)
{
    (void)number;
    signals++;
    status_in_handler = emi_check_uninterrupted();
}

/* Returns how many signals arrived before the call ended. */
static int raise_under_a_lock(bool then_open_a_window)
{
    EMI_CALL;
    signals = 0;
    emi_mutex_lock(&first);
    raise(SIGTERM);
    emi_mutex_unlock(&first);
    EMI_WINDOW(then_open_a_window ? EMI_OPEN_SIGNALS : EMI_OPEN_NOTHING);
    return signals;
}

static void an_ending_signal_waits_only_if_something_is_written_at_exit(void)
{
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_signal}, NULL);
    CHECK_EQ(raise_under_a_lock(false), 1);
    CHECK_EQ(status_in_handler, EM_ERR_BUSY);

    emi_exit_writer_add();
    CHECK_EQ(raise_under_a_lock(false), 0);
    CHECK_EQ(signals, 1);
    CHECK_OK(status_in_handler);
    CHECK_EQ(raise_under_a_lock(true), 1);

    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &term, NULL);
    raise_under_a_lock(true);
    CHECK_EQ(signals, 0); /* the host's own mask is kept */
    emi_exit_writer_remove();
}

static void a_wait_ends_at_its_deadline(void)
{
    emi_mutex_lock(&first);
    emi_mutex_lock(&second);
    CHECK(!emi_cond_wait(&changed, &second, emi_now_ns(), EMI_OPEN_NOTHING));
    emi_mutex_unlock(&first);
    emi_mutex_unlock(&second);
    CHECK_OK(emi_check_uninterrupted());
}

int main(void)
{
    sem_init(&reached, 0, 0);
    sem_init(&go_on, 0, 0);
    cancellation_waits_for_the_end_of_a_call_or_a_window();
    an_ending_signal_waits_only_if_something_is_written_at_exit();
    a_wait_ends_at_its_deadline();
    return 0;
}
