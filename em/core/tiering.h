/* Allocates and frees the part of a method's state that cold methods do without. */
#ifndef EMI_EM_CORE_TIERING_H
#define EMI_EM_CORE_TIERING_H

#include "em/core/method.h"

/* The method's `tiering`, which is allocated if need be; NULL without memory. */
emi_tiering *emi_tiering_locked(emi_method *method);
void emi_tiering_free(emi_method *method);

double emi_draw_jitter_locked(em_manager *manager); /* in [0, 1) */

#endif
