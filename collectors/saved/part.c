/* A part: one profile's snapshot as bytes. The packer and the walker below mirror each other. */
#include "collectors/saved/saved.h"

#include "base/arith.h"
#include "collectors/store.h"

/* Keys rise, so each is stored as its distance past the one before. */
static void part_pack_key(emi_packer *out, uint32_t key, uint64_t *least)
{
    emi_pack_number(out, key - *least);
    *least = (uint64_t)key + 1;
}

static uint32_t part_unpack_key(emi_span *shape, uint64_t *least)
{
    uint64_t key = *least + emi_unpack_32(shape);
    emi_span_require(shape, key <= UINT32_MAX);
    *least = key + 1;
    return (uint32_t)key;
}

/* `name` has EMI_SAVED_NAME_BYTES. One that fills them may have been cut, and could be taken for
 * another. */
static bool part_name_value(const emi_store_hooks *hooks, em_value_kind kind, uint64_t value,
                            char *name)
{
    *name = '\0';
    return hooks->name_value &&
           hooks->name_value(hooks->manager, kind, value, name, EMI_SAVED_NAME_BYTES) && *name &&
           strnlen(name, EMI_SAVED_NAME_BYTES) < EMI_SAVED_NAME_BYTES - 1;
}

static void part_pack_shape(emi_packer *out, const em_snapshot *snapshot, bool with_kinds)
{
    emi_snapshot_sizes sizes = snapshot->sizes;
    emi_pack_number(out, snapshot->checksum);
    emi_pack_number(out, sizes.blocks);

    uint64_t least = 0;
    emi_pack_number(out, sizes.edges);
    for (size_t i = 0; i < sizes.edges; i++) {
        part_pack_key(out, snapshot->edges[i].key, &least);
        if (sizes.blocks) {
            emi_pack_number(out, snapshot->edges[i].from);
            emi_pack_number(out, (uint32_t)(snapshot->edges[i].to + 1)); /* the exit is 0 */
        }
    }

    least = 0;
    emi_pack_number(out, sizes.sites);
    for (size_t i = 0; i < sizes.sites; i++)
        part_pack_key(out, snapshot->sites[i].key, &least);

    least = 0;
    emi_pack_number(out, sizes.value_sites);
    for (size_t i = 0; i < sizes.value_sites; i++) {
        part_pack_key(out, snapshot->value_sites[i].key, &least);
        emi_pack_number(out, with_kinds ? snapshot->value_sites[i].kind : EM_VALUE_INTEGER);
    }
}

static void part_pack_labels(emi_packer *out, const em_snapshot *snapshot, const em_method *method,
                             const emi_store_hooks *hooks)
{
    emi_pack_text(out, snapshot->sizes.file ? snapshot->file : NULL);
    for (size_t i = 0; i < snapshot->sizes.blocks; i++)
        emi_pack_number(out, snapshot->blocks[i].line);
    for (size_t i = 0; i < snapshot->sizes.value_sites; i++) {
        const em_value_counts *site = &snapshot->value_sites[i];
        char name[EMI_SAVED_NAME_BYTES];
        *name = '\0';
        bool named = hooks && hooks->name_site &&
                     hooks->name_site(hooks->host, method, site->key, name, sizeof name);
        name[sizeof name - 1] = '\0';
        emi_pack_text(out, named ? name : NULL);
    }
}

/* Flags are counts of the runs that had them, so that everything here merges by addition. */
static void part_pack_counts(emi_packer *out, const em_snapshot *snapshot)
{
    emi_pack_number(out, snapshot->entries);
    emi_pack_number(out, snapshot->backedges);
    emi_pack_number(out, snapshot->approximate);
    for (size_t i = 0; i < snapshot->sizes.blocks; i++)
        emi_pack_number(out, snapshot->blocks[i].count);
    for (size_t i = 0; i < snapshot->sizes.edges; i++) {
        const em_edge_count *edge = &snapshot->edges[i];
        emi_pack_number(out, edge->measured);
        emi_pack_number(out, emi_sub_sat(edge->count, edge->measured));
        emi_pack_number(out, (edge->flags & EM_COUNT_DERIVED) != 0);
        emi_pack_number(out, (edge->flags & EM_COUNT_REPAIRED) != 0);
    }
    for (size_t i = 0; i < snapshot->sizes.sites; i++)
        emi_pack_number(out, snapshot->sites[i].count);
    if (snapshot->estimated)
        emi_pack_number(out, 1);
}

static void part_pack_values(emi_packer *out, const em_value_counts *counts,
                             const emi_store_hooks *hooks)
{
    /* The names lie end to end. If they are huge, the rarest values go unnamed. */
    char names[3 * EMI_SAVED_NAME_BYTES], *name = names;
    emi_site_values site;
    site.total = counts->total;
    site.count = 0;
    for (size_t i = 0; i < counts->count; i++) {
        em_value_count top = counts->top[i];
        emi_site_value value = {top.value, "", top.count, top.low, top.high};
        if (hooks && counts->kind != EM_VALUE_INTEGER) {
            if (names + sizeof names - name < EMI_SAVED_NAME_BYTES)
                break;
            if (!part_name_value(hooks, counts->kind, top.value, name))
                continue;
            value.number = 0;
            value.name = name;
            name += strlen(name) + 1;
        }
        emi_site_values_put(&site, value);
    }
    emi_site_values_pack(out, &site);
}

void emi_gather_top_values(const em_snapshot *snapshot, const emi_store_hooks *hooks,
                           const char *section, emi_sections *sections)
{
    for (size_t i = 0; i < snapshot->sizes.value_sites; i++) {
        const em_value_counts *site = &snapshot->value_sites[i];
        if (!site->count)
            continue;
        em_value_count top = *site->top;
        char name[EMI_SAVED_NAME_BYTES];
        bool integer = site->kind == EM_VALUE_INTEGER;
        if (integer || part_name_value(hooks, site->kind, top.value, name))
            EMI_SECTION_ADD(sections, section, {.number = site->key},
                            {.number = integer ? top.value : 0}, {.text = integer ? "" : name},
                            {.number = top.count}, {.number = site->total});
    }
}

void emi_part_pack(emi_packer *out, const em_snapshot *snapshot, const em_profile *profile,
                   const emi_store_hooks *hooks)
{
    size_t start = emi_pack_open(out);
    emi_pack_number(out, profile ? profile->type : EM_PROFILE_ENTRY_BACKEDGE);
    emi_pack_text(out, profile ? profile->collector->name : EMI_TICKS_PART);
    part_pack_shape(out, snapshot, hooks != NULL);
    emi_pack_close(out, start);

    start = emi_pack_open(out);
    part_pack_labels(out, snapshot, profile ? profile->method : NULL, hooks);
    emi_pack_close(out, start);

    start = emi_pack_open(out);
    part_pack_counts(out, snapshot);
    emi_pack_close(out, start);

    start = emi_pack_open(out);
    for (size_t i = 0; i < snapshot->sizes.value_sites; i++)
        part_pack_values(out, &snapshot->value_sites[i], hooks);
    emi_pack_close(out, start);
}

/* One walk validates and decodes, so that the two cannot disagree. */
typedef struct part_walk {
    emi_span shape, labels, counts, values;
    emi_part_summary *summary;
    em_snapshot *snapshot; /* NULL only to validate */
    const char **site_names;
} part_walk;

/* Gives `count`, or fails the walk and gives 0 if such items do not belong in this part or do not
 * fit the snapshot, which has room for those of a valid part. */
static size_t part_walk_room(part_walk *walk, size_t count, em_profile_type type, size_t room)
{
    bool fits = !count || (walk->summary->type == type && (!walk->snapshot || count <= room));
    emi_span_require(&walk->shape, fits);
    return fits ? count : 0;
}

#define PART_ROOM(walk, count, type, field) \
    part_walk_room(walk, count, type, (walk)->snapshot ? (walk)->snapshot->sizes.field : 0)

static size_t part_walk_length(part_walk *walk)
{
    size_t length = emi_unpack_length(&walk->shape);
    emi_span_require(&walk->shape, length <= EM_MAX_KEYS);
    return walk->shape.at ? length : 0;
}

/* What comes before the lists of its shape and labels. It also sets the sizes of the file and the
 * blocks. */
__attribute__((always_inline)) static inline void
part_unpack_head(emi_span *shape, emi_span *labels, emi_part_summary *summary)
{
    uint32_t type = emi_unpack_at_most(shape, EM_PROFILE_VALUE);
    emi_span_require(shape, type >= EM_PROFILE_ENTRY_BACKEDGE);
    summary->type = (em_profile_type)emi_max(type, EM_PROFILE_ENTRY_BACKEDGE);
    summary->collector = emi_unpack_text(shape);
    summary->checksum = emi_unpack_32(shape);
    const char *file = summary->file = emi_unpack_text(labels);
    size_t file_bytes = *file ? (size_t)((const char *)labels->at - file) : 0;
    size_t blocks =
        emi_unpack_at_most(shape, (uint32_t)emi_min(emi_span_length(*labels), EM_MAX_KEYS));
    bool belong = type == EM_PROFILE_EDGE || (!file_bytes && !blocks);
    emi_span_require(shape, belong);
    summary->sizes.file = belong ? file_bytes : 0;
    summary->sizes.blocks = belong ? blocks : 0;
}

static void part_walk_totals(part_walk *walk)
{
    emi_part_summary *summary = walk->summary;
    emi_span counts = walk->counts;
    uint64_t entries = emi_unpack_number(&counts);
    uint64_t backedges = emi_unpack_number(&counts);
    bool approximate = emi_unpack_number(&counts) != 0;
    walk->counts = counts;
    summary->activity = emi_add_sat(entries, backedges);

    em_snapshot *snapshot = walk->snapshot;
    if (!snapshot)
        return;
    snapshot->entries = emi_max(snapshot->entries, entries);
    if (summary->type == EM_PROFILE_ENTRY_BACKEDGE || !snapshot->backedges)
        snapshot->backedges = backedges;
    snapshot->approximate |= approximate;
    if (summary->type == EM_PROFILE_EDGE) {
        snapshot->has_edges = true;
        snapshot->entries_without_edges = snapshot->entries - entries;
        snapshot->checksum = summary->checksum;
    }
}

static void part_walk_blocks(part_walk *walk)
{
    emi_snapshot_sizes *sizes = &walk->summary->sizes;
    size_t count = sizes->blocks = PART_ROOM(walk, sizes->blocks, EM_PROFILE_EDGE, blocks);
    em_block_count *blocks = walk->snapshot ? walk->snapshot->blocks : NULL;
    emi_span counts = walk->counts;
    for (size_t i = 0; i < count; i++) {
        uint64_t number = emi_unpack_number(&counts);
        if (blocks)
            blocks[i].count = number;
    }
    walk->counts = counts;
}

static void part_walk_lines(part_walk *walk)
{
    size_t bytes = PART_ROOM(walk, walk->summary->sizes.file, EM_PROFILE_EDGE, file);
    if (walk->snapshot && bytes)
        memcpy(walk->snapshot->file, walk->summary->file, bytes);
    em_block_count *blocks = walk->snapshot ? walk->snapshot->blocks : NULL;
    emi_span lines = walk->labels;
    for (size_t i = 0; i < walk->summary->sizes.blocks; i++) {
        uint32_t line = emi_unpack_32(&lines);
        if (blocks)
            blocks[i].line = line;
    }
    walk->labels = lines;
}

static void part_walk_edges(part_walk *walk)
{
    emi_snapshot_sizes *sizes = &walk->summary->sizes;
    sizes->edges = PART_ROOM(walk, part_walk_length(walk), EM_PROFILE_EDGE, edges);
    emi_span shape = walk->shape, counts = walk->counts;
    uint64_t least = 0;
    for (size_t i = 0; i < sizes->edges; i++) {
        em_edge_count edge = {.key = part_unpack_key(&shape, &least)};
        if (sizes->blocks) {
            edge.from = emi_unpack_at_most(&shape, (uint32_t)sizes->blocks - 1);
            edge.to = emi_unpack_at_most(&shape, (uint32_t)sizes->blocks) - 1;
        }
        edge.measured = emi_unpack_number(&counts);
        edge.count = emi_add_sat(edge.measured, emi_unpack_number(&counts));
        edge.flags = emi_unpack_number(&counts) ? EM_COUNT_DERIVED : 0;
        edge.flags |= emi_unpack_number(&counts) ? EM_COUNT_REPAIRED : 0;
        if (walk->snapshot)
            walk->snapshot->edges[i] = edge;
    }
    walk->shape = shape;
    walk->counts = counts;
}

static void part_walk_sites(part_walk *walk)
{
    size_t count = walk->summary->sizes.sites = part_walk_length(walk);
    /* When two parts share a snapshot, it has room for one of their lists. */
    bool wanted = walk->snapshot && walk->snapshot->sizes.sites == count;
    uint64_t least = 0;
    for (size_t i = 0; i < count; i++) {
        em_site_count site = {part_unpack_key(&walk->shape, &least),
                              emi_unpack_number(&walk->counts)};
        if (wanted)
            walk->snapshot->sites[i] = site;
    }
}

static void part_walk_values(part_walk *walk)
{
    emi_snapshot_sizes *sizes = &walk->summary->sizes;
    size_t count = PART_ROOM(walk, part_walk_length(walk), EM_PROFILE_VALUE, value_sites);
    em_snapshot *snapshot = walk->snapshot;
    emi_span shape = walk->shape, labels = walk->labels;
    uint64_t least = 0;
    size_t used = 0, room = snapshot ? snapshot->sizes.values : SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        uint32_t key = part_unpack_key(&shape, &least);
        em_value_kind kind = (em_value_kind)emi_unpack_at_most(&shape, EM_VALUE_OBJECT);
        const char *name = emi_unpack_text(&labels);
        emi_site_values site;
        size_t named = emi_site_values_unpack(&walk->values, &site), first = used;
        used += emi_min(site.count, EM_MAX_VALUES);
        emi_span_require(&walk->values,
                         named == (kind == EM_VALUE_INTEGER ? 0 : site.count) && used <= room);
        if (!walk->values.at)
            return;
        if (snapshot) {
            snapshot->value_sites[i] = (em_value_counts){.key = key, .kind = kind};
            emi_site_values_show(&site, &snapshot->value_sites[i], snapshot->values + first);
        }
        if (walk->site_names)
            walk->site_names[i] = name;
        walk->summary->activity = emi_add_sat(walk->summary->activity, site.total);
    }
    sizes->value_sites = count;
    sizes->values = used;
    walk->shape = shape;
    walk->labels = labels;
}

/* Each number ends with its one byte that is under 0x80. */
static void part_skip_numbers(emi_span *in, size_t count)
{
    const uint64_t ones = 0x0101010101010101;
    emi_span rest = *in;
    for (uint64_t word; count >= sizeof word && emi_span_length(rest) >= sizeof word;
         rest.at += sizeof word) {
        memcpy(&word, rest.at, sizeof word);
        count -= (~word >> 7 & ones) * ones >> 56;
    }
    while (count && rest.at != rest.end)
        count -= *rest.at++ < 0x80;
    in->at = rest.at;
}

/* Passes over the lists of edges and loop sites, and sets their sizes. */
static void part_skip_lists(emi_span *shape, emi_snapshot_sizes *sizes)
{
    sizes->edges = emi_unpack_length(shape);
    part_skip_numbers(shape, sizes->edges * (sizes->blocks ? 3 : 1));
    sizes->sites = emi_unpack_length(shape);
    part_skip_numbers(shape, sizes->sites);
}

static void part_walk_estimated(part_walk *walk)
{
    bool estimated = emi_span_length(walk->counts) && emi_unpack_number(&walk->counts);
    if (walk->snapshot && estimated) {
        walk->snapshot->estimated = true;
        emi_snapshot_flag_edges(walk->snapshot);
    }
}

/* Returns whether what it read is valid. */
static bool part_walk_all(part_walk *walk, bool brief)
{
    part_unpack_head(&walk->shape, &walk->labels, walk->summary);
    part_walk_totals(walk);
    part_walk_blocks(walk);
    if (brief) {
        emi_snapshot_sizes *sizes = &walk->summary->sizes;
        part_skip_lists(&walk->shape, sizes);
        part_skip_numbers(&walk->counts, 4 * sizes->edges + sizes->sites);
        part_walk_estimated(walk);
        return walk->shape.at && walk->labels.at && walk->counts.at;
    }
    part_walk_lines(walk);
    part_walk_edges(walk);
    part_walk_sites(walk);
    part_walk_values(walk);
    part_walk_estimated(walk);
    return emi_span_done(walk->shape) && emi_span_done(walk->labels) &&
           emi_span_done(walk->counts) && emi_span_done(walk->values) &&
           (walk->summary->type != EM_PROFILE_VALUE || !walk->summary->sizes.sites);
}

void emi_part_measure(const emi_part *part, emi_part_summary *out)
{
    enum { SMALLEST_VALUE = 5 }; /* bytes */
    emi_snapshot_sizes *sizes = &out->sizes;
    emi_span shape = part->shape, labels = part->labels;
    part_unpack_head(&shape, &labels, out);
    out->activity = 0;
    if (part->brief) {
        sizes->file = sizes->edges = sizes->sites = sizes->value_sites = sizes->values = 0;
        return;
    }
    part_skip_lists(&shape, sizes);
    sizes->value_sites = emi_unpack_length(&shape);
    sizes->values =
        emi_min(sizes->value_sites * EM_MAX_VALUES, emi_span_length(part->values) / SMALLEST_VALUE);
}

bool emi_part_summarise(emi_part part, emi_part_summary *out)
{
    part_walk walk = {part.shape, part.labels, part.counts, part.values, out, NULL, NULL};
    return part_walk_all(&walk, false);
}

bool emi_part_decode(const emi_part *part, em_snapshot *snapshot, const char **site_names)
{
    emi_part_summary summary;
    part_walk walk = {part->shape, part->labels, part->counts, part->values,
                      &summary,    snapshot,     site_names};
    return part_walk_all(&walk, part->brief);
}

emi_part_summary emi_part_next(emi_span *parts)
{
    emi_part part = emi_part_unpack(parts);
    emi_part_summary summary;
    emi_part_measure(&part, &summary);
    return summary;
}

em_snapshot *emi_part_snapshot(emi_span parts, const em_snapshot *like)
{
    em_snapshot *snapshot = emi_snapshot_new(like->allocator, like->sizes);
    emi_part part = emi_part_unpack(&parts);
    if (snapshot)
        emi_part_decode(&part, snapshot, NULL);
    return snapshot;
}
