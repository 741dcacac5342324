/* Tier 0, with one inline probe at entry and one at each loop. Calls enter and leave compiled code
 * here too. */
#include "vm.h"

/* Inlined calls do not check for overflow, hence the margin. */
enum { STACK_SLOTS = 30000, STACK_MARGIN = (MAX_INLINE_DEPTH + 2) * MAX_SLOTS };
static value stack[STACK_SLOTS + STACK_MARGIN];

typedef enum ending { RETURNED, LEFT_AT_POLL, LEFT_AT_GUARD } ending;

/* How the compiled code that has just ended did so, and where. */
static ending ended;
static uint64_t ended_at;

static unsigned compiled_frames;
static const void *running;

value vm_leave_at_poll(value *frame, uint64_t pc)
{
    ended = LEFT_AT_POLL, ended_at = pc;
    return frame[-1];
}

value vm_leave_at_guard(value *frame, uint64_t pc)
{
    ended = LEFT_AT_GUARD, ended_at = pc;
    return frame[-1];
}

static void set_running(const void *what)
{
    em_set_running(vm.running, vm.lane, running = what);
}

/* Clang's sanitizer would look for a signature in the bytes before the code. */
__attribute__((no_sanitize("undefined"))) static value enter(void *code, value *frame)
{
    const void *before = running;
    set_running(code);
    compiled_frames++;
    value result = ((entry_point *)code)(frame);
    compiled_frames--;
    set_running(before);
    return result;
}

/* Runs compiled code. Returns false if the interpreter is to go on with the call, at `*pc`. */
static bool run_compiled(void *code, value *frame, value *result, uint64_t *pc)
{
    for (;;) {
        *result = enter(code, frame);
        ending how = ended;
        ended = RETURNED;
        if (how == RETURNED)
            return true;
        if (how == LEFT_AT_GUARD) {
            *pc = ended_at;
            return false;
        }
        if (compiled_frames == 0) /* so no code that was replaced is still in use */
            em_manager_reclaim(vm.manager, EM_MARK_NOW);
        code = function_of(frame)->baseline_at[ended_at];
        *pc = ended_at == AT_ENTRY ? 0 : ended_at + 1;
        if (!code)
            return false;
    }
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
    value result;
    uint64_t pc = 0;
    if (!code)
        em_check(f->entries, vm.lane);
    return code && run_compiled(code, frame, &result, &pc) ? result : vm_resume(frame, pc);
}

static value interpret(value *frame, uint64_t pc)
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
            value result;
            if (code && run_compiled(code, frame, &result, &pc))
                return result;
            pc -= code != NULL;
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

/* Interprets the rest of a call. Inlined code comes here too, when a guess has proved wrong. */
value vm_resume(value *frame, uint64_t pc)
{
    const void *before = running;
    set_running(handle_of(function_of(frame)));
    value result = interpret(frame, pc);
    set_running(before);
    return result;
}

void vm_run(function *start)
{
    vm.lane = em_lane_current();
    stack[0] = from_object(&start->header);
    vm_call(stack + 1, 0);
}
