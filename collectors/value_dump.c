/* A value profile as text, for a person who is tuning. */
#include "base/call.h"
#include "base/error.h"
#include "base/file.h"
#include "collectors/store.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum { DUMP_NAME_BYTES = 256, DUMP_BAR_WIDTH = 20 };

static void dump_name(FILE *stream, const char *name)
{
    char safe[4 * DUMP_NAME_BYTES];
    bool cut = em_text_escape(safe, sizeof safe, name) >= sizeof safe;
    fprintf(stream, "%s%s", safe, cut ? "..." : "");
}

static double dump_percent(uint64_t count, uint64_t total)
{
    return 100.0 * (double)count / (double)total;
}

static void dump_share(FILE *stream, uint64_t count, uint64_t total)
{
    double percent = dump_percent(count, total);
    fprintf(stream, "  %5.1f%%  %-*.*s %12" PRIu64 "  ", percent, DUMP_BAR_WIDTH,
            (int)((percent * (double)DUMP_BAR_WIDTH + 50) / 100), "####################", count);
}

static void dump_value(FILE *stream, const emi_store_hooks *hooks, const em_value_counts *site,
                       const em_value_count *row)
{
    char name[DUMP_NAME_BYTES] = "";
    dump_share(stream, row->count, site->total);
    if (hooks->name_value &&
        hooks->name_value(hooks->manager, site->kind, row->value, name, sizeof name))
        dump_name(stream, name);
    else if (site->kind == EM_VALUE_INTEGER)
        fprintf(stream, "%" PRId64, (int64_t)row->value);
    else
        fprintf(stream, "0x%" PRIx64, row->value);
    if (row->low != row->high)
        fprintf(stream, "  [%.1f%%, %.1f%%]", dump_percent(row->low, site->total),
                dump_percent(row->high, site->total));
    fputc('\n', stream);
}

static void dump_site(FILE *stream, const em_profile *profile, const em_value_counts *site)
{
    const emi_store_hooks *hooks = &profile->collector->store->hooks;
    char name[DUMP_NAME_BYTES] = "";
    if (*profile->method->name)
        dump_name(stream, profile->method->name);
    else
        fprintf(stream, "method %p", profile->method->handle);
    fprintf(stream, " site %u", site->key);
    if (hooks->name_site &&
        hooks->name_site(hooks->host, profile->method, site->key, name, sizeof name)) {
        fputs(" (", stream);
        dump_name(stream, name);
        fputc(')', stream);
    }
    fprintf(stream, ": %" PRIu64 " event%s\n", site->total, site->total == 1 ? "" : "s");
    for (size_t i = 0; i < site->count; i++)
        dump_value(stream, hooks, site, &site->top[i]);
    /* Rounding each estimate down can leave up to one event each. */
    if (site->unknown > (site->count && site->top->low != site->top->high ? site->count : 0)) {
        dump_share(stream, site->unknown, site->total);
        fputs("(others)\n", stream);
    }
}

static void release_dumped(em_snapshot **snapshot)
{
    em_snapshot_release(*snapshot);
}

em_status em_value_dump(const em_profile *profile, FILE *stream)
{
    EMI_CALL;
    if (!profile || !stream)
        return emi_fail_null();
    if (profile->type != EM_PROFILE_VALUE)
        return emi_fail(EM_ERR_ARGUMENT, "not a value profile");
    __attribute__((cleanup(release_dumped))) em_snapshot *snapshot = NULL;
    EMI_TRY(emi_snapshot_take(profile->method, &profile->collector, 1, false, &snapshot));
    EMI_QUIET_WRITES;
    size_t count;
    const em_value_counts *sites = em_snapshot_values(snapshot, &count);
    for (size_t i = 0; i < count; i++)
        if (sites[i].total)
            dump_site(stream, profile, &sites[i]);
    if (fflush(stream) != 0 || ferror(stream))
        return emi_fail(EM_ERR_SYSTEM, "cannot write the values: %s", strerror(errno));
    return EM_OK;
}
