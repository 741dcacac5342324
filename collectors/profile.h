/* The steps that creating and freeing every type of profile shares. */
#ifndef EMI_COLLECTORS_PROFILE_H
#define EMI_COLLECTORS_PROFILE_H

#include "collectors/store.h"

/* Checks the arguments that all the em_*_create() functions have, and clears `*out`. */
em_status emi_profile_check_arguments(const em_collector *collector, em_profile_type type,
                                      const em_method *method, em_profile **out);

/* Makes a profile that has keys but no cells yet. It has a layout, for the caller to fill in, if
 * `with_layout` or if it is too large to do without. */
em_status emi_profile_begin(em_collector *collector, em_method *method, const uint32_t *keys,
                            size_t count, bool with_layout, em_profile **out);

/* If `status` is EM_OK, gives the profile its cells and attaches it to its method. Frees it on any
 * failure. */
em_status emi_profile_finish(em_profile *profile, em_status status, em_profile **out);

void emi_profiles_free_locked(em_method *method);

#endif
