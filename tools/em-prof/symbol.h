/* Names as people read them. Each result is `name` itself or temporary, and is not yet escaped. */
#ifndef PROF_SYMBOL_H
#define PROF_SYMBOL_H

#include "support.h"

/* The whole of a C++ or Rust name, demangled. Any other name stays as it is. */
const char *full_name(const char *name);

/* What fits in a table. A long name loses its parameters, then its template arguments, then its
 * middle. */
const char *short_name(const char *name);

/* Whether `text` is the name in any form that em-prof prints, or is it without its parameters. */
bool is_named(const char *name, const char *text);

/* Whether such a form contains `pattern`, in either letter case, or matches it as a wildcard. */
bool name_matches(const char *name, const char *pattern);

/* Leaves off each ".cold.N" at the end, which names a part that a compiler has split off. */
size_t function_name_length(const char *name);

#endif
