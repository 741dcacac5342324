/* A method as JSON. Blocks, edges and loops are parallel arrays, which are a fraction of the size
 * of one object each. */
#include "analysis.h"

static json_t *add_array(json_t *object, const char *key)
{
    json_t *array = json_array();
    json_put(object, key, array);
    return array;
}

json_t *site_json(const site *at)
{
    json_t *object = json_object();
    json_put(object, "key", json_count(at->key));
    json_put(object, "name", json_text(at->name));
    json_put(object, "kind", json_text(site_kind_text(at->kind)));
    json_put(object, "class", json_text(site_class_text(at->class)));
    json_put(object, "total", json_count(at->total));
    json_put(object, "unknown", json_count(at->unknown));
    json_put(object, "guards", json_count(at->guards));
    json_put(object, "gain", json_count(at->gain));
    json_t *values = add_array(object, "values");
    for (size_t i = 0; i < at->count; i++) {
        json_t *value = json_object();
        json_put(value, "value", json_text(value_text(at, i)));
        json_put(value, "count", json_count(at->top[i].count));
        json_put(value, "low", json_count(at->top[i].low));
        json_put(value, "high", json_count(at->top[i].high));
        json_push(values, value);
    }
    return object;
}

static json_t *history_json(const em_saved_method *method)
{
    json_t *history = allocated(json_array());
    for (size_t i = 0; i < method->history_count; i++) {
        const em_history *event = &method->history[i];
        json_t *object = json_object();
        json_put(object, "event", json_text(event_text(event)));
        json_put(object, "tier", json_count(event->tier));
        json_put(object, "site",
                 event->site != EM_SITE_NONE ? json_count(event->site) : json_null());
        json_put(object, "at_ns", json_count(event->time_ns));
        json_put(object, "waited_ns", json_count(event->waited_ns));
        json_put(object, "compile_ns", json_count(event->compile_ns));
        json_put(object, "entries", json_count(event->entries));
        json_put(object, "backedges", json_count(event->backedges));
        json_put(object, "reason", json_text(event->reason));
        json_push(history, object);
    }
    return history;
}

static json_t *blocks_json(const em_saved_method *method)
{
    size_t count;
    const em_block_count *blocks = em_snapshot_blocks(method->snapshot, &count);
    json_t *object = json_object();
    json_t *counts = add_array(object, "count"), *lines = add_array(object, "line");
    for (size_t i = 0; i < count; i++) {
        json_push(counts, json_count(blocks[i].count));
        json_push(lines, json_count(blocks[i].line));
    }
    return object;
}

static json_t *edges_json(const em_saved_method *method)
{
    size_t count, block_count;
    const em_edge_count *edges = edges_of(method, &count);
    em_snapshot_blocks(method->snapshot, &block_count);
    json_t *object = json_object();
    json_t *keys = add_array(object, "key"), *counts = add_array(object, "count");
    json_t *flags = add_array(object, "flags");
    json_t *sources = add_array(object, "from"), *targets = add_array(object, "to");
    for (size_t i = 0; i < count; i++) {
        json_push(keys, json_count(edges[i].key));
        json_push(counts, json_count(edges[i].count));
        json_push(flags, json_count(edges[i].flags));
        if (block_count) {
            json_push(sources, json_count(edges[i].from));
            json_push(targets, edges[i].to == EM_FLOW_EXIT ? json_null() : json_count(edges[i].to));
        }
    }
    return object;
}

static json_t *loops_json(const em_saved_method *method)
{
    size_t count;
    const em_site_count *loops = em_snapshot_sites(method->snapshot, &count);
    json_t *object = json_object();
    json_t *keys = add_array(object, "key"), *counts = add_array(object, "count");
    for (size_t i = 0; i < count; i++) {
        json_push(keys, json_count(loops[i].key));
        json_push(counts, json_count(loops[i].count));
    }
    return object;
}

json_t *method_json(const em_saved_method *method)
{
    digest totals = digest_of(method, 0);
    json_t *object = json_object();
    json_put(object, "name", json_text(method->name));
    json_put(object, "module", json_text(method->module));
    json_put(object, "file", json_text(totals.file));
    json_put(object, "size", json_count(method->size));
    json_put(object, "checksum", json_count(method->checksum));
    json_put(object, "tier", json_count(method->tier));
    json_put(object, "runs", json_count(method->runs));
    json_put(object, "hot_runs", json_count(method->hot_runs));
    json_put(object, "hot_at_ns", totals.hot ? json_count(method->hot_at_ns) : json_null());
    json_put(object, "entries", json_count(totals.entries));
    json_put(object, "backedges", json_count(totals.backedges));
    json_put(object, "work", json_count(totals.work));
    json_put(object, "approximate", json_boolean(em_snapshot_is_approximate(method->snapshot)));
    json_put(object, "state", json_text(state_text(method->state)));
    json_put(object, "verdict", json_text(verdict_of(method)));
    json_put(object, "history", history_json(method));
    json_put(object, "blocks", blocks_json(method));
    json_put(object, "edges", edges_json(method));
    json_put(object, "loops", loops_json(method));
    size_t count;
    const em_value_counts *all = em_snapshot_values(method->snapshot, &count);
    json_t *sites = add_array(object, "sites");
    for (size_t i = 0; i < count; i++) {
        site each = site_of(method, &all[i]);
        json_push(sites, site_json(&each));
    }
    return object;
}
