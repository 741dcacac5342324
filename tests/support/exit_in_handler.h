/* For a test program that calls exit() from a signal handler. */
#ifndef TESTS_SUPPORT_EXIT_IN_HANDLER_H
#define TESTS_SUPPORT_EXIT_IN_HANDLER_H

#include <em/base.h>

/* ThreadSanitizer objects to every allocation in a handler, even one that interrupted none, and to
 * the threads that such an exit leaves unjoined. */
EM_API const char *__tsan_default_options(void)
{
    return "report_signal_unsafe=0:report_thread_leaks=0";
}

#endif
