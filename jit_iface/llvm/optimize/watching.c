#include "jit_iface/llvm/optimize/watching.h"

#include "jit_iface/llvm/watch/versions.h"

void emi_watching_prepare(emi_unit *unit)
{
    LLVMValueRef prefix = LLVMConstNull(LLVMArrayType2(unit->compiler->i8, EMI_PREFIX_BYTES));
    for (uint32_t i = 0; i < unit->products.count; i++)
        LLVMSetPrefixData(unit->products.items[i].function, prefix);
}

void emi_watching_begin(emi_unit *unit)
{
    emi_module_lock(unit->owner, unit->pool);
    for (uint32_t i = 0; i < unit->products.count; i++) {
        const emi_product *product = &unit->products.items[i];
        emi_version *version = emi_version_create_locked(product->routine, product->code);
        version->polls_at_start = product->polls_at_start;
        ((emi_version **)product->code)[-1] = version;
    }
    emi_engine_unlock(unit->owner->engine);
}
