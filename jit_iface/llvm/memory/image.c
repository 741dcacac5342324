/* Images: shared objects that are written to a memfd, and then go on growing in memory.
 *
 *     head      ELF headers, needed libraries, hash table, thread-locals' values   the file
 *     code      symbols, holes, tier 0, frame index, tier 1                        anonymous
 *     data      variables with a value, and without                                anonymous
 *
 * The loader gives a thread its thread-locals as it opens an object, and their values may be
 * addresses. So the data is linked first, and the object asks for the place that it was linked at.
 *
 * The frame index is PT_GNU_EH_FRAME's sorted table, which unwinders search with no lock. Its
 * entries are offsets from itself, so tier 0's are negative and tier 1's positive. The first half
 * starts as zeros, which sort between the two, and tier 0 fills it from the front; tier 1 appends
 * to the second half. Each granule of code has one entry, which always points into the block that
 * the granule is part of. So a search for running code, which is in another block, goes the same
 * way whether or not it sees a change. */
#include "jit_iface/llvm/memory/image.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/file.h"
#include "base/runner.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096, MOST_BYTES = 1 << 30, FIXED_TAGS = 11 };
enum { HEAD, CODE, DATA, DYNAMIC, FRAMES, STACK, TLS, SEGMENTS };

/* What an address means to an unwinder, when no table of a unit says. */
typedef enum frame_kind { FRAME_UNKNOWN, FRAME_OF_STUB } frame_kind;

typedef struct emi_frame_index {
    uint8_t version, encodings[3];
    int32_t eh_frame;
    uint32_t count;
    struct frame_entry {
        int32_t start, fde;
    } entries[];
} emi_frame_index;

typedef struct emi_image_head {
    Elf64_Ehdr header;
    Elf64_Phdr segments[SEGMENTS];
    Elf64_Rela relocations[2]; /* which fill the next two */
    emi_tls_index tls_index;
    struct {
        void *function;
        intptr_t argument;
    } tls_descriptor;
    uint8_t cie[24];
    struct {
        uint32_t length, cie;
        int32_t start;
        uint32_t bytes, no_instructions[2];
    } fdes[2];          /* by frame_kind */
    uint64_t last_word; /* a zero ends the unwind table */
    Elf64_Dyn dynamic[];
} emi_image_head;

static size_t round_up(size_t value, size_t alignment)
{
    return alignment ? (value + alignment - 1) & -alignment : value;
}

/* ---- Reserving ---- */

/* Where each part starts. */
typedef struct layout {
    size_t hash, strings, tls, symbols, holes, arenas[EMI_TIERS], frames, data, end;
    size_t code_bytes, alignment;
    uint32_t capacity;
} layout;

static layout lay_out(const emi_image_plan *plan, size_t code_bytes)
{
    layout at = {.code_bytes = round_up(code_bytes, PAGE_BYTES)};
    at.capacity = (uint32_t)(at.code_bytes / EMI_GRANULE_BYTES);
    at.alignment = emi_max(PAGE_BYTES, emi_max(plan->data.alignment, plan->tls.alignment));
    size_t names = (size_t)plan->exports + 1, entries = EMI_TIERS * (size_t)at.capacity;
    at.hash = sizeof(emi_image_head) + (FIXED_TAGS + plan->needed_count) * sizeof(Elf64_Dyn);
    at.strings = at.tls = at.hash + (2 + 2 * names) * sizeof(uint32_t);
    for (uint32_t i = 0; i < plan->needed_count; i++)
        at.tls += strlen(plan->needed[i]) + 1;
    at.tls = round_up(at.tls, plan->tls.alignment);
    at.symbols = round_up(at.tls + plan->set_tls, PAGE_BYTES);
    at.holes = at.symbols + (names + entries) * sizeof(Elf64_Sym);
    at.arenas[EMI_BASELINE] = round_up(at.holes + EMI_ARENAS * (size_t)at.capacity, PAGE_BYTES);
    at.frames = at.arenas[EMI_BASELINE] + at.code_bytes;
    at.arenas[EMI_OPTIMIZED] = round_up(
        at.frames + sizeof(emi_frame_index) + entries * sizeof(struct frame_entry), PAGE_BYTES);
    at.data = round_up(at.arenas[EMI_OPTIMIZED] + at.code_bytes, at.alignment);
    at.end = at.data + (plan->shares_data ? at.code_bytes : plan->data.bytes) + 1;
    return at;
}

/* Each image is tried above the last, to keep out of one that is between two mappings. */
static uint8_t *map_low(const layout *at)
{
    static _Atomic(uint8_t *) above;
    size_t bytes = round_up(at->end, PAGE_BYTES), spare = at->alignment - PAGE_BYTES;
    uint8_t *mapped = mmap(above, bytes + spare, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    uint8_t *start = (uint8_t *)round_up((uintptr_t)mapped, at->alignment);
    munmap(mapped, (size_t)(start - mapped));
    munmap(start + bytes, spare - (size_t)(start - mapped));
    above = start + bytes;
    return start;
}

static size_t limit_of(__rlimit_resource_t resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

static em_status fail_to_map(size_t bytes)
{
    if (errno != ENOMEM)
        return emi_fail(EM_ERR_SYSTEM, "cannot map code and static data: %s", strerror(errno));
    bool space = limit_of(RLIMIT_AS) != RLIM_INFINITY;
    if (bytes < MOST_BYTES && (space || limit_of(RLIMIT_DATA) != RLIM_INFINITY))
        return emi_fail(EM_ERR_MEMORY,
                        "out of memory: ulimit -%c leaves no room for %zu bytes of code and data",
                        space ? 'v' : 'd', bytes);
    return emi_fail(EM_ERR_LIMIT,
                    "no room for %zu more bytes: code and static data are limited to 1 GiB", bytes);
}

static Elf64_Phdr segment(uint32_t type, uint32_t flags, const void *start, size_t bytes)
{
    return (Elf64_Phdr){.p_type = type,
                        .p_flags = flags,
                        .p_vaddr = (uintptr_t)start,
                        .p_memsz = bytes,
                        .p_align = type == PT_LOAD ? PAGE_BYTES : sizeof(uint32_t)};
}

static Elf64_Phdr in_file(const emi_image *image, Elf64_Phdr segment, size_t bytes)
{
    segment.p_offset = segment.p_vaddr - (uintptr_t)image->start;
    segment.p_filesz = bytes;
    return segment;
}

static void write_headers(const emi_image *image, const emi_image_plan *plan, const layout *at)
{
    emi_image_head *head = image->head;
    head->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_phoff = offsetof(emi_image_head, segments),
        .e_ehsize = sizeof head->header,
        .e_phentsize = sizeof *head->segments,
        .e_phnum = plan->tls.bytes ? SEGMENTS : TLS};
    size_t dynamic_bytes = at->hash - sizeof *head;
    Elf64_Phdr *segments = head->segments;
    segments[HEAD] = in_file(image, segment(PT_LOAD, PF_R | PF_W, head, at->symbols), at->symbols);
    /* Without PF_W, so that no collector scans it. */
    segments[CODE] = segment(PT_LOAD, PF_R | PF_X, image->symbols, at->data - at->symbols);
    segments[DATA] = segment(PT_LOAD, PF_R | PF_W, image->data, at->end - at->data);
    segments[DYNAMIC] = in_file(
        image, segment(PT_DYNAMIC, PF_R | PF_W, head->dynamic, dynamic_bytes), dynamic_bytes);
    segments[FRAMES] =
        segment(PT_GNU_EH_FRAME, PF_R, image->frames, at->arenas[EMI_OPTIMIZED] - at->frames);
    segments[STACK] = segment(PT_GNU_STACK, PF_R | PF_W, NULL, 0);
    segments[TLS] =
        in_file(image, segment(PT_TLS, PF_R, image->tls, plan->tls.bytes), plan->set_tls);
    segments[TLS].p_align = plan->tls.alignment;
}

/* The string table is the whole image, so a name may be anywhere in it. DT_SYMBOLIC has the code's
 * own dlsym() look here first, as a program's does. A TLS descriptor lets the loader choose a fixed
 * offset for the thread-locals, if it can spare the room. */
static void write_dynamic(const emi_image *image, const emi_image_plan *plan, const layout *at)
{
    emi_image_head *head = image->head;
    head->relocations[0] = (Elf64_Rela){(uintptr_t)&head->tls_index, R_X86_64_DTPMOD64, 0};
    head->relocations[1] = (Elf64_Rela){(uintptr_t)&head->tls_descriptor, R_X86_64_TLSDESC, 0};
    const Elf64_Dyn fixed[FIXED_TAGS] = {
        {DT_STRTAB, {(uintptr_t)image->start}},
        {DT_STRSZ, {at->data}},
        {DT_SYMTAB, {(uintptr_t)image->symbols}},
        {DT_SYMENT, {sizeof(Elf64_Sym)}},
        {DT_HASH, {(uintptr_t)image->hash}},
        {DT_RELA, {(uintptr_t)head->relocations}},
        {DT_RELASZ, {plan->tls.bytes ? sizeof head->relocations : 0}},
        {DT_RELAENT, {sizeof(Elf64_Rela)}},
        {DT_SYMBOLIC, {0}},
        {DT_FLAGS, {DF_SYMBOLIC}},
        {DT_NULL, {0}}};
    size_t name = at->strings;
    for (uint32_t i = 0; i < plan->needed_count; i++) {
        size_t bytes = strlen(plan->needed[i]) + 1;
        head->dynamic[i] = (Elf64_Dyn){DT_NEEDED, {name}};
        memcpy(image->start + name, plan->needed[i], bytes);
        name += bytes;
    }
    memcpy(head->dynamic + plan->needed_count, fixed, sizeof fixed);
    image->hash[0] = plan->exports + 1; /* buckets */
    image->hash[1] = 1;                 /* symbols */
}

static int32_t distance(const void *from, const void *to)
{
    return (int32_t)((intptr_t)to - (intptr_t)from);
}

static void write_frames(const emi_image *image)
{
    enum { UDATA4 = 0x03, PCREL_SDATA4 = 0x1b, DATAREL_SDATA4 = 0x3b };
    static const char cie[] = "\x14\0\0\0\0\0\0\0" /* its length and id */
                              "\1zR\0\1\x78\x10"   /* version 1, usual factors, rip is column 16 */
                              "\1\x1b"             /* addresses are PCREL_SDATA4 */
                              "\x0c\7\x08\x90\1";  /* the frame is the return address alone */
    emi_image_head *head = image->head;
    memcpy(head->cie, cie, sizeof cie);
    for (size_t kind = 0; kind < 2; kind++) {
        head->fdes[kind].length = sizeof *head->fdes - sizeof(uint32_t);
        head->fdes[kind].cie = (uint32_t)distance(head->cie, &head->fdes[kind].cie);
        head->fdes[kind].start = distance(&head->fdes[kind].start, image->symbols);
    }
    head->fdes[FRAME_OF_STUB].bytes = (uint32_t)distance(image->symbols, image->data);
    *image->frames = (emi_frame_index){1,
                                       {PCREL_SDATA4, UDATA4, DATAREL_SDATA4},
                                       distance(&image->frames->eh_frame, head->cie),
                                       image->capacity};
}

/* A debugger opens an object by its path, so that cannot be /proc/self. Nor should it outlast the
 * descriptor, which the folder of the thread that loads a module does not. */
static em_status find_folder(emi_image *image)
{
    char thread[32] = "";
    if (readlink("/proc/thread-self", thread, sizeof thread - 1) < 0)
        return emi_fail(EM_ERR_SYSTEM, "cannot load code without /proc: %s", strerror(errno));
    snprintf(image->folder, sizeof image->folder, "/proc/%s/fd", thread);
    return EM_OK;
}

em_status emi_image_reserve(emi_image *image, const emi_image_plan *plan)
{
    enum { SHARE_OF_LIMIT = 64 };
    EMI_TRY(find_folder(image));
    size_t least = plan->least_code_bytes, code_bytes = plan->code_bytes;
    while (code_bytes > limit_of(RLIMIT_AS) / SHARE_OF_LIMIT ||
           code_bytes > limit_of(RLIMIT_DATA) / SHARE_OF_LIMIT)
        code_bytes /= 2;
    layout at;
    uint8_t *start = NULL;
    for (; !start; code_bytes /= 2) {
        at = lay_out(plan, emi_max(code_bytes, least));
        start = map_low(&at);
        if (!start && code_bytes <= least)
            return fail_to_map(at.end);
    }
    image->start = start;
    image->head = (emi_image_head *)start;
    image->hash = (uint32_t *)(start + at.hash);
    image->tls = start + at.tls;
    image->tls_index = &image->head->tls_index;
    image->symbols = (Elf64_Sym *)(start + at.symbols);
    image->frames = (emi_frame_index *)(start + at.frames);
    image->data = start + at.data;
    image->data_set_end = image->data + plan->set_data;
    image->end = start + at.end;
    image->capacity = at.capacity;
    image->names_left = EMI_TIERS * at.capacity;
    for (size_t i = 0; i < (plan->shares_data ? EMI_ARENAS : EMI_TIERS); i++) {
        uint8_t *first = i < EMI_TIERS ? start + at.arenas[i] : image->data;
        image->arenas[i] = (emi_arena){.start = first,
                                       .next = first,
                                       .end = first + at.code_bytes,
                                       .holes = start + at.holes + i * at.capacity};
    }
    write_headers(image, plan, &at);
    write_dynamic(image, plan, &at);
    write_frames(image);
    return EM_OK;
}

/* ---- Opening ---- */

/* The loader takes a path that it has seen before for the same object, so that is lengthened. */
static em_status load_file(emi_image *image, int file, bool global)
{
    char path[PATH_MAX];
    size_t length = (size_t)snprintf(path, sizeof path, "%s", image->folder);
    for (; length < sizeof path - 32; length += 2) {
        snprintf(path + length, sizeof path - length, "/%d", file);
        void *other = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
        if (!other)
            break;
        dlclose(other);
        memcpy(path + length, "/.", sizeof "/.");
    }
    munmap(image->start, (size_t)(image->end - image->start));
    uint8_t *start = image->start;
    image->start = NULL; /* there is nothing to unmap, should this fail */
    image->handle = dlopen(path, RTLD_NOW | (global ? RTLD_GLOBAL : RTLD_LOCAL));
    struct link_map *map;
    if (!image->handle || dlinfo(image->handle, RTLD_DI_LINKMAP, (void *)&map) != 0)
        return emi_fail(EM_ERR_SYSTEM, "the dynamic loader refused the code: %s", dlerror());
    if (map->l_addr != 0)
        return emi_fail(EM_ERR_SYSTEM, "another thread mapped memory where the code was to be");
    image->start = start;
    image->path = map->l_name;
    if (mprotect(image->symbols, (size_t)(image->data - (uint8_t *)image->symbols),
                 PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        return fail_to_map((size_t)(image->end - start));
    /* The descriptor's argument is an offset below the thread pointer, or else an address. */
    intptr_t argument = image->head->tls_descriptor.argument;
    image->tls_from_thread = argument < 0 ? argument : 0;
    return EM_OK;
}

static em_status load_head(emi_image *image, bool global)
{
    EMI_HIGH_DESCRIPTORS;
    int file = memfd_create("libem-llvm", MFD_CLOEXEC);
    int error =
        file < 0 ? errno : emi_write(file, image->head, image->head->segments[HEAD].p_filesz);
    em_status status =
        error ? emi_fail(EM_ERR_SYSTEM, "cannot make a file for the dynamic loader: %s",
                         strerror(error))
              : load_file(image, file, global);
    if (file >= 0)
        close(file);
    return status;
}

/* The loader maps the image afresh, so what has been written outside the head is carried over. */
em_status emi_image_open(emi_image *image, bool global, const em_allocator *allocator)
{
    enum { PIECES = 3 };
    const emi_arena *arena = &image->arenas[EMI_BASELINE];
    void *const starts[PIECES] = {arena->start, image->frames, image->data};
    const size_t sizes[PIECES] = {(size_t)(arena->next - arena->start),
                                  sizeof *image->frames + (size_t)(arena->next - arena->start) /
                                                              EMI_GRANULE_BYTES *
                                                              sizeof(struct frame_entry),
                                  (size_t)(image->data_set_end - image->data)};
    uint8_t *copy = emi_new(allocator, uint8_t, sizes[0] + sizes[1] + sizes[2]);
    if (!copy)
        return EM_ERR_MEMORY;
    for (size_t i = 0, at = 0; i < PIECES; at += sizes[i++])
        memcpy(copy + at, starts[i], sizes[i]);
    em_status status = load_head(image, global);
    for (size_t i = 0, at = 0; i < PIECES && status == EM_OK; at += sizes[i++])
        memcpy(starts[i], copy + at, sizes[i]);
    emi_free(allocator, copy);
    return status;
}

void emi_image_close(emi_image *image)
{
    if (image->handle)
        dlclose(image->handle);
    else if (image->start)
        munmap(image->start, (size_t)(image->end - image->start));
}

/* ---- Growing ---- */

bool emi_image_has_room(const emi_image *image, unsigned arena, size_t bytes)
{
    return bytes <= (size_t)(image->arenas[arena].end - image->arenas[arena].next);
}

static size_t granule_of(const emi_arena *arena, const uint8_t *address)
{
    return (size_t)(address - arena->start) / EMI_GRANULE_BYTES;
}

/* Sets the entries of a block from number `first` on. */
static void set_entries(emi_image *image, emi_tier tier, const uint8_t *block, size_t first,
                        size_t end, const void *start, const void *fde)
{
    emi_frame_index *index = image->frames;
    struct frame_entry *entries =
        &index->entries[(size_t)tier * image->capacity + granule_of(&image->arenas[tier], block)];
    for (size_t i = first; i < end; i++) {
        entries[i].fde = distance(index, fde);
        __atomic_store_n(&entries[i].start, distance(index, start), __ATOMIC_RELEASE);
    }
}

/* The lowest that is long enough, or NULL. */
static uint8_t *take_hole(emi_arena *arena, size_t granules)
{
    if (arena->hole_count < granules)
        return NULL;
    uint8_t *at = arena->holes, *end = at + granule_of(arena, arena->next);
    while ((at = memchr(at, 1, (size_t)(end - at))) && granules <= (size_t)(end - at)) {
        uint8_t *used = memchr(at, 0, granules);
        if (!used) {
            memset(at, 0, granules);
            arena->hole_count -= granules;
            return arena->start + (at - arena->holes) * EMI_GRANULE_BYTES;
        }
        at = used;
    }
    return NULL;
}

uint8_t *emi_image_take(emi_image *image, unsigned arena, size_t granules)
{
    emi_arena *from = &image->arenas[arena];
    uint8_t *block = take_hole(from, granules);
    if (!block) {
        if (!emi_image_has_room(image, arena, granules * EMI_GRANULE_BYTES))
            return NULL;
        block = from->next;
        from->next += granules * EMI_GRANULE_BYTES;
    }
    if (arena != EMI_DATA_ARENA)
        set_entries(image, arena, block, 0, granules, block, &image->head->fdes[FRAME_OF_STUB]);
    if (arena == EMI_OPTIMIZED)
        __atomic_store_n(&image->frames->count,
                         image->capacity + (uint32_t)granule_of(from, from->next),
                         __ATOMIC_RELEASE);
    return block;
}

/* Whole pages go back to the system, which gives them again as zeros. */
static void clear(uint8_t *start, uint8_t *end)
{
    uint8_t *low = (uint8_t *)round_up((uintptr_t)start, PAGE_BYTES);
    uint8_t *high = end - (uintptr_t)end % PAGE_BYTES;
    if (low < high && madvise(low, (size_t)(high - low), MADV_DONTNEED) == 0) {
        memset(high, 0, (size_t)(end - high));
        end = low;
    }
    memset(start, 0, (size_t)(end - start));
}

void emi_image_give_back(emi_image *image, unsigned arena, uint8_t *block, size_t granules)
{
    emi_arena *to = &image->arenas[arena];
    size_t bytes = granules * EMI_GRANULE_BYTES;
    for (uint32_t i = image->hash[0]; i < image->hash[1]; i++) /* those after the exports */
        if (image->symbols[i].st_value - (uintptr_t)block < bytes)
            __atomic_store_n(&image->symbols[i].st_name, UINT32_MAX, __ATOMIC_RELAXED);
    for (size_t i = 0; arena != EMI_DATA_ARENA && i < granules; i++) /* it may be taken in parts */
        set_entries(image, arena, block, i, i + 1, block + i * EMI_GRANULE_BYTES,
                    &image->head->fdes[FRAME_UNKNOWN]);
    clear(block, block + bytes);
    memset(to->holes + granule_of(to, block), 1, granules);
    to->hole_count += granules;
}

void emi_image_set_frames(emi_image *image, emi_tier tier, uint8_t *block, size_t granules,
                          size_t stub_bytes, const uint8_t *const *fdes, size_t count)
{
    set_entries(image, tier, block, 1, count ? 2 : granules, block + stub_bytes,
                &image->head->fdes[FRAME_UNKNOWN]);
    for (size_t i = 0; i < count; i++)
        set_entries(image, tier, block, 2 + i, i + 1 < count ? 3 + i : granules,
                    emi_fde_code(fdes[i]), fdes[i]);
}

/* dladdr() reads every symbol up to the count in the hash table, whether or not it is hashed. It
 * passes over one whose name is outside the image. */
static uint32_t add_symbol(emi_image *image, const char *name, unsigned type, uintptr_t value,
                           size_t bytes)
{
    uint32_t number = image->hash[1];
    image->symbols[number] = (Elf64_Sym){.st_name = (uint32_t)distance(image->start, name),
                                         .st_info = (uint8_t)ELF64_ST_INFO(STB_GLOBAL, type),
                                         .st_shndx = 1, /* any that is not special */
                                         .st_value = value,
                                         .st_size = bytes};
    __atomic_store_n(&image->hash[1], number + 1, __ATOMIC_RELEASE);
    return number;
}

void emi_image_name(emi_image *image, const char *name, const void *code, size_t bytes)
{
    if (image->names_left) {
        image->names_left--;
        add_symbol(image, name, STT_FUNC, (uintptr_t)code, bytes);
    }
}

void emi_image_export(emi_image *image, const char *name, unsigned type, uintptr_t value,
                      size_t bytes)
{
    uint32_t *buckets = image->hash + 2, *chains = buckets + image->hash[0];
    uint32_t *bucket = &buckets[emi_elf_hash(name) % image->hash[0]];
    uint32_t number = add_symbol(image, name, type, value, bytes);
    chains[number] = *bucket;
    __atomic_store_n(bucket, number, __ATOMIC_RELEASE);
}
