/* Objects, and the operators in their full generality. Every tier calls these, so this is the one
 * place that raises allocation events and logs accesses. */
#include "vm.h"

#include <inttypes.h>
#include <stdlib.h>

static const em_type types[] = {
    [REAL] = {.id = REAL, .name = "real"}, [PAIR] = {.id = PAIR, .name = "pair"}};

static object *newest;

static value allocate(object contents)
{
    object *made = malloc(sizeof *made);
    if (!made)
        fail("out of memory");
    *made = contents;
    made->older = newest;
    newest = made;
    if (vm.raise_allocations)
        em_raise_allocation(vm.observer, (em_object_event){.object = made,
                                                           .type = &types[made->kind],
                                                           .bytes = sizeof *made,
                                                           .method = made->maker->method});
    return from_object(made);
}

void vm_free_objects(void)
{
    while (newest) {
        object *older = newest->older;
        free(newest);
        newest = older;
    }
}

value vm_real(function *maker, double real)
{
    return allocate((object){.kind = REAL, .maker = maker, .real = real});
}

static double to_real(const function *f, value v)
{
    const object *real = as_object(v, REAL);
    if (v & 1 && !real)
        fail("%s: arithmetic needs numbers", f->name);
    return real ? real->real : (double)((int64_t)v >> 1);
}

static object *to_pair(const function *f, value v, em_access_mode mode)
{
    object *pair = as_object(v, PAIR);
    if (!pair)
        fail("%s: head, tail and set-head need a pair", f->name);
    em_access_log(vm.pairs, pair, mode);
    return pair;
}

static void print(value v)
{
    const object *real = as_object(v, REAL);
    if (real)
        printf("%.10g\n", real->real);
    else if (v & 1)
        puts(as_object(v, PAIR) ? "a pair" : "a function");
    else
        printf("%" PRId64 "\n", (int64_t)v >> 1);
}

/* Gives the result of the operator at `pc`. Integers wrap at 63 bits. */
value vm_operate(value *frame, uint64_t pc)
{
    function *f = function_of(frame);
    value x = frame[f->code[pc].b], y = frame[f->code[pc].c];
    bool integers = !((x | y) & 1);
    switch (f->code[pc].op) {
    case OP_ADD:
        return integers ? x + y : vm_real(f, to_real(f, x) + to_real(f, y));
    case OP_SUBTRACT:
        return integers ? x - y : vm_real(f, to_real(f, x) - to_real(f, y));
    case OP_MULTIPLY:
        return integers ? x * (y >> 1) : vm_real(f, to_real(f, x) * to_real(f, y));
    case OP_LESS:
        return from_integer(integers ? (int64_t)x < (int64_t)y : to_real(f, x) < to_real(f, y));
    case OP_EQUAL:
        if (!as_object(x, REAL) && !as_object(y, REAL))
            return from_integer(x == y);
        return from_integer(to_real(f, x) == to_real(f, y));
    case OP_REMAINDER:
        if (!integers || y == 0)
            fail("%s: %% needs integers, and the second not zero", f->name);
        return (value)((int64_t)x % (int64_t)y);
    case OP_PAIR:
        return allocate((object){.kind = PAIR, .maker = f, .head = x, .tail = y});
    case OP_HEAD:
        return to_pair(f, x, EM_ACCESS_READ)->head;
    case OP_TAIL:
        return to_pair(f, x, EM_ACCESS_READ)->tail;
    case OP_SET_HEAD:
        return to_pair(f, x, EM_ACCESS_WRITE)->head = y;
    default:
        print(x);
        return x;
    }
}
