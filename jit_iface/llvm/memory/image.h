/* An image is a shared object that holds code and data, so that the dynamic loader
 * knows them. So then do those who ask it: unwinders, garbage collectors, dladdr() and dlsym().
 *
 * It is reserved, filled with what threads need from the start, and opened. Code and names are
 * added for as long as it has room, and after that another is opened. Calls on one image are
 * made under its engine's lock; the loader and the unwinder read it with none. */
#ifndef EMI_LLVM_MEMORY_IMAGE_H
#define EMI_LLVM_MEMORY_IMAGE_H

#include "jit_iface/llvm/state/module.h"

#include <link.h>

/* Arenas are given out in granules. One of code has a frame and a name for each. */
enum { EMI_GRANULE_BYTES = 128 };

/* The arenas are those of the tiers, and this. */
enum { EMI_DATA_ARENA = EMI_TIERS, EMI_ARENAS };

typedef struct emi_extent {
    size_t bytes, alignment;
} emi_extent;

typedef struct emi_image_plan {
    size_t code_bytes;         /* for each tier, if there is that much address space */
    size_t least_code_bytes;   /* and if there is not */
    emi_extent data, tls;      /* each starts with the bytes that have an initial value, */
    size_t set_data, set_tls;  /* which are so many */
    bool shares_data;          /* `data` is an arena for many modules */
    uint32_t exports;          /* the most names that dlsym() will find */
    const char *const *needed; /* the libraries that it is linked with */
    uint32_t needed_count;
} emi_image_plan;

typedef struct emi_arena {
    uint8_t *start, *next, *end;
    uint8_t *holes; /* by granule: 1 if it is below `next` and free */
    size_t hole_count;
} emi_arena;

typedef struct emi_image {
    struct emi_image *previous; /* which filled up before this one */
    uint8_t *start, *data, *data_set_end, *end;
    uint8_t *tls;             /* the initial values of its thread-locals */
    emi_tls_index *tls_index; /* of the first of them, once it is open */
    intptr_t tls_from_thread; /* their fixed offset from the thread pointer, or 0 */
    emi_arena arenas[EMI_ARENAS];
    uint32_t names_left;
    uint32_t capacity; /* of each tier, in granules */
    void *handle;      /* once it is open, as is `path` */
    const char *path;

    /* The rest is image.c's own. */
    struct emi_image_head *head;
    Elf64_Sym *symbols;
    uint32_t *hash;
    struct emi_frame_index *frames;
    char folder[48]; /* where the loader finds our descriptors */
} emi_image;

/* Gives zeroed, writable memory in the low 2 GiB, where every address fits an instruction. */
em_status emi_image_reserve(emi_image *image, const emi_image_plan *plan);

/* Hands it to the loader, whose lock this takes. With `global`, libraries see its exports. */
em_status emi_image_open(emi_image *image, bool global, const em_allocator *allocator);
void emi_image_close(emi_image *image);

/* Whether `bytes` are left that have never been used. */
bool emi_image_has_room(const emi_image *image, unsigned arena, size_t bytes);

/* Gives a block of zeroed granules, or NULL. Code there unwinds as a stub does. */
uint8_t *emi_image_take(emi_image *image, unsigned arena, size_t granules);
void emi_image_give_back(emi_image *image, unsigned arena, uint8_t *block, size_t granules);

/* Says how to unwind a block of code that does not run yet: after `stub_bytes` as no table says,
 * and from the start of each of `fdes` as that says. They are sorted, and 2 fewer than `granules`
 * at most. */
void emi_image_set_frames(emi_image *image, emi_tier tier, uint8_t *block, size_t granules,
                          size_t stub_bytes, const uint8_t *const *fdes, size_t count);

static inline const uint8_t *emi_fde_code(const uint8_t *fde)
{
    const uint8_t *field = fde + 2 * sizeof(uint32_t);
    int32_t distance;
    __builtin_memcpy(&distance, field, sizeof distance);
    return field + distance;
}

/* Names code for dladdr(), until its block is given back. `name` lies in that block. */
void emi_image_name(emi_image *image, const char *name, const void *code, size_t bytes);

/* The same for dlsym() too, with an STT_ type. Exports come before any other name. */
void emi_image_export(emi_image *image, const char *name, unsigned type, uintptr_t value,
                      size_t bytes);

#endif
