/* Only in libem.so, so that it loads with nothing but the C library. Its cleanups call these two
 * functions of the unwinder, and only while something is unwinding, when that is already loaded. */
#include <dlfcn.h>
#include <stdint.h>
#include <unwind.h>

typedef _Unwind_Reason_Code personality(int version, _Unwind_Action actions,
                                        _Unwind_Exception_Class kind,
                                        struct _Unwind_Exception *exception,
                                        struct _Unwind_Context *context);
personality __gcc_personality_v0;

static uintptr_t unwinder_function(const char *name)
{
    return (uintptr_t)dlsym(dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_NOLOAD), name);
}

_Unwind_Reason_Code __gcc_personality_v0(int version, _Unwind_Action actions,
                                         _Unwind_Exception_Class kind,
                                         struct _Unwind_Exception *exception,
                                         struct _Unwind_Context *context)
{
    personality *real = (personality *)unwinder_function(__func__);
    return real ? real(version, actions, kind, exception, context) : _URC_CONTINUE_UNWIND;
}

void _Unwind_Resume(struct _Unwind_Exception *exception)
{
    ((void (*)(struct _Unwind_Exception *))unwinder_function(__func__))(exception);
}
