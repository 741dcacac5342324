#include "jit_iface/llvm/link/link.h"

#include "base/arith.h"
#include "jit_iface/llvm/link/lines.h"
#include "jit_iface/llvm/memory/libraries.h"
#include "jit_iface/llvm/memory/stubs.h"
#include "jit_iface/llvm/runtime/runtime.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

/* How code reaches a symbol that may be far away: its entry in a GOT, and in a PLT. */
typedef union far_cell {
    struct {
        const void *pointer;
        uint8_t jump[8];
    };
    emi_tls_index tls;
} far_cell;

typedef struct linked_symbol {
    uintptr_t address;
    far_cell *cell;           /* or NULL */
    const emi_symbol *symbol; /* or NULL */
} linked_symbol;

enum { MARKS = 2 }; /* the entries of a block in the frame index, besides those of its functions */

typedef enum area { IN_CODE, IN_DATA, IN_TLS, AREAS } area;

typedef struct linker {
    emi_unit *unit;
    em_llvm_module *module;
    const uint8_t *file;
    const Elf64_Shdr *sections;
    size_t section_count;
    const char *section_names;
    const Elf64_Sym *symbols;
    size_t symbol_count;
    const char *symbol_names;
    emi_extent extents[AREAS];
    size_t set_bytes[AREAS]; /* before the zeros */
    size_t cell_bytes, frame_count;
    uintptr_t *placed; /* by section: its offset in its area, and then its address */
    emi_image *image;  /* with the thread-locals */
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

static const char *name_of(const linker *link, const Elf64_Shdr *section)
{
    return link->section_names + section->sh_name;
}

static emi_span find_section(const linker *link, const char *name)
{
    for (size_t i = 0; i < link->section_count; i++) {
        const Elf64_Shdr *section = &link->sections[i];
        if (strcmp(name_of(link, section), name) != 0)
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
           (ELF64_ST_VISIBILITY(symbol->st_other) == STV_DEFAULT ||
            ELF64_ST_TYPE(symbol->st_info) == STT_TLS);
}

/* ---- Placing ---- */

static bool is_unwind_table(const linker *link, const Elf64_Shdr *section)
{
    return strcmp(name_of(link, section), ".eh_frame") == 0;
}

static bool is_first_code(const emi_unit *unit)
{
    bool first = unit->tier == EMI_BASELINE;
    for (uint32_t i = 0; i < unit->products.count; i++) {
        const emi_product *product = &unit->products.items[i];
        first &=
            product->site == EM_SITE_NONE && !product->routine->parent && !product->routine->origin;
    }
    return first;
}

/* Each version of a function would have its own copy. The only data that LLVM itself puts beside
 * code is the exception table's pointers to types. */
static void refuse_variables(const linker *link, const Elf64_Shdr *table)
{
    static const char exception_table[] = ".rela.gcc_except_table";
    if (strncmp(name_of(link, table), exception_table, sizeof exception_table - 1) == 0)
        return;
    const Elf64_Rela *entries = (const void *)(link->file + table->sh_offset);
    for (size_t i = 0; i < table->sh_size / sizeof *entries; i++) {
        size_t section = link->symbols[ELF64_R_SYM(entries[i].r_info)].st_shndx;
        const char *name =
            section < link->section_count ? name_of(link, &link->sections[section]) : "";
        if (strcmp(name, ".data") == 0 || strcmp(name, ".bss") == 0)
            emi_abandon(link->unit->pool, EM_ERR_UNSUPPORTED,
                        "inline assembly keeps a variable in %s, which other code cannot share",
                        name);
    }
}

/* Only assembly can make the sections that are refused. */
static area area_of(const linker *link, const Elf64_Shdr *section)
{
    bool is_code = link->unit->products.count, tls = section->sh_flags & SHF_TLS;
    if ((tls && is_code) || section->sh_type == SHT_INIT_ARRAY ||
        section->sh_type == SHT_FINI_ARRAY || section->sh_type == SHT_PREINIT_ARRAY)
        emi_abandon(link->unit->pool, EM_ERR_UNSUPPORTED, "assembly cannot add to section %s",
                    name_of(link, section));
    if (is_code || section->sh_flags & SHF_EXECINSTR || is_unwind_table(link, section))
        return IN_CODE;
    return tls ? IN_TLS : IN_DATA;
}

/* The unwind table ends with a zero word, which the gap after each section provides. */
static void lay_out_sections(linker *link, bool zeros)
{
    for (size_t i = 0; i < link->section_count; i++) {
        const Elf64_Shdr *section = &link->sections[i];
        if (!(section->sh_flags & SHF_ALLOC) || (section->sh_type == SHT_NOBITS) != zeros)
            continue;
        emi_extent *extent = &link->extents[area_of(link, section)];
        size_t wanted = emi_max(section->sh_addralign, 1);
        extent->alignment = emi_max(extent->alignment, wanted);
        link->placed[i] = (extent->bytes + wanted - 1) & -wanted;
        extent->bytes = link->placed[i] + section->sh_size + sizeof(uint32_t);
    }
}

static uint32_t word_at(const uint8_t *place)
{
    uint32_t word;
    memcpy(&word, place, sizeof word);
    return word;
}

/* Steps through an unwind table, over its CIEs. Gives NULL at the end. */
static const uint8_t *next_fde(emi_span *table)
{
    while (emi_span_length(*table) >= 2 * sizeof(uint32_t) && word_at(table->at)) {
        const uint8_t *record = table->at;
        table->at += sizeof(uint32_t) + word_at(record);
        if (word_at(record + sizeof(uint32_t)))
            return record;
    }
    return NULL;
}

static void lay_out(linker *link)
{
    read_object(link);
    if (link->unit->products.count && !is_first_code(link->unit))
        for (size_t i = 0; i < link->section_count; i++)
            if (link->sections[i].sh_type == SHT_RELA)
                refuse_variables(link, &link->sections[i]);
    for (emi_span table = find_section(link, ".eh_frame"); next_fde(&table);)
        link->frame_count++;
    for (size_t i = 0; i < link->symbol_count; i++)
        link->cell_bytes += needs_cell(&link->symbols[i]) ? sizeof(far_cell) : 0;
    link->extents[IN_CODE] = (emi_extent){link->cell_bytes, sizeof(far_cell)};
    lay_out_sections(link, false);
    for (size_t i = 0; i < AREAS; i++)
        link->set_bytes[i] = link->extents[i].bytes;
    lay_out_sections(link, true);
}

static void place_sections(linker *link)
{
    uint8_t *const starts[AREAS] = {link->unit->allocation->start, link->module->data,
                                    link->image->tls};
    link->next_cell = (far_cell *)starts[IN_CODE];
    for (size_t i = 0; i < link->section_count; i++) {
        const Elf64_Shdr *section = &link->sections[i];
        if (!(section->sh_flags & SHF_ALLOC))
            continue;
        link->placed[i] += (uintptr_t)starts[area_of(link, section)];
        if (section->sh_type != SHT_NOBITS)
            memcpy((void *)link->placed[i], link->file + section->sh_offset, section->sh_size);
    }
}

/* ---- Symbols ---- */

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
    for (uint32_t i = 0; i < link->unit->symbols.count; i++) { /* an inlined module's imports */
        emi_symbol *symbol = link->unit->symbols.items[i];
        if (!symbol->defined && symbol->module != link->module && strcmp(symbol->name, name) == 0)
            return symbol;
    }
    emi_symbol *symbol = emi_symbol_named_locked(link->module, name);
    return symbol ? emi_definition_of(symbol) : NULL;
}

static void import_symbol(linker *link, const char *name, linked_symbol *linked)
{
    if (strcmp(name, "_GLOBAL_OFFSET_TABLE_") == 0)
        return;
    const emi_symbol *symbol = symbol_named(link, name);
    const void *address = symbol ? symbol->address : emi_runtime_symbol_locked(link->module, name);
    if (!symbol && !address)
        address = emi_find_late(link->module->engine, name);
    if (!address && !(symbol && symbol->weak))
        emi_abandon(link->unit->pool, EM_ERR_NOT_FOUND, "undefined symbol %s",
                    symbol ? symbol->name : name);
    linked->address = (uintptr_t)address;
    linked->symbol = symbol;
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
        if (!symbol || symbol->module != link->module)
            return;
        symbol->address = address;
        symbol->assembled = !symbol->defined && ELF64_ST_BIND(entry->st_info) == STB_GLOBAL;
        if (symbol->thread_local)
            symbol->tls = (emi_tls_index){0, (uintptr_t)(address - link->image->tls)};
    }
}

static far_cell cell_of(const linked_symbol *linked)
{
    if (linked->symbol && linked->symbol->thread_local && linked->symbol->address)
        return (far_cell){.tls = emi_tls_of(linked->symbol)};
    return (far_cell){.pointer = (void *)linked->address,
                      .jump = {0xff, 0x25, 0xf2, 0xff, 0xff, 0xff}}; /* jmp [rip - 14] */
}

static void import_symbols(linker *link)
{
    for (size_t i = 1; i < link->symbol_count; i++)
        if (link->symbols[i].st_shndx == SHN_UNDEF)
            import_symbol(link, link->symbol_names + link->symbols[i].st_name, &link->linked[i]);
}

static void define_symbols(linker *link)
{
    for (size_t i = 1; i < link->symbol_count; i++) {
        const Elf64_Sym *entry = &link->symbols[i];
        const char *name = link->symbol_names + entry->st_name;
        linked_symbol *linked = &link->linked[i];
        if (entry->st_shndx != SHN_UNDEF) {
            bool in_section = entry->st_shndx < link->section_count;
            linked->address = (in_section ? link->placed[entry->st_shndx] : 0) + entry->st_value;
            export_symbol(link, name, entry, (uint8_t *)linked->address);
        }
        if (needs_cell(entry)) {
            linked->cell = link->next_cell++;
            *linked->cell = cell_of(linked);
        }
    }
}

/* ---- Relocating ---- */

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
    const emi_symbol *own =
        symbol->symbol && symbol->symbol->defined && symbol->symbol->module == link->module
            ? symbol->symbol
            : NULL;
    const emi_image *data = link->image;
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
        if (own && own->routine && in_code && entry->r_addend == -4) {
            emi_routine_link_call_locked(own->routine, link->unit->allocation, place);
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
    case R_X86_64_TLSGD:
        if (!symbol->cell || (ELF64_R_TYPE(entry->r_info) == R_X86_64_TLSGD && !data->handle))
            break;
        put_32(link, place, (uintptr_t)symbol->cell + addend - (uintptr_t)place);
        return;
    case R_X86_64_TLSLD:
        put_32(link, place, (uintptr_t)data->tls_index + addend - (uintptr_t)place);
        return;
    case R_X86_64_TPOFF32:
        if (!data->tls_from_thread)
            break;
        addend += (uintptr_t)data->tls_from_thread;
        /* fall through */
    case R_X86_64_DTPOFF32:
        if (!own)
            break;
        put_32(link, place, own->tls.offset + addend);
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

/* ---- Telling the dynamic loader ---- */

static int by_code(const void *left, const void *right)
{
    const uint8_t *a = emi_fde_code(*(const uint8_t *const *)left);
    const uint8_t *b = emi_fde_code(*(const uint8_t *const *)right);
    return (a > b) - (a < b);
}

static void index_frames(const linker *link, emi_span table)
{
    const uint8_t **fdes = emi_take(link->unit->pool, const uint8_t *, link->frame_count + 1);
    for (size_t i = 0; i < link->frame_count; i++)
        fdes[i] = next_fde(&table);
    qsort((void *)fdes, link->frame_count, sizeof *fdes, by_code);
    const emi_allocation *code = link->unit->allocation;
    emi_image_set_frames(code->image, link->unit->tier, code->block, code->granules,
                         (size_t)(code->start - code->block) + link->cell_bytes, fdes,
                         link->frame_count);
}

/* The function that a product is a version or a part of, if that is exported; otherwise "". */
static const char *public_name(const emi_product *product)
{
    const emi_routine *routine = emi_function_of(product->routine);
    return routine->symbol->exported && !emi_shares_memory(emi_module_of(routine))
               ? routine->symbol->name
               : "";
}

void emi_unit_measure(emi_unit *unit, emi_image_plan *plan)
{
    linker link = {.unit = unit, .file = unit->object.at};
    lay_out(&link);
    plan->least_code_bytes += link.extents[IN_CODE].bytes + link.extents[IN_CODE].alignment +
                              (link.frame_count + MARKS) * EMI_GRANULE_BYTES;
    plan->data = link.extents[IN_DATA];
    plan->set_data = link.set_bytes[IN_DATA];
    plan->tls = link.extents[IN_TLS];
    plan->set_tls = link.set_bytes[IN_TLS];
}

void emi_unit_place(emi_unit *unit)
{
    em_llvm_module *module = unit->owner;
    linker link = {.unit = unit, .module = module, .file = unit->object.at, .image = module->image};
    lay_out(&link);
    emi_extent code = link.extents[IN_CODE]; /* which the products' names follow */
    for (uint32_t i = 0; i < unit->products.count; i++)
        code.bytes += strlen(public_name(&unit->products.items[i])) + 1;
    code.bytes = emi_max(code.bytes, (MARKS + link.frame_count) * EMI_GRANULE_BYTES);
    if (unit->products.count || emi_shares_memory(module))
        emi_module_lock_with_room(module, unit->pool, unit->tier, code.bytes + code.alignment);
    else
        emi_module_lock(module, unit->pool);
    import_symbols(&link);
    unit->allocation = emi_allocate_locked(module, unit->tier, code);
    place_sections(&link);
    define_symbols(&link);
    relocate_sections(&link);
    emi_span unwind_table = find_section(&link, ".eh_frame");
    index_frames(&link, unwind_table);
    char *name = (char *)unit->allocation->start + link.extents[IN_CODE].bytes;
    for (uint32_t i = 0; i < unit->products.count; i++) {
        const emi_product *product = &unit->products.items[i];
        char *end = stpcpy(name, public_name(product));
        if (*name)
            emi_image_name(unit->allocation->image, name, product->code, product->bytes);
        name = end + 1;
    }
    emi_engine_unlock(module->engine);
    emi_announce(unit, find_section(&link, ".text").at, unwind_table,
                 find_section(&link, ".debug_line"));
    emi_span maps = find_section(&link, ".llvm_stackmaps");
    if (maps.at && module->engine->stack_maps)
        module->engine->stack_maps(module->engine->context, module, maps.at, emi_span_length(maps));
}

static bool has_landing_pad(LLVMValueRef function)
{
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block))
        if (LLVMIsAInvokeInst(LLVMGetBasicBlockTerminator(block)))
            return true;
    return false;
}

/* As libgcc resumes at a landing pad, there is a moment when it has that frame's registers and
 * address but not its stack pointer. A backtrace from a signal then needs a frame pointer. */
static void anchor_landing_pads(const emi_unit *unit)
{
    for (LLVMValueRef each = LLVMGetFirstFunction(unit->module); each;
         each = LLVMGetNextFunction(each))
        if (LLVMHasPersonalityFn(each) && has_landing_pad(each))
            LLVMAddTargetDependentFunctionAttr(each, "frame-pointer", "all");
}

void emi_unit_generate(emi_unit *unit)
{
    emi_compiler *compiler = unit->compiler;
    anchor_landing_pads(unit);
    if (compiler->engine->options.lines && unit->owner->has_debug_info && unit->products.count)
        emi_lines_prepare(unit);
    emi_generate_object(compiler, unit->tier, unit->position_independent);
    unit->object = emi_buffer_span(compiler->object);
}

void emi_unit_link(emi_unit *unit)
{
    emi_unit_generate(unit);
    emi_unit_place(unit);
}
