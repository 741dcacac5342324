/* A small dynamically typed language with three tiers. README.md says in what order to read it. */
#ifndef VM_H
#define VM_H

#include <em/em.h>

#include <stdatomic.h>

/* An integer times two, or an object's address plus one. The integer 0 is false, and ends lists. */
typedef uint64_t value;

typedef enum object_kind { REAL = 1, PAIR, FUNCTION } object_kind;

typedef struct object {
    object_kind kind;
    struct object *older;   /* there is no garbage collector: all are freed at the end */
    struct function *maker; /* the function that allocated it */
    double real;
    value head, tail;
} object;

/* Operands a, b and c are slots of the frame. */
typedef enum opcode {
    OP_CONSTANT, /* a = k */
    OP_MOVE,     /* a = b */
    OP_JUMP,     /* go to k */
    OP_BRANCH,   /* go to k if a is false; b is 1 if that leaves a loop */
    OP_LOOP,     /* the top of a loop, where a running call can change tier */
    OP_CALL,     /* a = call a, whose frame starts at a + 1 with b arguments */
    OP_RETURN,   /* return a; always the last instruction, and only there */
    OP_ADD,      /* from here on, a = b OP c */
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_LESS,
    OP_EQUAL,
    OP_REMAINDER, /* from here on, compiled code leaves all the work to vm_operate() */
    OP_PAIR,
    OP_HEAD,
    OP_TAIL,
    OP_SET_HEAD,
    OP_PRINT
} opcode;

typedef struct instruction {
    opcode op;
    uint32_t a, b, c;
    value k;
    em_counter *counter; /* the interpreter's, at an OP_LOOP */
} instruction;

enum { MAX_NAME = 32, MAX_SLOTS = 64, MAX_LENGTH = 1000, MAX_INLINE_DEPTH = 5 };

enum { AT_ENTRY = MAX_LENGTH }; /* in place of a `pc` */

/* Every tier keeps a call's variables in the same frame of slots, with the function in frame[-1].
 * That is what makes it simple to change tier in the middle of a call. */
typedef value entry_point(value *frame);

typedef struct function {
    object header;
    struct function *next;
    char name[MAX_NAME];
    uint32_t parameters, length;
    instruction code[MAX_LENGTH];

    em_method *method;
    em_counter *entries; /* the interpreter's */

    /* The first tier 1 code is kept for good, for tier 2 to leave to. It can be entered after the
     * probe of each loop, by `pc`, and AT_ENTRY. */
    _Atomic(void *) baseline, baseline_at[MAX_LENGTH + 1];
} function;

typedef struct machine {
    function *functions;
    em_manager *manager;
    em_observer *observer;
    em_collector *calls, *edges, *targets;
    em_access_kind *pairs;
    em_counter *running; /* tells libem where the time goes */
    em_lane lane;        /* of the one thread that runs the program */
    bool raise_allocations;
} machine;

extern machine vm;

static inline value from_integer(int64_t integer)
{
    return (value)integer << 1;
}

static inline value from_object(const object *target)
{
    return (uintptr_t)target + 1;
}

/* NULL unless `v` is an object of that kind. */
static inline object *as_object(value v, object_kind kind)
{
    return v & 1 && ((object *)(v - 1))->kind == kind ? (object *)(v - 1) : NULL;
}

static inline function *function_of(const value *frame)
{
    return (function *)(frame[-1] - 1);
}

/* A method's handle is its function as a value. That is also what a call's value site records, so
 * libem knows which method each target is. */
static inline void *handle_of(const function *f)
{
    return (void *)from_object(&f->header);
}

static inline function *function_for(const em_method *method)
{
    return (function *)as_object((value)em_method_handle(method), FUNCTION);
}

/* vm.c. These end the program. */
__attribute__((format(printf, 1, 2))) _Noreturn void fail(const char *format, ...);
void must(em_status status);

/* parse.c */
void vm_parse(const char *path);
function *vm_find(const char *name);

/* runtime.c */
value vm_real(function *maker, double real);
value vm_operate(value *frame, uint64_t pc);
void vm_free_objects(void);

/* interpret.c */
value vm_call(value *frame, uint64_t argument_count);
value vm_resume(value *frame, uint64_t pc);
value vm_leave_at_poll(value *frame, uint64_t pc); /* compiled code calls these, then returns */
value vm_leave_at_guard(value *frame, uint64_t pc);
void vm_run(function *start);

/* tiers.c */
void vm_create_manager(void);
void vm_register_tiers(void);
void vm_register_function(function *f);

/* baseline.c and speculate.c */
void *compile_baseline(void *context, em_job *job);
void *compile_speculating(void *context, em_job *job);

#endif
