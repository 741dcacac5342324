/* Tier 0. Two inline probes, one at entry and one at each loop, are all that it needs of libem. */
#include "vm.h"

/* Inlined calls do not check for overflow, hence the margin. */
enum { STACK_SLOTS = 30000, STACK_MARGIN = (MAX_INLINE_DEPTH + 2) * MAX_SLOTS };
static value stack[STACK_SLOTS + STACK_MARGIN];

/* Clang's sanitizer would look for a signature in the bytes before the code. */
__attribute__((no_sanitize("undefined"))) static value enter(void *code, value *frame)
{
    return ((entry_point *)code)(frame);
}

value vm_call(value *frame, uint64_t argument_count)
{
    if (!as_object(frame[-1], FUNCTION))
        fail("only a function can be called");
    function *f = function_of(frame);
    if (argument_count != f->parameters)
        fail("%s takes %u arguments, not %u", f->name, f->parameters, (unsigned)argument_count);
    if (frame > stack + STACK_SLOTS)
        fail("%s: the stack is full", f->name);

    /* libem keeps each method's best code, and takes it away again when it is invalidated. */
    void *code = em_method_entry(f->method);
    if (code)
        return enter(code, frame);
    em_check(f->entries, vm.lane);
    return vm_resume(frame, 0);
}

/* Interprets the rest of a call. Compiled code comes here too, when a guess has proved wrong. */
value vm_resume(value *frame, uint64_t pc)
{
    const function *f = function_of(frame);
    for (;; pc++) {
        const instruction *i = &f->code[pc];
        switch (i->op) {
        case OP_CONSTANT:
            frame[i->a] = i->k;
            break;
        case OP_MOVE:
            frame[i->a] = frame[i->b];
            break;
        case OP_JUMP:
            pc = i->k - 1;
            break;
        case OP_BRANCH:
            pc = frame[i->a] ? pc : i->k - 1;
            break;
        case OP_LOOP: {
            /* Once this loop has been compiled, the probe gives the code that takes over here. */
            void *code = em_check(i->counter, vm.lane);
            if (code)
                return enter(code, frame);
            break;
        }
        case OP_CALL:
            frame[i->a] = vm_call(frame + i->a + 1, i->b);
            break;
        case OP_RETURN:
            return frame[i->a];
        default:
            frame[i->a] = vm_operate(frame, pc);
        }
    }
}

void vm_run(function *start)
{
    vm.lane = em_lane_current();
    stack[0] = from_object(&start->header);
    vm_call(stack + 1, 0);
}
