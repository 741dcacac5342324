/* Collectors with no manager above them: a store, some methods, and a record of the crossings. */
#ifndef TESTS_SUPPORT_BARE_STORE_H
#define TESTS_SUPPORT_BARE_STORE_H

#include "collectors/collector.h"
#include "tests/support/test_allocator.h"

enum { BARE_METHODS = 512, BARE_ENTRY = 1000, BARE_BACKEDGE = 5000, BARE_SITE = 3000 };

typedef struct bare_store {
    test_allocator allocator;
    em_module module;
    em_collector *backedge, *edge, *value;
    em_method methods[BARE_METHODS];
    atomic_int crossings;
    emi_crossing first; /* since `crossings` was last zero */
} bare_store;

/* The value 42 is named, with an escape code in its name. */
bare_store *bare_store_create(em_trigger trigger);

/* Fails the test if anything has leaked. */
void bare_store_destroy(bare_store *bare);

em_profile *bare_backedge(bare_store *bare, size_t method, size_t sites);
em_profile *bare_edge(bare_store *bare, size_t method, em_edge_desc desc);
em_profile *bare_values(bare_store *bare, size_t method, size_t sites, em_value_kind kind);

/* The store releases it in the end. */
em_snapshot *bare_snapshot(bare_store *bare, size_t method);

#endif
