#include "jit_iface/llvm/optimize/watching.h"

#include "base/arith.h"
#include "jit_iface/llvm/ir/running.h"
#include "jit_iface/llvm/memory/memory.h"
#include "jit_iface/llvm/watch/entry_poll.h"

#include <em/watch.h>

static const char loop_poll_name[] = "em.poll_loop", miss_name[] = "em.guard_missed";

/* ---- While the code is built ---- */

static uint32_t declare(emi_unit *unit, emi_product *product, emi_declaration declaration)
{
    emi_append(unit->pool, &product->declarations, declaration);
    return product->declarations.count - 1;
}

uint32_t emi_declare_inlined(const emi_copy *copy, emi_routine *callee, double share)
{
    emi_declaration inlined = {EMI_INLINED_COPY, callee, copy->number, copy->block, .share = share};
    return 1 + declare(copy->unit, emi_unit_last_product(copy->unit), inlined);
}

/* A probe touches no memory that the program can see, so loads can still be hoisted past it. */
LLVMValueRef emi_emit_probe(const emi_copy *copy, emi_declaration probe)
{
    enum { OWN_MEMORY_ONLY = 3 << 2 }; /* memory(inaccessiblemem: readwrite) */
    emi_unit *unit = copy->unit;
    emi_compiler *compiler = unit->compiler;
    emi_product *product = emi_unit_last_product(unit);
    probe.routine = copy->body->routine;
    probe.copy = copy->number;
    LLVMValueRef arguments[] = {product->function,
                                LLVMConstInt(compiler->i32, declare(unit, product, probe), false)};
    LLVMValueRef call =
        probe.kind == EMI_POLL
            ? emi_call_runtime(unit, compiler->pointer, loop_poll_name, arguments, 2)
            : emi_call_runtime(unit, compiler->nothing, miss_name, arguments, 2);
    LLVMValueRef callee = LLVMGetCalledValue(call);
    LLVMAddAttributeAtIndex(callee, EMI_FUNCTION_INDEX,
                            emi_attribute(compiler, "memory", OWN_MEMORY_ONLY));
    emi_add_attribute(compiler, callee, "willreturn");
    emi_add_attribute(compiler, callee, "cold");
    return call;
}

bool emi_is_probe(LLVMValueRef callee)
{
    const char *name = LLVMGetValueName2(callee, &(size_t){0});
    return strcmp(name, miss_name) == 0 || strcmp(name, loop_poll_name) == 0;
}

/* An exit is the block that stores its poll's answer. */
void emi_keep_exits_scalar(emi_unit *unit)
{
    LLVMValueRef poll = LLVMGetNamedFunction(unit->module, loop_poll_name);
    for (LLVMUseRef call = poll ? LLVMGetFirstUse(poll) : NULL; call; call = LLVMGetNextUse(call)) {
        for (LLVMUseRef use = LLVMGetFirstUse(LLVMGetUser(call)); use; use = LLVMGetNextUse(use)) {
            if (!LLVMIsAStoreInst(LLVMGetUser(use)))
                continue;
            EMI_EACH_INSTRUCTION (each, LLVMGetInstructionParent(LLVMGetUser(use)))
                if (LLVMIsAStoreInst(each))
                    LLVMSetVolatile(each, true);
        }
    }
}

uint32_t emi_guard_key(const em_method *root, const emi_routine *owner, uint32_t site)
{
    if (owner->method == root)
        return site;
    return (uint32_t)emi_mix((uint64_t)em_method_ordinal(owner->method) << 32 | site) >> 2 |
           1U << 30;
}

static uint32_t copy_number(const emi_product *product, uint32_t copy)
{
    return copy ? product->declarations.items[copy - 1].number : EM_COPY_ROOT;
}

void emi_watching_tell_copies(const emi_product *product, em_job *job)
{
    for (uint32_t i = 0; i < product->declarations.count; i++) {
        emi_declaration *each = &product->declarations.items[i];
        if (each->kind == EMI_INLINED_COPY)
            each->number = em_job_inlined(job, copy_number(product, each->copy), each->block,
                                          each->routine->method, each->share);
    }
}

/* The poll at an entry uses r10 and r11, which only the usual conventions leave free. */
static bool can_poll_entry(const emi_product *product)
{
    LLVMValueRef function = product->function;
    unsigned convention = LLVMGetFunctionCallConv(function);
    for (unsigned i = 1; i <= LLVMCountParams(function); i++)
        if (LLVMGetEnumAttributeAtIndex(function, i, emi_attribute_kind("nest")))
            return false;
    return product->site == EM_SITE_NONE && !emi_has_attribute(function, "naked") &&
           (convention == LLVMCCallConv || convention == LLVMFastCallConv);
}

void emi_watching_prepare(emi_unit *unit)
{
    const emi_compiler *compiler = unit->compiler;
    LLVMValueRef prefix = LLVMConstNull(LLVMArrayType2(compiler->i8, EMI_PREFIX_BYTES));
    LLVMValueRef poll = LLVMConstStringInContext2(
        compiler->context, (const char *)emi_entry_poll_code, EMI_ENTRY_POLL_BYTES, true);
    emi_mark_running(unit);
    for (uint32_t i = 0; i < unit->products.count; i++) {
        emi_product *product = &unit->products.items[i];
        if (LLVMGetAlignment(product->function) < EMI_PREFIX_BYTES)
            LLVMSetAlignment(product->function, EMI_PREFIX_BYTES);
        LLVMSetPrefixData(product->function, prefix);
        if (!compiler->engine->options.polls || !can_poll_entry(product))
            continue;
        LLVMSetPrologueData(product->function, poll);
        declare(unit, product, (emi_declaration){EMI_POLL, product->routine, .site = EM_SITE_NONE});
    }
}

/* ---- Once it is linked ---- */

static bool is_entry_poll(const emi_declaration *declaration)
{
    return declaration->kind == EMI_POLL && declaration->site == EM_SITE_NONE;
}

static void link_product(emi_unit *unit, const emi_product *product)
{
    em_llvm_module *module = unit->owner;
    emi_module_lock(module, unit->pool);
    emi_version *version = emi_version_create_locked(product->routine, product->code);
    emi_version_publish(version);
    version->probe_count = product->declarations.count;
    version->probes = emi_take(&module->pool, emi_probe, product->declarations.count);
    unit->allocation->functions++;
    if (!module->engine->stack_maps) /* whose sections are promised to last */
        version->allocation = unit->allocation;
    for (uint32_t i = 0; i < product->declarations.count; i++) {
        const emi_declaration *each = &product->declarations.items[i];
        version->probes[i].loop = each->block;
        version->polls_at_start |= each->kind == EMI_POLL && each->site == product->site;
        if (is_entry_poll(each))
            emi_entry_poll_link_locked(version);
    }
    emi_engine_unlock(module->engine);
}

void emi_watching_link(emi_unit *unit)
{
    for (uint32_t i = 0; i < unit->products.count; i++)
        link_product(unit, &unit->products.items[i]);
}

void *emi_watching_begin(const emi_product *product, em_job *job)
{
    emi_version *version = emi_version_of(product->code);
    uint32_t period = emi_poll_period(emi_module_of(product->routine)->engine);
    for (uint32_t i = 0; i < product->declarations.count; i++) {
        const emi_declaration *each = &product->declarations.items[i];
        emi_probe *probe = &version->probes[i];
        uint32_t copy = copy_number(product, each->copy);
        if (each->kind == EMI_INLINED_COPY) {
            probe->callee = each->routine;
            continue;
        }
        uint32_t key = emi_guard_key(em_job_method(job), each->routine, each->site);
        probe->counter = each->kind == EMI_POLL
                             ? em_job_poll(job, each->site, period)
                             : em_job_guard(job, copy, each->block, key, each->share);
        if (!probe->counter ||
            (is_entry_poll(each) && !emi_entry_poll_begin(version, job, probe->counter)))
            return NULL;
    }
    emi_version_publish(version);
    return product->code;
}
