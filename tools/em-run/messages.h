/* What em-run says on standard error: its failures, and the log. */
#ifndef EM_RUN_MESSAGES_H
#define EM_RUN_MESSAGES_H

#include <em/observer.h>

enum { STATUS_USAGE = 2, STATUS_FAILED = 1 };

__attribute__((format(printf, 2, 3))) void say(const char *prefix, const char *format, ...);
_Noreturn void leave(int status); /* at once, and writes no files */
_Noreturn void fail(int status, const char *reason);
_Noreturn void fail_for_memory(void);
void require(em_status status);     /* fails with em_last_error() */
void *require_memory(void *memory); /* fails for NULL */

void start_clock(void); /* that the log's times are on */
void start_log(em_observer *observer);
bool is_logging(void);
void end_log(void); /* before the last save, whose totals lack the compiles that end during it */

#endif
