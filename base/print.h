/* Text for reports, added to a packer. */
#ifndef EMI_BASE_PRINT_H
#define EMI_BASE_PRINT_H

#include "base/packed.h"

__attribute__((format(printf, 2, 3))) void emi_pack_format(emi_packer *out, const char *format,
                                                           ...);

/* As em_text_escape(), which also escapes each of the format's own `separators`. */
void emi_pack_name(emi_packer *out, const char *name, const char *separators);

#endif
