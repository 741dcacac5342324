/* Making the process look like the program's own, with LLVM in it. */
#ifndef EM_RUN_PROCESS_H
#define EM_RUN_PROCESS_H

/* Ends the process if a program meant to start itself, and started em-run. */
void refuse_restart(void);

/* Makes the words from `program` on the command line of the process, for libc and for the kernel.
 * The text of any of the words may move. Call it before there are other threads. */
void take_programs_name(int count, char **words, int program);

/* Makes malloc behave alike in cold and warm starts. */
void steady_malloc(void);

#endif
