/* Loads the ELF object that LLVM generates for a unit.
 *
 * LLVM's own linkers cannot tell us where the calls are, which is what lets a call go straight to
 * its callee's present code, and they cost more than a small function's compile. */
#include "jit_iface/llvm/compiler.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

void __register_frame(void *table);

/* How code reaches a symbol that may be far away: its entry in a GOT, and in a PLT. */
typedef struct far_cell {
    const void *pointer;
    uint8_t jump[8];
} far_cell;

typedef struct linked_symbol {
    uintptr_t address;
    far_cell *cell;       /* or NULL */
    emi_routine *routine; /* or NULL */
} linked_symbol;

typedef struct linker {
    emi_unit *unit;
    em_llvm *engine;
    const uint8_t *file;
    const Elf64_Shdr *sections;
    size_t section_count;
    const char *section_names;
    const Elf64_Sym *symbols;
    size_t symbol_count;
    const char *symbol_names;
    uintptr_t *placed; /* by section */
    far_cell *next_cell;
    linked_symbol *linked;
} linker;

static void read_object(linker *link)
{
    const Elf64_Ehdr *header = (const void *)link->file;
    link->sections = (const void *)(link->file + header->e_shoff);
    link->section_count = header->e_shnum;
    link->section_names = (const char *)link->file + link->sections[header->e_shstrndx].sh_offset;
    for (size_t i = 0; i < link->section_count; i++) {
        const Elf64_Shdr *section = &link->sections[i];
        if (section->sh_type != SHT_SYMTAB)
            continue;
        link->symbols = (const void *)(link->file + section->sh_offset);
        link->symbol_count = section->sh_size / sizeof *link->symbols;
        link->symbol_names = (const char *)link->file + link->sections[section->sh_link].sh_offset;
    }
    link->placed = emi_take(link->unit->pool, uintptr_t, link->section_count);
    link->linked = emi_take(link->unit->pool, linked_symbol, link->symbol_count);
}

static emi_span find_section(const linker *link, const char *name)
{
    for (size_t i = 0; i < link->section_count; i++) {
        const Elf64_Shdr *section = &link->sections[i];
        if (strcmp(link->section_names + section->sh_name, name) != 0)
            continue;
        const uint8_t *start =
            link->placed[i] ? (const uint8_t *)link->placed[i] : link->file + section->sh_offset;
        return (emi_span){start, start + section->sh_size};
    }
    return (emi_span){0};
}

static bool needs_cell(const Elf64_Sym *symbol)
{
    return ELF64_ST_BIND(symbol->st_info) != STB_LOCAL &&
           ELF64_ST_VISIBILITY(symbol->st_other) == STV_DEFAULT;
}

/* The unwind table ends with a zero word, which the gap after each section provides. */
static void place_sections(linker *link)
{
    size_t bytes = 0, alignment = sizeof(far_cell);
    bool executable = false;
    for (size_t i = 0; i < link->symbol_count; i++)
        bytes += needs_cell(&link->symbols[i]) ? sizeof(far_cell) : 0;
    for (size_t i = 0; i < link->section_count; i++) {
        const Elf64_Shdr *section = &link->sections[i];
        if (!(section->sh_flags & SHF_ALLOC))
            continue;
        size_t wanted = section->sh_addralign ? section->sh_addralign : 1;
        alignment = wanted > alignment ? wanted : alignment;
        link->placed[i] = (bytes + wanted - 1) & -wanted;
        bytes = link->placed[i] + section->sh_size + sizeof(uint32_t);
        executable |= section->sh_flags & SHF_EXECINSTR && section->sh_size;
    }
    uint8_t *start = link->unit->products.count
                         ? emi_code_take_locked(link->engine, link->unit->tier, bytes, alignment)
                         : emi_data_take_locked(link->engine, bytes, alignment, executable);
    link->next_cell = (far_cell *)start;
    for (size_t i = 0; i < link->section_count; i++) {
        const Elf64_Shdr *section = &link->sections[i];
        if (!(section->sh_flags & SHF_ALLOC))
            continue;
        link->placed[i] += (uintptr_t)start;
        if (section->sh_type != SHT_NOBITS)
            memcpy((void *)link->placed[i], link->file + section->sh_offset, section->sh_size);
    }
}

/* The number after `prefix` in one of our names, or EMI_NONE. */
static uint32_t number_in(const char *name, const char *prefix, uint32_t count)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return EMI_NONE;
    unsigned long number = strtoul(name + strlen(prefix), NULL, 10);
    return number < count ? (uint32_t)number : EMI_NONE;
}

static emi_symbol *symbol_named(const linker *link, const char *name)
{
    uint32_t number = number_in(name, EMI_SYMBOL_PREFIX, link->unit->symbols.count);
    if (number != EMI_NONE)
        return link->unit->symbols.items[number];
    emi_symbol *symbol = emi_symbol_find(link->engine, name);
    return symbol && !symbol->local ? symbol : NULL;
}

static void import_symbol(linker *link, const char *name, linked_symbol *linked)
{
    const emi_symbol *symbol = symbol_named(link, name);
    const void *address = !symbol                ? emi_resolve_locked(link->engine, name)
                          : symbol->thread_local ? symbol
                                                 : symbol->address;
    if (!address && !(symbol && symbol->weak) && strcmp(name, "_GLOBAL_OFFSET_TABLE_") != 0)
        emi_abandon(link->unit->pool, EM_ERR_NOT_FOUND, "undefined symbol %s",
                    symbol ? symbol->name : name);
    linked->address = (uintptr_t)address;
    linked->routine = symbol && symbol->defined ? symbol->routine : NULL;
}

static void export_symbol(linker *link, const char *name, const Elf64_Sym *entry, uint8_t *address)
{
    emi_unit *unit = link->unit;
    uint32_t number = number_in(name, EMI_PRODUCT_PREFIX, unit->products.count);
    if (number != EMI_NONE) {
        emi_product *product = &unit->products.items[number];
        product->code = address;
        product->bytes = entry->st_size;
    } else if (!unit->products.count) {
        emi_symbol *symbol = symbol_named(link, name); /* a variable, or top-level assembly */
        if (symbol)
            symbol->address = address;
    }
}

static void link_symbols(linker *link)
{
    for (size_t i = 1; i < link->symbol_count; i++) {
        const Elf64_Sym *entry = &link->symbols[i];
        const char *name = link->symbol_names + entry->st_name;
        linked_symbol *linked = &link->linked[i];
        if (entry->st_shndx == SHN_UNDEF) {
            import_symbol(link, name, linked);
        } else {
            bool in_section = entry->st_shndx < link->section_count;
            linked->address = (in_section ? link->placed[entry->st_shndx] : 0) + entry->st_value;
            export_symbol(link, name, entry, (uint8_t *)linked->address);
        }
        if (needs_cell(entry)) {
            linked->cell = link->next_cell++;
            *linked->cell = (far_cell){(void *)linked->address, /* jmp [rip - 14] */
                                       {0xff, 0x25, 0xf2, 0xff, 0xff, 0xff}};
        }
    }
}

static void put_32(const linker *link, uint8_t *place, uintptr_t value)
{
    int32_t narrow = (int32_t)value;
    if (narrow != (intptr_t)value)
        emi_abandon(link->unit->pool, EM_ERR_LIMIT, "an address does not fit in 32 bits");
    memcpy(place, &narrow, sizeof narrow);
}

static void relocate(const linker *link, const Elf64_Rela *entry, uint8_t *place, bool in_code)
{
    const linked_symbol *symbol = &link->linked[ELF64_R_SYM(entry->r_info)];
    uintptr_t addend = (uintptr_t)entry->r_addend, value = symbol->address + addend;
    switch (ELF64_R_TYPE(entry->r_info)) {
    case R_X86_64_PC64:
        value -= (uintptr_t)place;
        /* fall through */
    case R_X86_64_64:
        memcpy(place, &value, sizeof value);
        return;
    case R_X86_64_32:
    case R_X86_64_32S:
        put_32(link, place, value);
        return;
    case R_X86_64_PLT32:
        if (symbol->routine && in_code && entry->r_addend == -4) {
            emi_routine_link_call_locked(symbol->routine, place);
            return;
        }
        if (symbol->cell && symbol->address > INT32_MAX)
            value = (uintptr_t)symbol->cell->jump + addend;
        /* fall through */
    case R_X86_64_PC32:
        put_32(link, place, value - (uintptr_t)place);
        return;
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX:
    case R_X86_64_TLSGD: /* its cell holds the symbol, for emi_tls_address() */
        if (!symbol->cell)
            break;
        put_32(link, place, (uintptr_t)symbol->cell + addend - (uintptr_t)place);
        return;
    default:
        break;
    }
    emi_abandon(link->unit->pool, EM_ERR_UNSUPPORTED, "the code needs relocation type %u",
                (unsigned)ELF64_R_TYPE(entry->r_info));
}

static void relocate_sections(const linker *link)
{
    for (size_t i = 0; i < link->section_count; i++) {
        const Elf64_Shdr *table = &link->sections[i];
        if (table->sh_type != SHT_RELA || !link->placed[table->sh_info])
            continue;
        const Elf64_Rela *entries = (const void *)(link->file + table->sh_offset);
        uint8_t *section = (uint8_t *)link->placed[table->sh_info];
        bool code = link->sections[table->sh_info].sh_flags & SHF_EXECINSTR;
        for (size_t k = 0; k < table->sh_size / sizeof *entries; k++)
            relocate(link, &entries[k], section + entries[k].r_offset, code);
    }
}

void emi_unit_place(emi_unit *unit)
{
    em_llvm *engine = unit->compiler->engine;
    linker link = {.unit = unit, .engine = engine, .file = unit->object.at};
    read_object(&link);
    emi_engine_lock(engine, unit->pool);
    place_sections(&link);
    link_symbols(&link);
    relocate_sections(&link);
    emi_span unwind_table = find_section(&link, ".eh_frame");
    if (emi_span_length(unwind_table)) {
        emi_append(&engine->pool, &engine->unwind_tables, (void *)(uintptr_t)unwind_table.at);
        __register_frame((void *)(uintptr_t)unwind_table.at);
    }
    for (uint32_t i = 0; i < unit->products.count; i++) {
        const emi_product *product = &unit->products.items[i];
        for (uint32_t k = 0; k < product->regions.count; k++)
            emi_append(&engine->pool, &product->regions.items[k]->users, product->routine);
    }
    emi_engine_unlock(engine);
    emi_announce(unit, find_section(&link, ".text").at, unwind_table,
                 find_section(&link, ".debug_line"));
}

void emi_unit_link(emi_unit *unit)
{
    emi_compiler *compiler = unit->compiler;
    if (compiler->engine->options.lines && unit->products.count)
        emi_lines_prepare(unit);
    emi_generate_object(compiler, unit->tier, unit->position_independent);
    unit->object = emi_buffer_span(compiler->object);
    emi_unit_place(unit);
}
