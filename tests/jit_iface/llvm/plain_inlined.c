/* Code that took in a callee or a static variable is given up when the host reaches for that. */
#include "tests/jit_iface/llvm/engines.h"

static const char text[] = "@scale = internal global i64 3\n"
                           "define i64 @outer(i64 %x) {\n"
                           "  %y = call i64 @inner(i64 %x)\n"
                           "  ret i64 %y\n"
                           "}\n"
                           "define internal i64 @inner(i64 %x) {\n"
                           "  %by = load i64, ptr @scale\n"
                           "  %y = mul i64 %x, %by\n"
                           "  ret i64 %y\n"
                           "}\n";

static bool take_inner(void *out, em_method *method)
{
    *(em_method **)out = method;
    return strcmp(em_method_name(method), "inner") != 0;
}

int main(void)
{
    em_llvm *llvm;
    em_method *inner;
    CHECK_OK(em_llvm_create(NULL, &llvm));
    CHECK_OK(load(llvm, text));
    function *call = find(llvm, "outer");
    CHECK_EQ(call(5), 15);
    em_method *outer = settled(llvm);
    CHECK_OK(em_method_each(em_llvm_manager(llvm), take_inner, (void *)&inner));

    CHECK_OK(em_method_request(outer, 1, EM_URGENCY_NOW));
    CHECK_OK(em_method_force(inner, 0));
    CHECK_EQ(em_method_tier(outer), 0);
    CHECK_OK(em_method_force(inner, EM_TIER_NONE));

    CHECK_OK(em_method_request(outer, 1, EM_URGENCY_NOW));
    CHECK_OK(em_method_invalidate(inner, EM_VERSION_ALL, EM_SITE_NONE, NULL));
    CHECK_EQ(em_method_tier(outer), 0);

    CHECK_OK(em_method_request(outer, 1, EM_URGENCY_NOW));
    void *scale;
    CHECK_OK(em_llvm_lookup(llvm, "scale", &scale));
    for (uint64_t by = 4; by < 6; by++) {
        *(uint64_t *)scale = by;
        CHECK_EQ(call(5), 5 * by);
        CHECK_OK(em_method_request(outer, 1, EM_URGENCY_NOW));
    }
    em_llvm_destroy(llvm);
}
