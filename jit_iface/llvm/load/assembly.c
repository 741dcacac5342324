#include "jit_iface/llvm/load/assembly.h"

#include "jit_iface/llvm/ir/ir.h"

#include <stdio.h>
#include <string.h>

enum { NAME_BYTES = 256 };

void emi_assembly_read_versions_locked(const emi_source *source)
{
    em_llvm_module *module = source->module;
    const char *at = LLVMGetModuleInlineAsm(source->ir, &(size_t){0});
    for (; (at = strstr(at, ".symver")); at++) {
        char own[NAME_BYTES], name[NAME_BYTES], version[NAME_BYTES];
        if (sscanf(at, ".symver %255[^, \t] , %255[^@]@%255[^@,; \t\n]", own, name, version) != 3)
            continue;
        emi_symbol *symbol = emi_names_find(module->names, own);
        if (symbol && !symbol->defined)
            symbol->versioned = emi_pool_print(&module->pool, "%s@%s", name, version);
    }
}

static bool enters_section(const char *assembly, const char *section)
{
    for (const char *at = assembly; (at = strstr(at, "section")); at++) {
        char name[NAME_BYTES];
        if (sscanf(at, "section%*[ \t\"]%255[^\",; \t\n]", name) == 1 && strcmp(name, section) == 0)
            return true;
    }
    return false;
}

static bool function_enters_section(LLVMValueRef function, const char *section)
{
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
        EMI_EACH_INSTRUCTION (each, block) {
            LLVMValueRef assembly = emi_is_call(each) || LLVMIsACallBrInst(each)
                                        ? LLVMIsAInlineAsm(LLVMGetCalledValue(each))
                                        : NULL;
            if (assembly &&
                enters_section(LLVMGetInlineAsmAsmString(assembly, &(size_t){0}), section))
                return true;
        }
    }
    return false;
}

/* The section of which the symbol is a bound, or NULL. */
static const char *section_bounded_by(const emi_symbol *symbol)
{
    static const char *const prefixes[] = {"__start_", "__stop_"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(symbol->name, prefixes[i], strlen(prefixes[i])) == 0)
            return symbol->name + strlen(prefixes[i]);
    return NULL;
}

/* Few modules use such bounds, so few have every body read. */
void emi_assembly_check_sections(const emi_source *source)
{
    const emi_symbol *symbols = source->module->symbols;
    for (uint32_t i = 0; i < source->global_count; i++) {
        const char *section = symbols[i].defined ? NULL : section_bounded_by(&symbols[i]);
        for (uint32_t k = 0; section && k < source->global_count; k++) {
            if (!symbols[k].routine)
                continue;
            emi_read_function(source->compiler, source->globals[k]);
            if (function_enters_section(source->globals[k], section))
                emi_abandon(&source->compiler->scratch, EM_ERR_UNSUPPORTED,
                            "the assembly in %s cannot add to section %s, whose bounds the module "
                            "uses",
                            symbols[k].name, section);
        }
    }
}
