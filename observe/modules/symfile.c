/* The file is a header, the sections, and then their table. Every address in it is final, so
 * it needs no relocations, and it holds none of the code. */
#include "observe/modules/symfile.h"

/* From the DWARF 4 standard. */
enum {
    DWARF_VERSION = 4,
    DWARF_TAG_COMPILE_UNIT = 0x11,
    DWARF_TAG_SUBPROGRAM = 0x2e,
    DWARF_AT_NAME = 0x03,
    DWARF_AT_STMT_LIST = 0x10,
    DWARF_AT_LOW_PC = 0x11,
    DWARF_AT_HIGH_PC = 0x12,
    DWARF_FORM_ADDR = 0x01,
    DWARF_FORM_STRING = 0x08,
    DWARF_FORM_SEC_OFFSET = 0x17,
    DWARF_LINE_COPY = 1,
    DWARF_LINE_ADVANCE_PC = 2,
    DWARF_LINE_ADVANCE_LINE = 3,
    DWARF_LINE_SET_FILE = 4,
    DWARF_LINE_SET_COLUMN = 5,
    DWARF_LINE_END_SEQUENCE = 1, /* these two follow a zero and a length */
    DWARF_LINE_SET_ADDRESS = 2,
    DWARF_CFA_DEF_CFA = 0x0c,
    DWARF_CFA_DEF_CFA_REGISTER = 0x0d,
    DWARF_CFA_DEF_CFA_OFFSET = 0x0e,
    DWARF_CFA_ADVANCE = 0x40, /* plus the bytes */
    DWARF_CFA_OFFSET = 0x80   /* plus the register */
};

/* clang-format off */
#if EMI_ELF_MACHINE == EM_X86_64
enum { UNWIND_FP = 6, UNWIND_SP = 7, UNWIND_RETURN = 16 };
static const uint8_t unwind_at_entry[] = {
    DWARF_CFA_DEF_CFA, UNWIND_SP, 8, DWARF_CFA_OFFSET + UNWIND_RETURN, 1};
static const uint8_t unwind_prologue[] = {
    DWARF_CFA_ADVANCE + 1, DWARF_CFA_DEF_CFA_OFFSET, 16, /* push rbp */
    DWARF_CFA_OFFSET + UNWIND_FP, 2,
    DWARF_CFA_ADVANCE + 3, DWARF_CFA_DEF_CFA_REGISTER, UNWIND_FP}; /* mov rbp, rsp */
#else
enum { UNWIND_FP = 29, UNWIND_RETURN = 30, UNWIND_SP = 31 };
static const uint8_t unwind_at_entry[] = {DWARF_CFA_DEF_CFA, UNWIND_SP, 0};
static const uint8_t unwind_prologue[] = {
    DWARF_CFA_ADVANCE + 4, DWARF_CFA_DEF_CFA_OFFSET, 16, /* stp x29, x30, [sp, #-16]! */
    DWARF_CFA_OFFSET + UNWIND_FP, 2, DWARF_CFA_OFFSET + UNWIND_RETURN, 1,
    DWARF_CFA_ADVANCE + 4, DWARF_CFA_DEF_CFA_REGISTER, UNWIND_FP}; /* mov x29, sp */
#endif

static const uint8_t symfile_abbreviations[] = {
    1, DWARF_TAG_COMPILE_UNIT, 1 /* has children */,
        DWARF_AT_NAME, DWARF_FORM_STRING, DWARF_AT_LOW_PC, DWARF_FORM_ADDR,
        DWARF_AT_HIGH_PC, DWARF_FORM_ADDR, DWARF_AT_STMT_LIST, DWARF_FORM_SEC_OFFSET, 0, 0,
    2, DWARF_TAG_SUBPROGRAM, 0,
        DWARF_AT_NAME, DWARF_FORM_STRING, DWARF_AT_LOW_PC, DWARF_FORM_ADDR,
        DWARF_AT_HIGH_PC, DWARF_FORM_ADDR, 0, 0,
    0};

static const uint8_t line_program_rules[] = {
    1, 1, 1,       /* bytes and operations in an instruction; every row is a statement */
    0, 1,          /* the base and range of special opcodes, which are not used */
    10,            /* one more than the standard opcodes, whose operands are counted next */
    0, 1, 1, 1, 1, 0, 0, 0, 1,
    0};            /* no directories */
/* clang-format on */

static void pack_fixed(emi_packer *out, uint64_t number, size_t bytes)
{
    emi_pack_bytes(out, &number, bytes);
}

static void pack_signed(emi_packer *out, int64_t number)
{
    for (; number < -0x40 || number >= 0x40; number >>= 7)
        pack_fixed(out, (uint64_t)number | 0x80, 1);
    pack_fixed(out, (uint64_t)number & 0x7f, 1);
}

static void pack_symfile_name(emi_packer *out, const char *name)
{
    emi_pack_name(out, *name ? name : "?", "");
    pack_fixed(out, 0, 1);
}

static void pad_symfile(emi_packer *out)
{
    pack_fixed(out, 0, -out->length % sizeof(uint64_t));
}

/* What is packed between these two is preceded by its length. */
static size_t open_dwarf_unit(emi_packer *out)
{
    pack_fixed(out, 0, sizeof(uint32_t));
    return out->length;
}

static void close_dwarf_unit(emi_packer *out, size_t start)
{
    uint32_t length = (uint32_t)(out->length - start);
    if (!out->failed)
        memcpy(out->bytes + start - sizeof length, &length, sizeof length);
}

static void pack_unwind_table(emi_packer *out, const em_code *code)
{
    size_t common = open_dwarf_unit(out);
    pack_fixed(out, 0, 4);   /* marks the common entry */
    pack_fixed(out, 1, 1);   /* version */
    emi_pack_text(out, "");  /* no augmentation, so addresses are absolute */
    emi_pack_number(out, 1); /* the unit of code */
    pack_signed(out, -8);    /* the unit of stack */
    pack_fixed(out, UNWIND_RETURN, 1);
    emi_pack_bytes(out, unwind_at_entry, sizeof unwind_at_entry);
    pad_symfile(out);
    close_dwarf_unit(out, common);

    size_t entry = open_dwarf_unit(out);
    pack_fixed(out, entry - common + sizeof(uint32_t), 4); /* back to the common entry */
    pack_fixed(out, (uintptr_t)code->start, 8);
    pack_fixed(out, code->bytes, 8);
    if (code->frame == EM_FRAME_POINTER)
        emi_pack_bytes(out, unwind_prologue, sizeof unwind_prologue);
    pad_symfile(out);
    close_dwarf_unit(out, entry);
    pack_fixed(out, 0, 4);
}

static void pack_dwarf_entry(emi_packer *out, unsigned abbreviation, const char *name,
                             const em_code *code)
{
    emi_pack_number(out, abbreviation);
    pack_symfile_name(out, name);
    pack_fixed(out, (uintptr_t)code->start, 8);
    pack_fixed(out, (uintptr_t)code->start + code->bytes, 8);
}

static void pack_dwarf_info(emi_packer *out, const em_code *code)
{
    size_t unit = open_dwarf_unit(out);
    pack_fixed(out, DWARF_VERSION, 2);
    pack_fixed(out, 0, 4); /* where its abbreviations are */
    pack_fixed(out, 8, 1); /* bytes in an address */
    pack_dwarf_entry(out, 1, code->lines[0].file, code);
    pack_fixed(out, 0, 4); /* where its lines are */
    pack_dwarf_entry(out, 2, code->name, code);
    pack_fixed(out, 0, 1);
    close_dwarf_unit(out, unit);
}

static bool starts_new_file(const em_code *code, size_t i)
{
    return i == 0 || code->lines[i].file != code->lines[i - 1].file;
}

static void pack_line_step(emi_packer *out, unsigned opcode, uint64_t operand)
{
    pack_fixed(out, opcode, 1);
    emi_pack_number(out, operand);
}

static void pack_dwarf_lines(emi_packer *out, const em_code *code)
{
    size_t unit = open_dwarf_unit(out);
    pack_fixed(out, DWARF_VERSION, 2);
    size_t header = open_dwarf_unit(out);
    emi_pack_bytes(out, line_program_rules, sizeof line_program_rules);
    for (size_t i = 0; i < code->line_count; i++) {
        if (starts_new_file(code, i)) {
            pack_symfile_name(out, code->lines[i].file);
            pack_fixed(out, 0, 3); /* its directory, time and length */
        }
    }
    pack_fixed(out, 0, 1);
    close_dwarf_unit(out, header);

    emi_pack_bytes(out, (uint8_t[]){0, 9, DWARF_LINE_SET_ADDRESS}, 3);
    pack_fixed(out, (uintptr_t)code->start, 8);
    em_line before = {.line = 1};
    for (size_t i = 0, file = 0; i < code->line_count; before = code->lines[i++]) {
        const em_line *place = &code->lines[i];
        if (starts_new_file(code, i))
            pack_line_step(out, DWARF_LINE_SET_FILE, ++file);
        pack_line_step(out, DWARF_LINE_ADVANCE_PC, place->offset - before.offset);
        pack_line_step(out, DWARF_LINE_SET_COLUMN, place->column);
        pack_fixed(out, DWARF_LINE_ADVANCE_LINE, 1);
        pack_signed(out, (int64_t)place->line - before.line);
        pack_fixed(out, DWARF_LINE_COPY, 1);
    }
    pack_line_step(out, DWARF_LINE_ADVANCE_PC, code->bytes - before.offset);
    emi_pack_bytes(out, (uint8_t[]){0, 1, DWARF_LINE_END_SEQUENCE}, 3);
    close_dwarf_unit(out, unit);
}

enum { SYMFILE_TEXT = 1, SYMFILE_STRINGS, SYMFILE_MAX_SECTIONS = 8 };

typedef struct symfile {
    emi_packer *out;
    Elf64_Shdr sections[SYMFILE_MAX_SECTIONS];
    uint16_t count;
} symfile;

/* In the order in which the sections are made; the symbol's name comes after them. */
static const char symfile_names[] =
    "\0.text\0.strtab\0.symtab\0.eh_frame\0.debug_abbrev\0.debug_info\0.debug_line";

static void end_section(symfile *file)
{
    Elf64_Shdr *last = &file->sections[file->count - 1];
    if (last->sh_type != SHT_NOBITS && last->sh_type != SHT_NULL)
        last->sh_size = file->out->length - last->sh_offset;
    pad_symfile(file->out);
}

static void begin_section(symfile *file, Elf64_Shdr section)
{
    end_section(file);
    Elf64_Word previous = file->sections[file->count - 1].sh_name;
    section.sh_name = previous + (Elf64_Word)strlen(symfile_names + previous) + 1;
    section.sh_offset = file->out->length;
    section.sh_addralign = 1;
    file->sections[file->count++] = section;
}

static void pack_symfile_sections(symfile *file, const em_code *code)
{
    emi_packer *out = file->out;
    begin_section(file, (Elf64_Shdr){.sh_type = SHT_NOBITS,
                                     .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                                     .sh_addr = (uintptr_t)code->start,
                                     .sh_size = code->bytes});
    begin_section(file, (Elf64_Shdr){.sh_type = SHT_STRTAB});
    emi_pack_bytes(out, symfile_names, sizeof symfile_names);
    pack_symfile_name(out, code->name);

    Elf64_Sym symbols[2] = {[1] = {.st_name = sizeof symfile_names,
                                   .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                                   .st_shndx = SYMFILE_TEXT,
                                   .st_value = (uintptr_t)code->start,
                                   .st_size = code->bytes}};
    begin_section(file, (Elf64_Shdr){.sh_type = SHT_SYMTAB,
                                     .sh_link = SYMFILE_STRINGS,
                                     .sh_info = 1, /* the first global */
                                     .sh_entsize = sizeof *symbols});
    emi_pack_bytes(out, symbols, sizeof symbols);

    begin_section(file, (Elf64_Shdr){.sh_type = SHT_PROGBITS,
                                     .sh_flags = code->eh_frame_bytes ? SHF_ALLOC : 0,
                                     .sh_addr = (uintptr_t)code->eh_frame});
    if (code->eh_frame_bytes)
        emi_pack_bytes(out, code->eh_frame, code->eh_frame_bytes);
    else if (code->frame != EM_FRAME_UNKNOWN)
        pack_unwind_table(out, code);

    if (code->line_count) {
        begin_section(file, (Elf64_Shdr){.sh_type = SHT_PROGBITS});
        emi_pack_bytes(out, symfile_abbreviations, sizeof symfile_abbreviations);
        begin_section(file, (Elf64_Shdr){.sh_type = SHT_PROGBITS});
        pack_dwarf_info(out, code);
        begin_section(file, (Elf64_Shdr){.sh_type = SHT_PROGBITS});
        pack_dwarf_lines(out, code);
    }
    end_section(file);
}

void emi_symfile_pack(emi_packer *out, const em_code *code)
{
    symfile file = {.out = out, .count = 1};
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_EXEC,
        .e_machine = EMI_ELF_MACHINE,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof header,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shstrndx = SYMFILE_STRINGS};
    emi_pack_bytes(out, &header, sizeof header);
    pack_symfile_sections(&file, code);
    header.e_shoff = out->length;
    header.e_shnum = file.count;
    emi_pack_bytes(out, file.sections, file.count * sizeof *file.sections);
    if (!out->failed)
        memcpy(out->bytes, &header, sizeof header);
}
