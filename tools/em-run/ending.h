/* Having the files written however the program ends, and at intervals until then. */
#ifndef EM_RUN_ENDING_H
#define EM_RUN_ENDING_H

#include <stdint.h>

/* Once the program is linked, and before any of it runs. A period of 0 means never. */
void watch_for_ending(uint64_t period_ns);

#endif
