/* An image is a shared object that holds an engine's code and data, so that the dynamic loader
 * knows them. So then do those who ask it: unwinders, garbage collectors, dladdr() and dlsym().
 *
 * It is reserved, filled with what threads need from the start, and opened. Code and names are
 * added for as long as it has room, and after that an engine opens another. Calls on one image are
 * made under its engine's lock; the loader and the unwinder read it with none. */
#ifndef EMI_LLVM_MEMORY_IMAGE_H
#define EMI_LLVM_MEMORY_IMAGE_H

#include "jit_iface/llvm/state/module.h"

#include <link.h>

/* An arena has a frame and a name for each so many bytes. */
enum { EMI_CODE_PER_ENTRY = 128 };

typedef struct emi_extent {
    size_t bytes, alignment;
} emi_extent;

typedef struct emi_image_plan {
    size_t code_bytes;         /* for each tier, if there is that much address space */
    size_t least_code_bytes;   /* and if there is not */
    emi_extent data, tls;      /* each starts with the bytes that have an initial value, */
    size_t set_data, set_tls;  /* which are so many */
    uint32_t exports;          /* the most names that dlsym() will find */
    const char *const *needed; /* the libraries that it is linked with */
    uint32_t needed_count;
} emi_image_plan;

/* What an address means to an unwinder, when no table of a unit says. */
typedef enum emi_frame_kind { EMI_FRAME_UNKNOWN, EMI_FRAME_OF_STUB } emi_frame_kind;

typedef struct emi_arena {
    uint8_t *start, *next, *end;
    uint32_t frame_count, name_count;
} emi_arena;

typedef struct emi_image {
    struct emi_image *previous; /* the engine's, which filled up before this one */
    uint8_t *start, *data, *data_set_end, *end;
    uint8_t *tls;             /* the initial values of its thread-locals */
    emi_tls_index *tls_index; /* of the first of them, once it is open */
    intptr_t tls_from_thread; /* their fixed offset from the thread pointer, or 0 */
    emi_arena arenas[EMI_TIERS];
    uint32_t capacity; /* of each arena, in frames and in names */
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

/* Whether `bytes` of code fit, with up to `entries` frames and as many names. */
bool emi_image_has_room(const emi_image *image, emi_tier tier, size_t bytes, size_t entries);
uint8_t *emi_image_take(emi_image *image, emi_tier tier, size_t bytes, size_t alignment);

/* These say how to unwind from `start` on, up to the next address that is described. Addresses must
 * come in ascending order within a tier. */
void emi_image_add_frame(emi_image *image, emi_tier tier, const void *start, const void *fde);
void emi_image_mark_frame(emi_image *image, emi_tier tier, const void *start, emi_frame_kind kind);

/* Names code for dladdr(). The text is copied into the tier's arena. */
void emi_image_name(emi_image *image, emi_tier tier, const char *name, const void *code,
                    size_t bytes);

/* The same for dlsym() too, with an STT_ type. Exports come before any other name, and use
 * tier 0's arena. */
void emi_image_export(emi_image *image, const char *name, unsigned type, uintptr_t value,
                      size_t bytes);

#endif
