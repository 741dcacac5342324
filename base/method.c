#include "base/method.h"

#include <em/method.h>

const char *em_method_name(const em_method *method)
{
    return method && method->name ? method->name : "";
}

void *em_method_handle(const em_method *method)
{
    return method ? method->handle : NULL;
}

em_module *em_method_module(const em_method *method)
{
    return method ? method->module : NULL;
}

uint32_t em_method_size(const em_method *method)
{
    return method ? method->size : 0;
}

uint32_t em_method_checksum(const em_method *method)
{
    return method ? method->checksum : 0;
}

const char *em_module_name(const em_module *module)
{
    return module && module->name ? module->name : "";
}

void *em_module_handle(const em_module *module)
{
    return module ? module->handle : NULL;
}
