#include "em/core/value_names.h"
#include "em/core/method_table.h"

bool emi_value_name(em_manager *manager, em_value_kind kind, uint64_t value, char *name,
                    size_t capacity)
{
    const em_host *host = &manager->host;
    if (host->name_value || kind != EM_VALUE_TARGET)
        return host->name_value && host->name_value(host->context, kind, value, name, capacity);
    EMI_LOCKED(&manager->lock);
    const emi_method *method = emi_method_find_locked(manager, (void *)(uintptr_t)value);
    bool named = method && *method->name;
    if (named)
        snprintf(name, capacity, "%s", method->name);
    return named;
}

bool emi_value_resolve(em_manager *manager, em_value_kind kind, const char *name, uint64_t *value)
{
    const em_host *host = &manager->host;
    if (host->resolve_value)
        return host->resolve_value(host->context, kind, name, value);
    if (host->name_value || kind != EM_VALUE_TARGET) /* its values need not be handles */
        return false;
    EMI_LOCKED(&manager->lock);
    const emi_method *method = emi_method_named_locked(manager, name);
    if (method)
        *value = (uintptr_t)method->base.handle;
    return method;
}
