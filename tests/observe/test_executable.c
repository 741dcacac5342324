/* The reader of the executable's symbols. */
#include "base/arith.h"
#include "observe/modules/executable.h"

#include <criterion/criterion.h>

#include <elf.h>
#include <stdlib.h>
#include <string.h>

__attribute__((visibility("hidden"))) long unexported_variable = 1;

Test(executable, finds_a_variable_that_is_not_exported)
{
    cr_assert_eq(emi_executable_variable("unexported_variable", sizeof(long)),
                 &unexported_variable);
    cr_assert_null(emi_executable_variable("unexported_variable", SIZE_MAX / 2));
    cr_assert_null(emi_executable_variable("unexported", 1));
    cr_assert_null(emi_executable_variable("emi_executable_variable", 1));
}

Test(executable, reads_nothing_outside_a_damaged_file)
{
    typedef struct image {
        Elf64_Ehdr header;
        Elf64_Shdr sections[2];
        Elf64_Sym symbol;
        char names[8];
    } image;
    static const image whole = {
        {.e_shoff = offsetof(image, sections), .e_shnum = 2},
        {{.sh_type = SHT_SYMTAB,
          .sh_offset = offsetof(image, symbol),
          .sh_size = sizeof(Elf64_Sym),
          .sh_link = 1},
         {.sh_offset = offsetof(image, names)}},
        {.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT), .st_shndx = 1, .st_value = 42},
        "variabl"};
    cr_assert_eq(emi_elf_variable(&whole, sizeof whole, "variabl"), 42);
    uint64_t seed = 1;
    for (int round = 0; round < 100000; round++) {
        size_t bytes = round % 2 ? sizeof whole : 1 + emi_random_below(&seed, sizeof whole - 1);
        uint8_t *copy = memcpy(malloc(bytes), &whole, bytes);
        for (int i = 0; round % 2 && i < 8; i++)
            copy[emi_random_below(&seed, bytes)] = (uint8_t)emi_random(&seed);
        uint64_t value = emi_elf_variable(copy, bytes, "variabl");
        cr_assert(round % 2 || value == 0);
        free(copy);
    }
}
