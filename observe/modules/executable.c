#include "observe/modules/executable.h"

#include "base/file.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct elf_image {
    const char *bytes;
    size_t length;
} elf_image;

/* NULL if any of it is outside the file. */
static const char *elf_part(elf_image image, uint64_t offset, uint64_t bytes)
{
    return offset <= image.length && bytes <= image.length - offset ? image.bytes + offset : NULL;
}

static bool read_elf_part(elf_image image, uint64_t offset, void *to, size_t bytes)
{
    const char *from = elf_part(image, offset, bytes);
    if (from)
        memcpy(to, from, bytes);
    return from != NULL;
}

static bool read_elf_section(elf_image image, const Elf64_Ehdr *header, uint64_t index,
                             Elf64_Shdr *section)
{
    return index < header->e_shnum &&
           read_elf_part(image, header->e_shoff + index * sizeof *section, section,
                         sizeof *section);
}

static uint64_t search_elf_symbols(elf_image image, const Elf64_Shdr *table, uint64_t names_at,
                                   const char *name)
{
    size_t name_bytes = strlen(name) + 1;
    Elf64_Sym symbol;
    /* The local symbols come first, and `sh_info` counts them. */
    for (uint64_t at = table->sh_info * sizeof symbol;
         at < table->sh_size && read_elf_part(image, table->sh_offset + at, &symbol, sizeof symbol);
         at += sizeof symbol) {
        const char *text = elf_part(image, names_at + symbol.st_name, name_bytes);
        if (text && memcmp(text, name, name_bytes) == 0 && symbol.st_shndx != SHN_UNDEF)
            return symbol.st_value;
    }
    return 0;
}

uint64_t emi_elf_variable(const void *file, size_t file_bytes, const char *name)
{
    elf_image image = {file, file_bytes};
    Elf64_Ehdr header;
    Elf64_Shdr table, names;
    if (!read_elf_part(image, 0, &header, sizeof header))
        return 0;
    for (uint64_t i = 0; read_elf_section(image, &header, i, &table); i++)
        if (table.sh_type == SHT_SYMTAB && read_elf_section(image, &header, table.sh_link, &names))
            return search_elf_symbols(image, &table, names.sh_offset, name);
    return 0;
}

typedef struct wanted_variable {
    uint64_t value, bytes;
    void *address;
} wanted_variable;

/* The executable is the first object, so this asks for no more. */
static int place_variable(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    wanted_variable *wanted = context;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) &&
            wanted->bytes <= segment->p_memsz &&
            wanted->value - segment->p_vaddr <= segment->p_memsz - wanted->bytes)
            wanted->address = (void *)(object->dlpi_addr + wanted->value);
    }
    return 1;
}

void *emi_executable_variable(const char *name, size_t bytes)
{
    int file = emi_open(AT_FDCWD, "/proc/self/exe", O_RDONLY, 0);
    if (file < 0)
        return NULL;
    struct stat status;
    size_t length = fstat(file, &status) == 0 ? (size_t)status.st_size : 0;
    void *image = length ? mmap(NULL, length, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
    close(file);
    if (image == MAP_FAILED)
        return NULL;
    wanted_variable wanted = {emi_elf_variable(image, length, name), bytes, NULL};
    munmap(image, length);
    if (wanted.value)
        dl_iterate_phdr(place_variable, &wanted);
    return wanted.address;
}
