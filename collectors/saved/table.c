/* Records by key. The index is a private table with open addressing, at 12 to 24 bytes a record.
 * uthash would add a 56-byte handle to each, and records lie in the file's image, with no room.
 *
 * The first record of a name is filed under the hash of the name, so that a changed method finds
 * its namesake. Later ones are filed under the name and checksum, so that many methods of one name
 * do not collide. The top bit of a hash says which. */
#include "base/call.h"
#include "collectors/saved/saved.h"

#include "base/error.h"
#include "base/hash.h"

#define WITH_CHECKSUM 0x80000000U

em_status emi_saved_create(const em_allocator *allocator, em_saved **out)
{
    em_allocator ours;
    EMI_TRY(emi_allocator_init(&ours, allocator));
    em_saved *saved = *out = emi_new(&ours, em_saved, 1);
    if (!saved)
        return EM_ERR_MEMORY;
    saved->allocator = ours;
    saved->scratch.allocator = &saved->allocator;
    return EM_OK;
}

static void records_free(const em_allocator *allocator, emi_record_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        if (table->records[i].room)
            emi_free(allocator, table->records[i].bytes);
    emi_free(allocator, table->records);
    emi_free(allocator, table->slots);
    *table = (emi_record_table){0};
}

void emi_saved_clear(em_saved *saved)
{
    records_free(&saved->allocator, &saved->methods);
    records_free(&saved->allocator, &saved->accesses);
}

void emi_saved_take_methods(em_saved *saved, em_saved *from)
{
    records_free(&saved->allocator, &saved->methods);
    saved->methods = from->methods;
    saved->image = from->image;
    from->methods = (emi_record_table){0};
    from->image = NULL;
}

void em_saved_destroy(em_saved *saved)
{
    EMI_CALL;
    if (!saved)
        return;
    em_allocator allocator = saved->allocator;
    emi_saved_clear(saved);
    if (saved->sections.room)
        emi_free(&allocator, saved->sections.bytes);
    emi_free(&allocator, saved->image);
    emi_free(&allocator, saved->scratch.bytes);
    emi_free(&allocator, saved);
}

void emi_record_key_pack(emi_packer *out, emi_record_key key)
{
    emi_pack_text(out, key.group);
    emi_pack_text(out, key.name);
    emi_pack_number(out, key.checksum);
}

static em_status records_reindex(const em_allocator *allocator, emi_record_table *table,
                                 size_t slot_count)
{
    emi_record_slot *slots = emi_new(allocator, emi_record_slot, slot_count);
    if (!slots)
        return EM_ERR_MEMORY;
    for (size_t i = 0; i < table->slot_count; i++) {
        if (!table->slots[i].number)
            continue;
        size_t at = table->slots[i].hash & (slot_count - 1);
        while (slots[at].number)
            at = (at + 1) & (slot_count - 1);
        slots[at] = table->slots[i];
    }
    emi_free(allocator, table->slots);
    table->slots = slots;
    table->slot_count = slot_count;
    return EM_OK;
}

em_status emi_records_reserve(const em_allocator *allocator, emi_record_table *table, size_t count)
{
    if (count > EMI_SAVED_MAX_RECORDS)
        return emi_fail(EM_ERR_LIMIT, "a saved profile holds at most %d methods or subjects",
                        EMI_SAVED_MAX_RECORDS);
    if (!EMI_RESERVE(allocator, table->records, table->capacity, count))
        return EM_ERR_MEMORY;

    size_t slot_count = emi_max(table->slot_count, 16);
    while (slot_count < count + count / 2)
        slot_count *= 2;
    return slot_count == table->slot_count ? EM_OK : records_reindex(allocator, table, slot_count);
}

/* Leaves `place->slot` at the match, or at a free slot. */
static inline emi_record *records_probe(const emi_record_table *table, emi_record_key key,
                                        emi_record_place *place, uint32_t *checksum)
{
    size_t mask = table->slot_count - 1;
    for (place->slot = place->hash & mask;; place->slot = (place->slot + 1) & mask) {
        emi_record_slot slot = table->slots[place->slot];
        if (!slot.number)
            return NULL;
        if (slot.hash != place->hash)
            continue;
        emi_record *record = &table->records[slot.number - 1];
        emi_span bytes = emi_record_span(record);
        emi_record_key found = emi_record_key_unpack(&bytes);
        *checksum = found.checksum;
        if (strcmp(found.name, key.name) == 0 && strcmp(found.group, key.group) == 0 &&
            (found.checksum == key.checksum || !(slot.hash & WITH_CHECKSUM)))
            return record;
    }
}

static uint32_t records_hash(emi_record_key key)
{
    return (emi_hash_bytes(key.name, strlen(key.name)) +
            31 * emi_hash_bytes(key.group, strlen(key.group))) &
           ~WITH_CHECKSUM;
}

uint32_t emi_records_prefetch(const emi_record_table *table, emi_record_key key)
{
    uint32_t hash = records_hash(key);
    __builtin_prefetch(&table->slots[hash & (table->slot_count - 1)]);
    return hash;
}

emi_record_place emi_records_find_hashed(const emi_record_table *table, emi_record_key key,
                                         uint32_t hash)
{
    emi_record_place place = {.hash = hash};
    uint32_t checksum = 0;
    place.exact = place.namesake = records_probe(table, key, &place, &checksum);
    if (place.namesake && checksum != key.checksum) {
        place.hash = (uint32_t)emi_mix((uint64_t)place.hash << 32 | key.checksum) | WITH_CHECKSUM;
        place.exact = records_probe(table, key, &place, &checksum);
    }
    return place;
}

emi_record_place emi_records_find(const emi_record_table *table, emi_record_key key)
{
    return table->slot_count ? emi_records_find_hashed(table, key, records_hash(key))
                             : (emi_record_place){0};
}

void emi_records_insert(emi_record_table *table, emi_record_place place, emi_record record)
{
    table->records[table->count++] = record;
    table->slots[place.slot] = (emi_record_slot){place.hash, (uint32_t)table->count};
}

em_status emi_record_assign(const em_allocator *allocator, emi_record *record, emi_span bytes)
{
    size_t length = emi_span_length(bytes);
    if (length > EMI_SAVED_MAX_BYTES / 2)
        return emi_fail(EM_ERR_LIMIT, "one method's saved profile is over 2 GiB");
    if (length > record->room) {
        size_t room = record->bytes ? length + length / 8 : length; /* what grew will grow again */
        uint8_t *moved = emi_new(allocator, uint8_t, room);
        if (!moved)
            return EM_ERR_MEMORY;
        if (record->room)
            emi_free(allocator, record->bytes);
        *record = (emi_record){moved, 0, (uint32_t)room};
    }
    memcpy(record->bytes, bytes.at, length);
    record->length = (uint32_t)length;
    return EM_OK;
}

void emi_saved_set_runs(em_saved *saved, uint64_t runs, uint64_t duration_ns)
{
    saved->runs = runs;
    saved->duration_ns = duration_ns;
}

emi_span emi_saved_method(const em_saved *saved, size_t index)
{
    return emi_record_span(&saved->methods.records[index]);
}

emi_span emi_saved_sections(const em_saved *saved)
{
    return emi_record_span(&saved->sections);
}

uint64_t em_saved_runs(const em_saved *saved)
{
    return saved ? saved->runs : 0;
}

uint64_t em_saved_duration_ns(const em_saved *saved)
{
    return saved ? saved->duration_ns : 0;
}

size_t em_saved_method_count(const em_saved *saved)
{
    return saved ? saved->methods.count : 0;
}

size_t em_saved_access_count(const em_saved *saved)
{
    return saved ? saved->accesses.count : 0;
}

bool em_saved_find(const em_saved *saved, const char *module, const char *name, uint32_t checksum,
                   size_t *index)
{
    if (!saved || !module || !name || !index)
        return false;
    emi_record_place place =
        emi_records_find(&saved->methods, (emi_record_key){module, name, checksum});
    if (place.namesake)
        *index = (size_t)((place.exact ? place.exact : place.namesake) - saved->methods.records);
    return place.namesake;
}

em_access_count emi_access_record_unpack(emi_span *record)
{
    emi_record_key key = emi_record_key_unpack(record);
    em_access_count count = {.kind = key.group, .name = key.name};
    count.reads = emi_unpack_number(record);
    count.writes = emi_unpack_number(record);
    count.order = emi_unpack_number(record);
    emi_span_require(record, key.checksum == 0);
    return count;
}

bool em_saved_access_at(const em_saved *saved, size_t index, em_access_count *out)
{
    if (!out || index >= em_saved_access_count(saved))
        return false;
    emi_span record = emi_record_span(&saved->accesses.records[index]);
    *out = emi_access_record_unpack(&record);
    return true;
}
