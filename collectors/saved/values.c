/* A value site's counts, and their sum over runs.
 *
 * A site's `total` less the low bounds of the values that it lists is the most that any other value
 * can have had. So a value that one side of a sum does not list gains that much on its high bound,
 * and the bounds hold however many values are dropped, and however the sums are grouped. */
#include "collectors/saved/saved.h"

#include "base/arith.h"

static inline int site_value_compare(const emi_site_value *a, const emi_site_value *b)
{
    if (a->number != b->number)
        return a->number < b->number ? -1 : 1;
    int order = (unsigned char)*a->name - (unsigned char)*b->name;
    return order || !*a->name ? order : strcmp(a->name, b->name);
}

static void site_value_add(emi_site_value *value, const emi_site_value *more)
{
    value->count = emi_add_sat(value->count, more->count);
    value->low = emi_add_sat(value->low, more->low);
    value->high = emi_add_sat(value->high, more->high);
}

void emi_site_values_put(emi_site_values *site, emi_site_value value)
{
    uint64_t unclaimed = site->total;
    size_t at = 0;
    for (size_t i = 0; i < site->count; i++) {
        unclaimed = emi_sub_sat(unclaimed, site->values[i].count);
        at += site_value_compare(&site->values[i], &value) < 0;
    }
    if (site->total < UINT64_MAX)
        value.count = emi_min(value.count, unclaimed);
    value.low = emi_min(value.low, value.count);
    value.high = emi_max(value.high, value.count);

    emi_site_value *place = &site->values[at];
    if (at < site->count && site_value_compare(place, &value) == 0) {
        site_value_add(place, &value);
    } else {
        memmove(place + 1, place, (site->count++ - at) * sizeof *place);
        *place = value;
    }
    place->high = emi_min(place->high, site->total);
}

void emi_site_values_of(const em_value_counts *counts, emi_site_values *site)
{
    site->total = counts->total;
    site->count = 0;
    for (size_t i = 0; i < counts->count; i++) {
        em_value_count top = counts->top[i];
        emi_site_values_put(site, (emi_site_value){top.value, "", top.count, top.low, top.high});
    }
}

/* An earlier value that is no longer listed may have been moved by a garbage collector, so its
 * events could belong to any value that is new. */
void emi_site_values_subtract(emi_site_values *site, const emi_site_values *earlier)
{
    const emi_site_value *before[EMI_SAVED_MAX_VALUES] = {0};
    emi_site_value unmatched = {.high = earlier->total};
    size_t count = site->count;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < earlier->count; j++)
            if (site_value_compare(&site->values[i], &earlier->values[j]) == 0)
                before[i] = &earlier->values[j];
        unmatched.high -= before[i] ? before[i]->low : 0;
    }
    site->total = emi_sub_sat(site->total, earlier->total);
    site->count = 0;
    for (size_t i = 0; i < count; i++) {
        emi_site_value value = site->values[i], less = before[i] ? *before[i] : unmatched;
        value.count = emi_sub_sat(value.count, less.count);
        value.low = emi_sub_sat(value.low, less.high);
        value.high = emi_sub_sat(value.high, less.low);
        if (value.count && site->total)
            emi_site_values_put(site, value);
    }
}

/* What a value that is not listed adds to a sum. */
static emi_site_value site_unlisted(const emi_site_values *site)
{
    emi_site_value unlisted = {.high = site->total};
    for (size_t i = 0; i < site->count && site->total < UINT64_MAX; i++)
        unlisted.high -= site->values[i].low;
    return unlisted;
}

static void site_keep_most_frequent(emi_site_values *site, size_t most)
{
    while (site->count > most) {
        emi_site_value *end = site->values + site->count--, *least = site->values;
        for (emi_site_value *value = least + 1; value < end; value++)
            least = value->count <= least->count ? value : least;
        memmove(least, least + 1, (size_t)(end - least - 1) * sizeof *least);
    }
}

void emi_site_values_add(emi_site_values *site, emi_site_values *more, uint64_t weight)
{
    more->total = emi_mul_sat(more->total, weight);
    for (emi_site_value *value = more->values; value < more->values + more->count; value++) {
        value->count = emi_mul_sat(value->count, weight);
        value->low = emi_mul_sat(value->low, weight);
        value->high = emi_mul_sat(value->high, weight);
    }
    emi_site_value not_ours = site_unlisted(site), not_theirs = site_unlisted(more);
    site->total = emi_add_sat(site->total, more->total);

    /* Merges from the back, so that the sum never overtakes what is still to be read. */
    size_t ours = site->count, theirs = more->count, end = ours + theirs, start = end;
    while (ours || theirs) {
        int order = !ours ? -1
                    : !theirs
                        ? 1
                        : site_value_compare(&site->values[ours - 1], &more->values[theirs - 1]);
        emi_site_value sum = order >= 0 ? site->values[--ours] : more->values[--theirs];
        site_value_add(&sum, order > 0   ? &not_theirs
                             : order < 0 ? &not_ours
                                         : &more->values[--theirs]);
        site->values[--start] = sum;
    }
    site->count = end - start;
    memmove(site->values, site->values + start, site->count * sizeof *site->values);
    site_keep_most_frequent(site, EMI_SAVED_MAX_VALUES);
}

/* No number exceeds its site's total, so if the totals do not saturate, each is a plain sum. */
bool emi_site_values_add_alike(emi_packer *out, emi_span *site, emi_span *more, uint64_t weight)
{
    emi_span ours = *site, theirs = *more;
    uint64_t total = emi_mul_sat(emi_unpack_number(&theirs), weight);
    total = emi_add_sat(total, emi_unpack_number(&ours));
    uint64_t count = emi_unpack_number(&theirs);
    if (count != emi_unpack_number(&ours) || total == UINT64_MAX || !ours.at)
        return false;
    uint8_t *at = emi_pack_room(out, emi_span_length(theirs) + (3 * count + 1) * EMI_NUMBER_BYTES);
    if (!at)
        return false;
    at = emi_store_number(emi_store_number(at, total), count);
    while (count--) {
        const uint8_t *value = theirs.at;
        emi_unpack_number(&theirs);
        emi_unpack_text(&theirs);
        size_t length = (size_t)(theirs.at - value);
        if (length > emi_span_length(ours) || memcmp(ours.at, value, length) != 0)
            return false;
        ours.at += length;
        at = mempcpy(at, value, length);
        for (int i = 0; i < 3; i++)
            at = emi_store_number(at,
                                  emi_unpack_number(&ours) + emi_unpack_number(&theirs) * weight);
    }
    out->length = (size_t)(at - out->bytes);
    *site = ours;
    *more = theirs;
    return true;
}

void emi_site_values_pack(emi_packer *out, const emi_site_values *site)
{
    emi_pack_number(out, site->total);
    emi_pack_number(out, site->count);
    for (const emi_site_value *value = site->values; value < site->values + site->count; value++) {
        emi_pack_number(out, value->number);
        emi_pack_text(out, value->name);
        emi_pack_number(out, value->count);
        emi_pack_number(out, value->count - value->low);
        emi_pack_number(out, value->high - value->count);
    }
}

size_t emi_site_values_unpack(emi_span *in, emi_site_values *site)
{
    emi_span bytes = *in;
    uint64_t total = site->total = emi_unpack_number(&bytes), listed = 0;
    size_t count = site->count = emi_unpack_at_most(&bytes, EMI_SAVED_MAX_VALUES), named = 0;
    for (size_t i = 0; i < count; i++) {
        emi_site_value *value = &site->values[i];
        uint64_t number = emi_unpack_number(&bytes);
        const char *name = emi_unpack_text(&bytes);
        uint64_t events = emi_unpack_number(&bytes);
        uint64_t below = emi_unpack_number(&bytes), above = emi_unpack_number(&bytes);
        *value = (emi_site_value){number, name, events, events - below, events + above};
        named += *name != '\0';
        listed = emi_add_sat(listed, events);
        emi_span_require(&bytes, !(*name && number) && below <= events && listed <= total &&
                                     above <= total - events &&
                                     (!i || site_value_compare(value - 1, value) < 0));
    }
    *in = bytes;
    return named;
}

void emi_site_values_show(const emi_site_values *site, em_value_counts *out, em_value_count *room)
{
    em_value_count spare[EMI_SAVED_MAX_VALUES], *all = site->count > EM_MAX_VALUES ? spare : room;
    for (size_t i = 0; i < site->count; i++) {
        const emi_site_value *value = &site->values[i];
        emi_values_insert(all, i,
                          (em_value_count){*value->name ? (uintptr_t)value->name : value->number,
                                           value->count, value->low, value->high});
    }
    size_t count = emi_min(site->count, EM_MAX_VALUES);
    if (all == spare)
        memcpy(room, spare, count * sizeof *room);
    uint64_t unknown = site->total;
    for (size_t i = 0; i < count; i++)
        unknown = emi_sub_sat(unknown, room[i].count);
    out->total = site->total;
    out->unknown = unknown;
    out->count = count;
    out->top = room;
}
