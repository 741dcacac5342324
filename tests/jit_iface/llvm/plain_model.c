/* Threads load, call, redefine and unload modules at random under `stress`, and every result has to
 * agree with a model. An argument gives the number of steps, and a second the seed. */
#include "tests/jit_iface/llvm/modules.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 3, QUERIES = 4, VERSIONS = 4, STEPS = 150, CALLS = 300 };

/* Thread t alone redefines base<t>(x), which is x plus a number that grows with each definition. */
typedef struct base_function {
    pthread_rwlock_t calls;       /* read by its callers, and written to unload a definition */
    _Atomic uint64_t least, most; /* the numbers that may be in force */
    em_llvm_module *versions[VERSIONS];
    uint64_t numbers[VERSIONS], last_number;
    int count;
} base_function;

/* query(n) is its own constant, plus base<callee>(0) in the last of n iterations. */
typedef struct query {
    em_llvm_module *module;
    uint64_t constant, calls;
    unsigned callee;
} query;

typedef struct actor {
    unsigned number, seed;
    query queries[QUERIES];
} actor;

static em_llvm *llvm;
static base_function bases[THREADS];
static atomic_int token_holders;
static int steps = STEPS;

static unsigned pick(actor *self, unsigned count)
{
    return (unsigned)rand_r(&self->seed) % count;
}

static void replace_query(actor *self, query *slot)
{
    if (slot->module) {
        CHECK_EQ(*(uint64_t *)address_in(slot->module, "calls"), slot->calls);
        CHECK_OK(em_llvm_unload(slot->module));
    }
    *slot = (query){.constant = pick(self, 1000), .callee = pick(self, THREADS)};
    const char *via = pick(self, 2) ? "base" : "through";
    slot->module =
        add(llvm, false,
            "@calls = internal global i64 0  declare i64 @%s%u(i64)\n"
            "define linkonce_odr i64 @next(i64 %%i) { %%r = add i64 %%i, 1  ret i64 %%r }\n"
            "define internal i64 @query(i64 %%n) {\n"
            "entry:\n"
            "  atomicrmw add ptr @calls, i64 1 monotonic  br label %%loop\n"
            "loop:\n"
            "  %%i = phi i64 [0, %%entry], [%%j, %%loop]\n"
            "  %%r = call i64 @%s%u(i64 %d)  %%j = call i64 @next(i64 %%i)\n"
            "  %%more = icmp ult i64 %%j, %%n  br i1 %%more, label %%loop, label %%end\n"
            "end:\n"
            "  ret i64 %%r\n"
            "}\n",
            via, slot->callee, via, slot->callee, (int)slot->constant);
}

static void call_query(actor *self, query *slot)
{
    base_function *base = &bases[slot->callee];
    function *call = function_in(slot->module, "query");
    for (unsigned left = 1 + pick(self, CALLS); left; left--, slot->calls++) {
        pthread_rwlock_rdlock(&base->calls);
        uint64_t least = base->least, number = call(pick(self, 200)) - slot->constant;
        CHECK(least <= number && number <= base->most);
        pthread_rwlock_unlock(&base->calls);
    }
}

static void unload_version(base_function *base, int place)
{
    pthread_rwlock_wrlock(&base->calls);
    CHECK_OK(em_llvm_unload(base->versions[place]));
    for (base->count--; place < base->count; place++) {
        base->versions[place] = base->versions[place + 1];
        base->numbers[place] = base->numbers[place + 1];
    }
    base->least = base->most = base->count ? base->numbers[base->count - 1] : 0;
    pthread_rwlock_unlock(&base->calls);
}

static void redefine(actor *self)
{
    base_function *base = &bases[self->number];
    if (base->count == VERSIONS || (base->count && !pick(self, 3))) {
        unload_version(base, (int)pick(self, (unsigned)base->count));
        return;
    }
    uint64_t number = base->most = base->numbers[base->count] = ++base->last_number;
    base->versions[base->count++] = add(llvm, true,
                                        "@number = internal global i64 %d\n"
                                        "define i64 @base%u(i64 %%x) { %%n = load volatile i64, "
                                        "ptr @number  %%r = add i64 %%x, %%n  ret i64 %%r }",
                                        (int)number, self->number);
    base->least = number;
}

/* Of the threads that define one name, one at a time succeeds. */
static void contend(void)
{
    em_llvm_module *module;
    em_status status = try_add(llvm, false, "define i64 @token(i64 %x) { ret i64 %x }", &module);
    CHECK(status == EM_OK || status == EM_ERR_EXISTS);
    if (status != EM_OK)
        return;
    CHECK_EQ(++token_holders, 1);
    CHECK_EQ(find(llvm, "token")(7), 7);
    token_holders--;
    CHECK_OK(em_llvm_unload(module));
}

static void *act(void *context)
{
    actor *self = context;
    for (int step = 0; step < steps; step++) {
        query *slot = &self->queries[pick(self, QUERIES)];
        unsigned choice = pick(self, 10);
        if (!slot->module || choice < 2)
            replace_query(self, slot);
        else if (choice < 4)
            redefine(self);
        else if (choice < 5)
            contend();
        else
            call_query(self, slot);
        if (!pick(self, 8)) /* or a busy machine might optimise nothing */
            CHECK_OK(em_manager_wait(em_llvm_manager(llvm), EM_FOREVER));
    }
    for (int i = 0; i < QUERIES; i++)
        if (self->queries[i].module)
            CHECK_OK(em_llvm_unload(self->queries[i].module));
    return NULL;
}

int main(int argc, char **argv)
{
    steps = argc > 1 ? (int)strtol(argv[1], NULL, 10) : STEPS;
    unsigned seed = argc > 2 ? (unsigned)strtol(argv[2], NULL, 10) : 1;
    llvm = create_with((em_llvm_desc){0}, "stress=on, workers=2");
    em_llvm_module *modules[THREADS];
    for (unsigned t = 0; t < THREADS; t++) {
        pthread_rwlock_init(&bases[t].calls, NULL);
        modules[t] =
            add(llvm, false,
                "define i64 @base%u(i64 %%x) { ret i64 %%x }\n"
                "@target = internal global ptr @base%u\n"
                "define i64 @through%u(i64 %%x) {\n"
                "  %%f = load volatile ptr, ptr @target  %%r = call i64 %%f(i64 %%x)  ret i64 %%r\n"
                "}\n",
                t, t, t);
    }
    actor actors[THREADS];
    pthread_t threads[THREADS];
    for (unsigned t = 0; t < THREADS; t++) {
        actors[t] = (actor){.number = t, .seed = seed * THREADS + t};
        pthread_create(&threads[t], NULL, act, &actors[t]);
    }
    for (unsigned t = 0; t < THREADS; t++)
        pthread_join(threads[t], NULL);
    for (unsigned t = 0; t < THREADS; t++) {
        while (bases[t].count)
            unload_version(&bases[t], 0);
        CHECK_OK(em_llvm_unload(modules[t]));
    }
    em_stats stats = {.size = sizeof stats};
    CHECK_OK(em_manager_stats(em_llvm_manager(llvm), &stats));
    CHECK_EQ(stats.methods, 0);
    CHECK(stats.invalidated > 0);
    em_llvm_destroy(llvm);
}
