#include "jit_iface/llvm/cache/identity.h"

#include "jit_iface/llvm/ir/compiler.h"
#include "jit_iface/llvm/memory/memory.h"

#include <em/watch.h>

#include <link.h>

typedef struct build_search {
    uintptr_t inside;
    emi_span id;
} build_search;

static emi_span find_build_id(const uint8_t *at, const Elf64_Phdr *notes)
{
    size_t spare = notes->p_align == 8 ? 7 : 3;
    for (const uint8_t *end = at + notes->p_memsz; at < end;) {
        const Elf64_Nhdr *note = (const void *)at;
        const uint8_t *content = at + ((sizeof *note + note->n_namesz + spare) & ~spare);
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(note + 1, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0)
            return (emi_span){content, content + note->n_descsz};
        at = content + ((note->n_descsz + spare) & ~spare);
    }
    return (emi_span){0};
}

static int search_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    build_search *search = context;
    bool holds = false;
    emi_span id = {0};
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        holds |= segment->p_type == PT_LOAD && search->inside - start < segment->p_memsz;
        if (segment->p_type == PT_NOTE && !id.at)
            id = find_build_id((const uint8_t *)start, segment);
    }
    if (holds)
        search->id = id;
    return holds;
}

/* Each part comes with its length, so that no two lists of parts are the same bytes. */
static void add(llvm_blake3_hasher *hasher, const void *bytes, size_t count)
{
    llvm_blake3_hasher_update(hasher, &count, sizeof count);
    llvm_blake3_hasher_update(hasher, bytes, count);
}

static bool add_build(llvm_blake3_hasher *hasher, const void *inside)
{
    build_search search = {(uintptr_t)inside, {0}};
    dl_iterate_phdr(search_object, &search);
    add(hasher, search.id.at, emi_span_length(search.id));
    return search.id.at;
}

static void add_settings(llvm_blake3_hasher *hasher, const em_llvm_module *module)
{
    const emi_options *options = &module->engine->options;
    const bool switches[] = {options->edges,
                             options->values,
                             options->osr,
                             options->polls,
                             options->timing,
                             options->inlining,
                             options->contexts,
                             options->outlining,
                             options->exact_entries,
                             options->verify,
                             options->lines && module->has_debug_info,
                             options->frame_pointers,
                             module->image->tls_from_thread != 0};
    add(hasher, switches, sizeof switches);
    intptr_t running_word = em_running_word_offset();
    add(hasher, &running_word, sizeof running_word);
    const char *filter = em_settings_text(module->engine->manager, "tier.filter");
    add(hasher, filter, strlen(filter));
}

em_status emi_identify(const em_llvm_module *module, emi_digest *identity)
{
    static const char inside_libem_llvm;
    llvm_blake3_hasher hasher;
    llvm_blake3_hasher_init(&hasher);
    if (!add_build(&hasher, &inside_libem_llvm) || !add_build(&hasher, emi_inside_llvm()))
        return emi_fail(EM_ERR_UNSUPPORTED, "libem-llvm or LLVM was linked without --build-id");
    if (module->engine->optimize &&
        !add_build(&hasher, (void *)(uintptr_t)module->engine->optimize))
        return emi_fail(EM_ERR_UNSUPPORTED, "the host's passes were linked without --build-id");
    add(&hasher, emi_host_features(), strlen(emi_host_features()));
    add_settings(&hasher, module);
    add(&hasher, module->bitcode, module->bitcode_bytes);
    for (uint32_t i = 0; i < module->symbol_count; i++) {
        const emi_symbol *symbol = &module->symbols[i];
        if (symbol->routine && (symbol->routine->calls || symbol->routine->covered))
            return emi_fail(EM_ERR_UNSUPPORTED,
                            "code that reports calls or coverage serves only one run");
        /* What the module defines depends on what others had defined before. */
        uint32_t binding[] = {symbol->defined,
                              emi_place_among_needs(module, emi_definition_of(symbol)->module)};
        llvm_blake3_hasher_update(&hasher, binding, sizeof binding);
    }
    for (uint32_t i = 1; i < module->needs.count; i++) {
        const emi_digest *needed = module->needs.items[i]->identity;
        if (!needed)
            return emi_fail(EM_ERR_UNSUPPORTED, "it needs a module that is not cached");
        add(&hasher, needed, sizeof *needed);
    }
    llvm_blake3_hasher_finalize(&hasher, identity->bytes, sizeof identity->bytes);
    return EM_OK;
}
