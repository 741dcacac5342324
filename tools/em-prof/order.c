/* Hot-first orders for a linker. */
#include "prof.h"

#include <math.h>
#include <string.h>

typedef enum linker { LINKER_LLD, LINKER_GOLD, LINKER_BFD } linker;

typedef struct listing {
    FILE *out;
    linker linker;
    const char *const *sections;
    size_t limit, left_out;
    names seen;
} listing;

/* A promoted method stopped counting, so it may look colder than one that never got there. */
static double by_heat(const digest *method)
{
    return method->hot ? ldexp(by_time(method) + 0x1p-65, 130) : by_time(method);
}

/* Anything else could be a comment, a wildcard or a command to some linker. */
static bool is_symbol(const char *name)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$";
    return *name && !name[strspn(name, plain)];
}

static void list(listing *order, const char *name)
{
    size_t listed = order->seen.count;
    if (listed == order->limit)
        return;
    if (!is_symbol(name)) {
        order->left_out++;
    } else if (names_number(&order->seen, name) < listed) {
        return;
    } else if (order->linker == LINKER_LLD) {
        fprintf(order->out, "%s\n", name);
    } else {
        for (const char *const *section = order->sections; *section; section++)
            fprintf(order->out, order->linker == LINKER_GOLD ? "%s%s\n" : "    *(%s%s)\n", *section,
                    name);
    }
}

static void list_methods(listing *order, const request *asked, em_saved *saved)
{
    profile source = profile_scan(saved, asked->filter, NO_VISITOR);
    profile_rank(&source, by_heat, SIZE_MAX);
    for (size_t i = 0; i < source.methods.count && by_heat(&source.methods.items[i]) > 0; i++) {
        const char *name = source.methods.items[i].name;
        list(order, formatted("%.*s", (int)function_name_length(name), name));
    }
    profile_free(&source);
}

static void list_accesses(listing *order, const char *kind, em_saved *saved)
{
    em_access_count access;
    bool found = false;
    for (size_t i = 0; em_saved_access_at(saved, i, &access); i++) {
        if (strcmp(access.kind, kind) == 0) {
            list(order, access.name);
            found = true;
        }
    }
    if (!found)
        fail("the access log has nothing of the kind '%s'", kind);
    em_saved_destroy(saved);
}

void run_order(const request *asked, FILE *out)
{
    /* The sections that -ffunction-sections and -fdata-sections make. */
    static const char *const code[] = {".text.", ".text.hot.", ".text.startup.", NULL};
    static const char *const data[] = {".data.", ".rodata.", ".bss.", NULL};
    listing order = {.out = out,
                     .linker = (linker)choose("--format", asked->format, "lld, gold, ld"),
                     .sections = asked->kind ? data : code,
                     .limit = asked->top};
    if (asked->kind && (order.linker == LINKER_BFD || asked->filter.name || asked->filter.module))
        fail_usage("--kind does not go with --format ld, --name or --module");
    em_saved *saved = read_inputs(asked->inputs);
    if (order.linker == LINKER_BFD)
        fputs("SECTIONS {\n  .text.ordered : {\n", out);
    if (asked->kind)
        list_accesses(&order, asked->kind, saved);
    else
        list_methods(&order, asked, saved);
    if (order.linker == LINKER_BFD)
        fputs("  }\n} INSERT BEFORE .text;\n", out);
    progress(NULL, 0);
    if (order.left_out)
        fprintf(stderr, "em-prof: left out %s of the names, which are not plain symbols\n",
                count_text(order.left_out));
    names_free(&order.seen);
}
