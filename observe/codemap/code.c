/* The code map's public face. */
#include "base/alloc.h"
#include "base/error.h"
#include "base/method.h"
#include "observe/codemap/ranges.h"
#include "observe/lines.h"
#include "observe/observer.h"
#include "observe/readers.h"

#include <em/method.h>

#include <utlist.h>

static em_status check_code(const em_code *code)
{
    if (!code->start || code->bytes == 0 || code->bytes > UINTPTR_MAX - (uintptr_t)code->start)
        return emi_fail(EM_ERR_ARGUMENT, "%zu bytes at %p are not a range of code", code->bytes,
                        code->start);
    if (!code->name && !code->method)
        return emi_fail(EM_ERR_ARGUMENT, "code needs a name or a method");
    if ((unsigned)code->kind > EM_CODE_INTERPRETER || (unsigned)code->frame > EM_FRAME_POINTER)
        return emi_fail(EM_ERR_ARGUMENT, "em_code.kind or em_code.frame is out of range");
    if ((code->line_count && !code->lines) || (code->eh_frame_bytes && !code->eh_frame))
        return emi_fail(EM_ERR_ARGUMENT, "em_code gives a length for a table that is NULL");
    for (size_t i = 0; i < code->line_count; i++) {
        uint32_t offset = code->lines[i].offset;
        if (offset >= code->bytes || (i > 0 && offset < code->lines[i - 1].offset))
            return emi_fail(EM_ERR_ARGUMENT,
                            "em_code.lines[%zu] has offset %u: out of order, or past the code", i,
                            offset);
    }
    return EM_OK;
}

static emi_range *copy_code(em_observer *observer, const em_code *code)
{
    emi_line_keeper keeper = {0};
    if (code->name)
        emi_keep_text(&keeper, code->name);
    for (size_t i = 0; i < code->line_count; i++)
        emi_keep_line(&keeper, code->lines[i]);
    emi_range *range = emi_alloc(&observer->allocator, 1,
                                 sizeof *range + code->line_count * sizeof(em_line) + keeper.bytes);
    if (!range)
        return NULL;
    em_line *lines = (em_line *)(range + 1);
    keeper = (emi_line_keeper){.text = (char *)(lines + code->line_count)};
    range->code = *code;
    range->code.size = sizeof *code;
    range->code.name =
        code->name ? emi_keep_text(&keeper, code->name) : em_method_name(code->method);
    range->code.lines = code->line_count ? lines : NULL;
    for (size_t i = 0; i < code->line_count; i++)
        lines[i] = emi_keep_line(&keeper, code->lines[i]);
    return range;
}

/* Raises the event without the lock. The audience is read under the lock, so a new subscriber hears
 * of a range either from here or from its enumeration, and the reader section keeps the range in
 * being even if it has left the map. An unload comes after every load that is being told. */
static void announce_code_locked(em_observer *observer, em_event_kind kind, emi_range *range)
{
    uint32_t audience = emi_audience(observer, kind);
    if (!audience) {
        emi_visits_wait_locked(observer, range);
        return;
    }
    EMI_READING(reading);
    if (!reading.reader) {
        emi_visits_wait_locked(observer, range);
        return;
    }
    EMI_VISIT(observer, .method = range->code.method);
    if (kind == EM_EVENT_CODE_UNLOAD) {
        emi_mutex_lock(&observer->lock);
        emi_visits_wait_locked(observer, range);
        emi_mutex_unlock(&observer->lock);
    }
    emi_observer_raise_to(observer, audience, &(em_event){.kind = kind, .code = {&range->code}});
}

static void remove_code_locked(em_observer *observer, emi_range *range)
{
    if (range->code.method)
        DL_DELETE(range->code.method->code, range);
    emi_ranges_remove(&observer->ranges, range);
    announce_code_locked(observer, EM_EVENT_CODE_UNLOAD, range);
}

static void forget_code(em_observer *observer, em_method *method)
{
    EMI_LOCKED(&observer->lock);
    while (method->code)
        remove_code_locked(observer, method->code);
}

static void free_code_map(em_observer *observer)
{
    emi_ranges_free(&observer->ranges);
}

static const emi_service code_service = {.forget = forget_code, .free = free_code_map};

em_status em_code_register(em_observer *observer, const em_code *code)
{
    EMI_CALL;
    if (!observer)
        return emi_fail_null();
    em_code ours;
    EMI_TRY(emi_read_sized(&ours, sizeof ours, code, "em_code"));
    EMI_TRY(check_code(&ours));
    emi_range *range = copy_code(observer, &ours);
    if (!range)
        return emi_fail_memory();
    emi_readers_init();

    EMI_LOCKED(&observer->lock);
    if (!observer->services[EMI_CODE_MAP])
        observer->services[EMI_CODE_MAP] = &code_service;
    range->code.id = emi_observer_next_id();
    em_status status = emi_ranges_insert(&observer->ranges, range);
    if (status != EM_OK) {
        emi_free(&observer->allocator, range);
        return status;
    }
    if (ours.method)
        DL_PREPEND(ours.method->code, range);
    announce_code_locked(observer, EM_EVENT_CODE_LOAD, range);
    return EM_OK;
}

em_status em_code_unregister(em_observer *observer, const void *start)
{
    EMI_CALL;
    if (!observer)
        return emi_fail_null();
    emi_serve(observer, EMI_SAMPLER, flush);
    EMI_LOCKED(&observer->lock);
    emi_range *range = emi_ranges_find(&observer->ranges, (uintptr_t)start);
    if (!range || range->code.start != start)
        return emi_fail(EM_ERR_NOT_FOUND, "no registered code begins at %p", start);
    remove_code_locked(observer, range);
    return EM_OK;
}

bool em_code_find(em_observer *observer, const void *address, em_code *out)
{
    if (!observer || !out || !observer->ranges.root)
        return false;
    EMI_READING(reading);
    const emi_range *range =
        reading.reader ? emi_ranges_find(&observer->ranges, (uintptr_t)address) : NULL;
    return range && emi_write_sized(out, &range->code, sizeof *out, "em_code") == EM_OK;
}
