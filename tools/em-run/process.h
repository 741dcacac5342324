/* Making the process end as the program's own would, with LLVM's threads in it. */
#ifndef EM_RUN_PROCESS_H
#define EM_RUN_PROCESS_H

/* If the calling thread leaves by pthread_exit(), exits once the program has no thread left. */
void end_with_last_thread(void);

/* Gives threads room for tier 0, whose frames are several times the size of optimised ones. */
void enlarge_stacks(void);

/* Makes malloc behave alike in cold and warm starts. */
void steady_malloc(void);

#endif
