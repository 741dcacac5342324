/* Starting a module: ifuncs, constructors and destructors, and the work of start files. */
#include "jit_iface/llvm/load/startup.h"

#include "base/call.h"
#include "jit_iface/llvm/memory/libraries.h"
#include "jit_iface/llvm/memory/memory.h"
#include "jit_iface/llvm/runtime/runtime.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xmmintrin.h>

LLVMValueRef emi_table_named(const emi_source *source, const char *name)
{
    LLVMValueRef table = LLVMGetNamedGlobal(source->ir, name);
    return table ? LLVMGetInitializer(table) : NULL;
}

void *emi_address_of(const emi_source *source, LLVMValueRef constant)
{
    while (LLVMIsAGlobalAlias(constant))
        constant = LLVMAliasGetAliasee(constant);
    const emi_symbol *symbol = emi_map_get(&source->compiler->symbols, constant);
    return symbol && !symbol->thread_local ? symbol->address : NULL;
}

const char *emi_section_of(const emi_source *source, const emi_symbol *symbol)
{
    LLVMValueRef object = LLVMIsAGlobalObject(source->globals[symbol->index]);
    const char *section = object && symbol->defined ? LLVMGetSection(object) : NULL;
    return section ? section : "";
}

size_t emi_variable_bytes(const emi_source *source, LLVMValueRef variable)
{
    LLVMTypeRef type = LLVMGlobalGetValueType(variable);
    return LLVMTypeIsSized(type) ? LLVMABISizeOfType(source->compiler->layout, type) : 0;
}

/* ---- Constructors and destructors ---- */

static int by_priority(const void *left, const void *right)
{
    const emi_structor *a = left, *b = right;
    if (a->priority != b->priority)
        return a->priority < b->priority ? -1 : 1;
    return a->place < b->place ? -1 : 1;
}

static void add_structor(const emi_source *source, emi_structors *list, uint64_t priority,
                         uint32_t place, void *code)
{
    if (!code)
        return;
    emi_module_lock(source->module, &source->compiler->scratch);
    emi_append(&source->module->pool, list, {priority, place, code});
    emi_engine_unlock(source->module->engine);
}

/* Whether `name` is `section`, or `section`.PRIORITY. */
static bool is_part_of(const char *name, const char *section)
{
    size_t length = strlen(section);
    return strncmp(name, section, length) == 0 && (!name[length] || name[length] == '.');
}

/* Adds the pointers that the module itself has put in `section`. */
static void list_section(const emi_source *source, const char *section, emi_structors *list)
{
    enum { DEFAULT_PRIORITY = 65535 };
    size_t length = strlen(section);
    for (uint32_t i = 0; i < source->module->symbol_count; i++) {
        const emi_symbol *symbol = &source->module->symbols[i];
        const char *name = emi_section_of(source, symbol);
        if (!is_part_of(name, section) || !symbol->address)
            continue;
        uint64_t priority = name[length] ? strtoull(name + length + 1, NULL, 10) : DEFAULT_PRIORITY;
        size_t bytes = emi_variable_bytes(source, source->globals[i]);
        for (size_t k = 0; k < bytes / sizeof(void *); k++)
            add_structor(source, list, priority, list->count, ((void **)symbol->address)[k]);
    }
}

static void list_structors(const emi_source *source, const char *table, const char *section,
                           emi_structors *list)
{
    list_section(source, section, list);
    LLVMValueRef entries = emi_table_named(source, table);
    for (int i = 0; entries && i < LLVMGetNumOperands(entries); i++) {
        LLVMValueRef entry = LLVMGetOperand(entries, (unsigned)i);
        add_structor(source, list, LLVMConstIntGetZExtValue(LLVMGetAggregateElement(entry, 0)),
                     list->count, emi_address_of(source, LLVMGetAggregateElement(entry, 1)));
    }
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, by_priority);
}

/* A linker would run what is in these, and we would not. */
static void refuse_old_sections(const emi_source *source, const emi_symbol *symbol)
{
    static const char *const sections[] = {".ctors", ".dtors", ".init", ".fini"};
    const char *name = emi_section_of(source, symbol);
    for (size_t i = 0; *name && i < sizeof sections / sizeof *sections; i++)
        if (i < 2 ? is_part_of(name, sections[i]) : strcmp(name, sections[i]) == 0)
            emi_abandon(&source->compiler->scratch, EM_ERR_UNSUPPORTED,
                        "%s is in section %s, which is not run; use .init_array or .fini_array",
                        symbol->name, name);
}

static void run_constructors(const em_llvm_module *module, const emi_structors *list)
{
    static char *none[] = {NULL};
    char **arguments = module->engine->arguments ? module->engine->arguments : none;
    int count = 0;
    while (arguments[count])
        count++;
    for (uint32_t i = 0; i < list->count; i++)
        ((void (*)(int, char **, char **))(uintptr_t)list->items[i].code)(count, arguments,
                                                                          environ);
}

/* An ifunc's address is a jump to whatever its resolver chooses. */
static void resolve_ifunc(const em_llvm_module *module, const emi_structor *resolver)
{
    struct __attribute__((packed)) {
        uint8_t code[6]; /* jmp [rip] */
        void *target;
    } jump = {{0xff, 0x25}, ((void *(*)(void))(uintptr_t)resolver->code)()};
    uint8_t *stub = module->symbols[resolver->place].address;
    memcpy(stub + 1, (const uint8_t *)&jump + 1, sizeof jump - 1);
    __atomic_store_n(stub, jump.code[0], __ATOMIC_RELAXED); /* emi_routine_at() may be reading it */
}

/* ---- Start files ---- */

/* The first four fields are the argument of the D runtime's _d_dso_registry(), which registers a
 * library and then, when it is called again, unregisters it. It finds the data by the slot. */
typedef struct emi_d_library {
    size_t version;
    void **slot;
    uint8_t *modules, *modules_end;
    void *record;
    void (*registry)(void *library);
} emi_d_library;

/* LDC leaves this to an object that it adds when it links. Older versions made the call. */
static emi_d_library *describe_d_library(const emi_source *source)
{
    static const char registry[] = "_d_dso_registry";
    em_llvm_module *module = source->module;
    emi_d_library found = {.version = 1};
    for (uint32_t i = 0; i < module->symbol_count; i++) {
        uint8_t *address = module->symbols[i].address;
        if (strcmp(emi_section_of(source, &module->symbols[i]), EMI_D_MODULES) != 0)
            continue;
        if (!found.modules || address < found.modules)
            found.modules = address;
        if (!found.modules_end || address >= found.modules_end)
            found.modules_end = address + emi_variable_bytes(source, source->globals[i]);
    }
    const emi_symbol *named = emi_names_find(module->names, registry);
    if (!found.modules || (named && !named->defined))
        return NULL;
    found.registry = (void (*)(void *))(uintptr_t)(named ? named->address
                                                         : emi_find_late(module->engine, registry));
    if (!found.registry)
        emi_abandon(&source->compiler->scratch, EM_ERR_NOT_FOUND,
                    "undefined symbol %s: D modules need the D runtime's library", registry);
    emi_module_lock(module, &source->compiler->scratch);
    emi_d_library *library =
        (void *)emi_code_take_locked(module, EMI_BASELINE, sizeof found, _Alignof(emi_d_library));
    emi_engine_unlock(module->engine);
    found.slot = &library->record;
    *library = found;
    return library;
}

/* A program that is compiled with -ffast-math is linked with a start file that does this. */
static bool wants_flush_to_zero(const emi_source *source)
{
    static const char name[] = "unsafe-fp-math";
    LLVMValueRef start = LLVMGetNamedFunction(source->ir, "main");
    LLVMAttributeRef attribute =
        start && source->module->is_program
            ? LLVMGetStringAttributeAtIndex(start, EMI_FUNCTION_INDEX, name, sizeof name - 1)
            : NULL;
    unsigned length = 0;
    const char *value = attribute ? LLVMGetStringAttributeValue(attribute, &length) : "";
    return length == 4 && memcmp(value, "true", length) == 0;
}

void emi_startup_list(const emi_source *source, emi_startup *startup)
{
    for (uint32_t i = 0; i < source->module->symbol_count; i++) {
        refuse_old_sections(source, &source->module->symbols[i]);
        LLVMValueRef ifunc = LLVMIsAGlobalIFunc(source->globals[i]);
        if (ifunc && source->module->symbols[i].defined)
            add_structor(source, &startup->resolvers, 0, i,
                         emi_address_of(source, LLVMGetGlobalIFuncResolver(ifunc)));
    }
    list_section(source, ".preinit_array", &startup->early);
    list_structors(source, "llvm.global_ctors", ".init_array", &startup->constructors);
    list_structors(source, "llvm.global_dtors", ".fini_array", &startup->destructors);
    startup->d_library = describe_d_library(source);
    startup->flush_to_zero = wants_flush_to_zero(source);
}

void emi_startup_run(em_llvm_module *module, const emi_startup *startup)
{
    enum { FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x40 };
    if (module->image->tls_index->module) /* now, not in a signal handler: it may allocate */
        __tls_get_addr(module->image->tls_index);
    EMI_WINDOW(EMI_OPEN_ALL);
    if (module->engine->linked)
        module->engine->linked(module->engine);
    for (uint32_t i = 0; i < startup->resolvers.count; i++)
        resolve_ifunc(module, &startup->resolvers.items[i]);
    run_constructors(module, &startup->early);
    if (startup->flush_to_zero)
        _mm_setcsr(_mm_getcsr() | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO);
    if (startup->d_library) {
        startup->d_library->registry(startup->d_library);
        emi_at_exit(module, startup->d_library->registry, startup->d_library);
    }
    for (uint32_t i = 0; i < startup->destructors.count; i++)
        emi_at_exit(module, (void (*)(void *))(uintptr_t)startup->destructors.items[i].code, NULL);
    run_constructors(module, &startup->constructors);
}
