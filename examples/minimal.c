/* An interpreter gains tiering. Its functions are strings of operations on one number, and its
 * "compiler" folds a string into one multiply and one add. libem decides when that is worth it. */
#include <em/em.h>

#include <stdlib.h>

typedef struct function {
    const char *name, *operations;
    int16_t ticks; /* libem's counter; zero is all that it needs */
    const struct compiled *code;
} function;

typedef struct compiled {
    uint64_t scale, offset;
} compiled;

static uint64_t interpret(const function *f, uint64_t x)
{
    for (const char *op = f->operations; *op; op++)
        x = *op == '+' ? x + 1 : *op == '-' ? x - 1 : x * 3;
    return x;
}

static void *compile(void *context, em_job *job)
{
    (void)context;
    const function *f = em_method_handle(em_job_method(job));
    compiled *code = malloc(sizeof *code);
    if (code) /* otherwise libem tries again later */
        *code = (compiled){interpret(f, 1) - interpret(f, 0), interpret(f, 0)};
    printf("compiled %s\n", f->name);
    return code;
}

static void discard(void *context, em_method *method, void *code)
{
    (void)context, (void)method;
    free(code);
}

static uint64_t call(em_manager *manager, function *f, uint64_t x)
{
    if (!f->code && em_tick16(&f->ticks, 1)) {
        em_method_desc desc = {.size = sizeof desc, .handle = f, .name = f->name};
        f->code = em_tick16_trip(manager, &desc, EM_SITE_NONE, &f->ticks);
    }
    return f->code ? x * f->code->scale + f->code->offset : interpret(f, x);
}

int main(void)
{
    em_manager *manager;
    em_host host = {.size = sizeof host, .settings = "sync=on"};
    em_jit_desc tier0 = {.size = sizeof tier0, .name = "interpreter"};
    em_jit_desc tier1 = {.size = sizeof tier1, .compile = compile, .discard = discard};
    if (em_manager_create(&host, &manager) || em_jit_register(manager, &tier0, NULL) ||
        em_jit_register(manager, &tier1, NULL))
        return fprintf(stderr, "%s\n", em_last_error()), 1;

    function hot = {.name = "hot", .operations = "+*+*-"},
             cold = {.name = "cold", .operations = "*"};
    uint64_t x = call(manager, &cold, 1);
    for (int i = 0; i < 1000000; i++)
        x = call(manager, &hot, x) % 1000003;
    printf("result %d\n", (int)x);
    em_manager_destroy(manager);
}
