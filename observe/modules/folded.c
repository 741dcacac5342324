/* The sample module: a line for each distinct stack, "outer;inner periods", which flame-graph tools
 * read. observer->reports protects its state.
 *
 * Naming native code is slow and takes the loader's lock, so a stack keeps such a frame as a mark
 * and an address until the file is written. */
#include "base/error.h"
#include "observe/agent.h"
#include "observe/modules/tally.h"

#include <em/method.h>

#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>

#define FOLDED_NATIVE_MARK '\1' /* never in an escaped name */

typedef struct folded_agent {
    emi_agent agent;
    bool tiers;
    emi_packer scratch;
    emi_tally *stacks; /* each frame ends in a semicolon */
} folded_agent;

/* Flame-graph tools would take the end of "line 12" for a count, so that space is escaped. */
static void pack_folded_name(emi_packer *out, const char *name)
{
    emi_pack_name(out, *name ? name : "?", ";");
    const char *space = strrchr(name, ' ');
    if (!out->failed && space && !space[1 + strspn(space + 1, "0123456789.")]) {
        out->length -= strlen(space);
        emi_pack_name(out, space, " ");
    }
}

static void pack_folded_frame(folded_agent *folded, const em_frame *frame)
{
    emi_packer *out = &folded->scratch;
    if (frame->method || frame->code)
        pack_folded_name(out, frame->method ? em_method_name(frame->method) : frame->code->name);
    else
        emi_pack_format(out, "%c%" PRIxPTR, FOLDED_NATIVE_MARK, (uintptr_t)frame->address);
    if (frame->method && folded->tiers)
        emi_pack_format(out, " [tier %u]", frame->tier);
    emi_pack_bytes(out, ";", 1);
}

/* Counts the text in `table`, and empties it. Gives false if there was no memory. */
static bool count_folded(emi_packer *text, emi_tally **table, uint64_t periods)
{
    emi_tally *entry =
        text->failed ? NULL : emi_tally_get(text->allocator, table, text->bytes, text->length);
    text->length = 0;
    text->failed = false;
    if (entry)
        entry->count += periods;
    return entry != NULL;
}

static void fold_sample(void *state, const em_event *event)
{
    EMI_CALL;
    folded_agent *folded = state;
    if (event->sample.frame_count == 0)
        return;
    emi_mutex_lock(&folded->agent.observer->reports);
    for (size_t i = event->sample.frame_count; i-- > 0;)
        pack_folded_frame(folded, &event->sample.frames[i]);
    bool counted = count_folded(&folded->scratch, &folded->stacks, event->sample.weight);
    emi_mutex_unlock(&folded->agent.observer->reports);
    if (!counted)
        emi_agent_report(&folded->agent, emi_fail_memory());
}

/* Gives false for an address in no loaded object, which a wrong frame pointer led to. */
static bool pack_native_name(emi_packer *out, emi_tally **names, uintptr_t address)
{
    emi_tally *known = emi_tally_get(out->allocator, names, &address, sizeof address);
    Dl_info found;
    if (known && known->count++ == 0 && dladdr((void *)address, &found)) {
        known->notes[0] = (uintptr_t)found.dli_sname;
        known->notes[1] = (uintptr_t)found.dli_fname;
    }
    if (!known || !known->notes[1])
        return false;
    if (known->notes[0]) {
        emi_pack_name(out, (const char *)known->notes[0], ";");
    } else {
        const char *path = (const char *)known->notes[1], *slash = strrchr(path, '/');
        emi_pack_bytes(out, "[", 1);
        emi_pack_name(out, slash ? slash + 1 : path, ";");
        emi_pack_bytes(out, "]", 1);
    }
    return true;
}

static void name_folded_stack(emi_packer *out, emi_tally **names, const char *frame)
{
    for (const char *end; (end = strchr(frame, ';')); frame = end + 1) {
        if (*frame != FOLDED_NATIVE_MARK)
            emi_pack_bytes(out, frame, (size_t)(end - frame));
        else if (!pack_native_name(out, names, strtoull(frame + 1, NULL, 16))) {
            if (end[1])
                continue;
            emi_pack_format(out, "[unknown]");
        }
        emi_pack_bytes(out, end[1] ? ";" : " ", 1);
    }
}

static int compare_folded(const emi_tally *a, const emi_tally *b)
{
    return strcmp(a->key, b->key);
}

static void pack_folded(emi_agent *agent, emi_packer *out)
{
    folded_agent *folded = (folded_agent *)agent;
    emi_tally *names = NULL, *lines = NULL;
    em_sampling_stats stats = {.size = sizeof stats};
    em_sampling_flush(agent->observer, &stats);
    emi_mutex_lock(&agent->observer->reports);
    emi_tally *stacks = folded->stacks;
    folded->stacks = NULL;
    emi_mutex_unlock(&agent->observer->reports);
    for (const emi_tally *stack = stacks; stack; stack = stack->hh.next) {
        name_folded_stack(out, &names, stack->key);
        if (!count_folded(out, &lines, stack->count))
            emi_agent_report(agent, emi_fail_memory());
    }
    emi_tally_free(out->allocator, &stacks);
    emi_tally_sort(&lines, compare_folded);
    for (const emi_tally *line = lines; line; line = line->hh.next)
        emi_pack_format(out, "%s%" PRIu64 "\n", line->key, line->count);
    if (stats.dropped)
        emi_pack_format(out, "[dropped] %" PRIu64 "\n", stats.dropped);
    emi_tally_free(out->allocator, &names);
    emi_tally_free(out->allocator, &lines);
}

static void restart_folded(emi_agent *agent)
{
    emi_tally_free(&agent->observer->allocator, &((folded_agent *)agent)->stacks);
}

static void release_folded(void *state)
{
    folded_agent *folded = state;
    emi_tally_free(folded->scratch.allocator, &folded->stacks);
    emi_free(folded->scratch.allocator, folded->scratch.bytes);
    emi_agent_free(folded);
}

em_status emi_sample_load(em_observer *observer, const char *args)
{
    enum { OUT, HZ, CLOCK, HEAT, TIERS, COUNT };
    /* A prime rate does not beat in time with the program's own. */
    emi_option options[COUNT] = {
        {"out", "em.folded"}, {"hz", "997"}, {"clock", "cpu"}, {"heat", "0"}, {"tiers", "no"}};
    uint64_t hz, heat;
    unsigned clock;
    bool tiers;
    EMI_TRY(emi_options_read(args, options, COUNT));
    EMI_TRY(emi_option_number(&options[HZ], EM_MAX_SAMPLE_HZ, &hz));
    EMI_TRY(emi_option_choose(&options[CLOCK], "cpu|wall", &clock));
    EMI_TRY(emi_option_number(&options[HEAT], UINT32_MAX, &heat));
    EMI_TRY(emi_option_flag(&options[TIERS], &tiers));
    em_sampling settings = {.size = sizeof settings,
                            .clock = clock ? EM_SAMPLE_WALL : EM_SAMPLE_CPU,
                            .hz = (uint32_t)hz,
                            .heat = (uint32_t)heat};

    emi_agent *agent;
    emi_agent_desc desc = {"sample",
                           sizeof(folded_agent),
                           release_folded,
                           .report = options[OUT].value,
                           .pack = pack_folded,
                           .restart = restart_folded};
    EMI_TRY(emi_agent_attach(observer, desc, &agent));
    folded_agent *folded = (folded_agent *)agent;
    folded->tiers = tiers;
    folded->scratch.allocator = &observer->allocator;
    em_profiler_subscribe(agent->profiler, EM_EVENT_SAMPLE, fold_sample);
    /* If another profiler owns the settings, its samples will do. */
    bool may_set = em_sampling_get(agent->profiler, NULL);
    return may_set ? emi_agent_settle(agent, em_sampling_set(agent->profiler, &settings)) : EM_OK;
}
