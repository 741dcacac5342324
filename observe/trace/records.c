/* The types of record that hosts define. */
#include "base/alloc.h"
#include "base/error.h"
#include "observe/lines.h"
#include "observe/observer.h"
#include "observe/trace/ctf.h"

#include <utlist.h>

/* One block, with the names after the fields. */
typedef struct emi_record_type {
    em_record_type type;
    struct emi_record_type *next;
    em_field fields[];
} emi_record_type;

static void free_record_types(em_observer *observer)
{
    for (emi_record_type *type = observer->record_types, *next; type; type = next) {
        next = type->next;
        emi_free(&observer->allocator, type);
    }
}

static const emi_service record_service = {.free = free_record_types};

static em_status check_record_name(const char *name)
{
    enum { LONGEST = 100 };
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    if (!name || !*name || name[strspn(name, allowed)] || strlen(name) > LONGEST)
        return emi_fail(EM_ERR_ARGUMENT, "'%s' is not a name of 1 to %d letters, digits and _",
                        name ? name : "", LONGEST);
    return EM_OK;
}

static em_status check_record_field(const em_record_type *type, size_t index)
{
    const em_field *field = &type->fields[index];
    EMI_TRY(check_record_name(field->name));
    if ((unsigned)field->kind > EM_FIELD_METHOD ||
        field->offset + emi_ctf_field_bytes(field->kind) > type->record_bytes)
        return emi_fail(EM_ERR_ARGUMENT,
                        "field %s of %s has no valid kind, or is outside its %zu bytes",
                        field->name, type->name, type->record_bytes);
    for (size_t i = 0; i < index; i++) {
        const char *earlier = type->fields[i].name;
        if (strcmp(field->name, earlier) == 0)
            return emi_fail(EM_ERR_EXISTS, "%s has two fields named %s", type->name, field->name);
        if (*earlier == '_' && strcmp(field->name, earlier + 1) == 0)
            return emi_fail(EM_ERR_EXISTS,
                            "%s has the field %s before %s, and babeltrace2 takes them for one",
                            type->name, earlier, field->name);
    }
    return EM_OK;
}

static em_status check_record_type(const em_record_type *type)
{
    EMI_TRY(check_record_name(type->name));
    if (!type->fields || type->field_count == 0 || (unsigned)type->level > EM_LEVEL_VERBOSE)
        return emi_fail(EM_ERR_ARGUMENT, "%s needs a field and a valid level", type->name);
    size_t texts = 0;
    for (size_t i = 0; i < type->field_count; i++) {
        texts += type->fields[i].kind == EM_FIELD_TEXT;
        if (i == EM_MAX_RECORD_FIELDS || texts > EM_MAX_RECORD_TEXTS)
            return emi_fail(EM_ERR_LIMIT, "%s has over %d fields, or over %d of text", type->name,
                            EM_MAX_RECORD_FIELDS, EM_MAX_RECORD_TEXTS);
        EMI_TRY(check_record_field(type, i));
    }
    return EM_OK;
}

static emi_record_type *copy_record_type(em_observer *observer, const em_record_type *type)
{
    emi_line_keeper keeper = {0};
    emi_keep_text(&keeper, type->name);
    for (size_t i = 0; i < type->field_count; i++)
        emi_keep_text(&keeper, type->fields[i].name);
    emi_record_type *copy =
        emi_alloc(&observer->allocator, 1,
                  sizeof *copy + type->field_count * sizeof(em_field) + keeper.bytes);
    if (!copy)
        return NULL;
    keeper = (emi_line_keeper){.text = (char *)(copy->fields + type->field_count)};
    copy->type = *type;
    copy->type.name = emi_keep_text(&keeper, type->name);
    copy->type.fields = copy->fields;
    for (size_t i = 0; i < type->field_count; i++) {
        copy->fields[i] = type->fields[i];
        copy->fields[i].name = emi_keep_text(&keeper, type->fields[i].name);
    }
    return copy;
}

em_status em_record_define(em_observer *observer, const em_record_type *type,
                           const em_record_type **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!observer || !out)
        return emi_fail_null();
    em_record_type ours;
    EMI_TRY(emi_read_sized(&ours, sizeof ours, type, "em_record_type"));
    EMI_TRY(check_record_type(&ours));

    EMI_LOCKED(&observer->lock);
    ours.id = observer->record_types ? observer->record_types->type.id + 1 : 1;
    if (ours.id > EM_MAX_RECORD_TYPES)
        return emi_fail(EM_ERR_LIMIT, "there is room for %d types of record", EM_MAX_RECORD_TYPES);
    for (const emi_record_type *known = observer->record_types; known; known = known->next)
        if (strcmp(known->type.name, ours.name) == 0)
            return emi_fail(EM_ERR_EXISTS, "there is already a record named %s", ours.name);
    emi_record_type *copy = copy_record_type(observer, &ours);
    if (!copy)
        return emi_fail_memory();
    LL_PREPEND(observer->record_types, copy);
    observer->services[EMI_RECORDS] = &record_service;
    *out = &copy->type;
    return EM_OK;
}

bool em_records_wanted(em_observer *observer, const em_record_type *type)
{
    uint32_t left = observer && type ? emi_audience(observer, EM_EVENT_RECORDS) : 0;
    for (; left; left &= left - 1)
        if (emi_filter_passes(&observer->profilers[__builtin_ctz(left)].keywords, type->level,
                              type->keywords))
            return true;
    return false;
}
