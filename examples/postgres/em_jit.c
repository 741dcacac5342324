/* A JIT provider for PostgreSQL 15. Each expression starts in the interpreter, and goes to the
 * stock provider, llvmjit, in the middle of the query if libem finds that it will pay. */
#include <postgres.h>

#include <executor/execExpr.h>
#include <executor/executor.h>
#include <fmgr.h>
#include <jit/jit.h>
#include <nodes/makefuncs.h>
#include <utils/guc.h>

#include <em/em.h>

PG_MODULE_MAGIC;

/* A method. It is in the same memory context as its ExprState, and so lasts as long. */
typedef struct expression {
    int32_t ticks;
    ExprStateEvalFunc interpret;
    ExprState *state;
    MemoryContext memory;
    ResourceOwner owner; /* when the plan was started; by a later fetch, another may be current */
    em_method_desc desc;
    MemoryContextCallback end;
} expression;

static em_manager *manager;
static JitProviderCallbacks llvmjit; /* loaded for the first compile, since LLVM is slow to load */
static bool compile_threw;

/* llvmjit puts off most of its work until a function of the module is first called. Calling a
 * constant that is in the same module has that done now, where libem can time it. */
static void finish_module(PlanState *parent)
{
    ExprState *constant = ExecInitExpr((Expr *)makeBoolConst(true, false), NULL);
    bool is_null;
    constant->parent = parent;
    llvmjit.compile_expr(constant);
    ExecEvalExpr(constant, GetPerTupleExprContext(parent->state), &is_null);
}

static void hand_to_llvmjit(const expression *hot)
{
    if (!llvmjit.compile_expr)
        ((JitProviderInit)load_external_function("$libdir/llvmjit", "_PG_jit_provider_init", true,
                                                 NULL))(&llvmjit);
    /* Unoptimised code is hardly faster than the interpreter. */
    PlanState *parent = hot->state->parent;
    parent->state->es_jit_flags |= (jit_optimize_above_cost >= 0 ? PGJIT_OPT3 : 0) |
                                   (jit_inline_above_cost >= 0 ? PGJIT_INLINE : 0);
    llvmjit.compile_expr(hot->state);
    finish_module(parent);
}

/* An error is a longjmp, which must not cross libem. It is caught here, and trip() throws it on. */
static void *compile(void *context, em_job *job)
{
    (void)context;
    expression *hot = em_method_handle(em_job_method(job));
    ResourceOwner owner = CurrentResourceOwner;
    MemoryContext memory = MemoryContextSwitchTo(hot->memory);
    CurrentResourceOwner = hot->owner;
    PG_TRY();
    hand_to_llvmjit(hot);
    PG_CATCH();
    compile_threw = true;
    PG_END_TRY();
    CurrentResourceOwner = owner;
    MemoryContextSwitchTo(memory);
    return compile_threw ? NULL : hot;
}

static pg_noinline Datum trip(expression *running, ExprContext *row, bool *is_null)
{
    em_tick32_trip(manager, &running->desc, EM_SITE_NONE, &running->ticks);
    if (compile_threw) {
        compile_threw = false;
        PG_RE_THROW();
    }
    return running->interpret(running->state, row, is_null);
}

/* llvmjit replaces this function in the ExprState, so compiled code pays nothing for it. */
static Datum evaluate(ExprState *state, ExprContext *row, bool *is_null)
{
    expression *running = state->evalfunc_private;
    if (em_tick32(&running->ticks, 1))
        return trip(running, row, is_null);
    return running->interpret(state, row, is_null);
}

/* The interpreter's own check that the columns still have the types that were planned. */
static Datum evaluate_first(ExprState *state, ExprContext *row, bool *is_null)
{
    CheckExprStillValid(state, row);
    state->evalfunc = evaluate;
    return evaluate(state, row, is_null);
}

/* PostgreSQL frees the code itself, with the query's JIT context. */
static void forget(void *ended)
{
    em_method *method = em_method_find(manager, ended);
    if (method && em_method_unload(method) == EM_OK)
        em_manager_reclaim(manager, EM_MARK_NOW);
}

/* The user's settings come first, so that they cannot move a compile to another thread. */
static void create_manager(void)
{
    const char *settings = GetConfigOption("em_jit.settings", true, false);
    em_host host = {.size = sizeof host,
                    .settings = psprintf("%s\nworkers=0, sync=on", settings ? settings : "")};
    em_jit_desc interpreter = {.size = sizeof interpreter, .name = "interpreter"};
    /* Each parallel worker is a new process, so the first decision rests on these guesses for an
     * expression of size 100. No time is reported: most of a slow expression's is in the functions
     * and subqueries that it calls, which compiling does not speed up, so size is the better guide.
     */
    em_jit_desc compiler = {.size = sizeof compiler,
                            .name = "llvmjit",
                            .compile = compile,
                            .compile_ns = 50000000,
                            .speedup = 2,
                            .startup_ns = 60000000,
                            .serial = true};
    em_manager *made;
    if (em_manager_create(&host, &made) || em_jit_register(made, &interpreter, NULL) ||
        em_jit_register(made, &compiler, NULL)) {
        em_manager_destroy(made);
        ereport(ERROR, errmsg("em_jit cannot start: %s", em_last_error()));
    }
    manager = made;
}

/* A step that unpacks a row does about a step's work for each column. */
static uint32_t size_of(ExprState *state)
{
    int size = state->steps_len;
    for (ExprEvalStep *step = state->steps; step < state->steps + state->steps_len; step++) {
        ExprEvalOp op = ExecEvalStepOp(state, step);
        if (op != EEOP_INNER_FETCHSOME && op != EEOP_OUTER_FETCHSOME && op != EEOP_SCAN_FETCHSOME)
            break; /* those come first */
        size += step->d.fetch.last_var;
    }
    return (uint32_t)size;
}

static bool start_in_interpreter(ExprState *state)
{
    if (!manager)
        create_manager();
    ExecReadyInterpretedExpr(state);
    if (!(state->flags & EEO_FLAG_DIRECT_THREADED))
        return true; /* it is so simple that the interpreter has a function just for it */

    expression *new = palloc(sizeof *new);
    *new =
        (expression){.interpret = (ExprStateEvalFunc)state->evalfunc_private,
                     .state = state,
                     .memory = CurrentMemoryContext,
                     .owner = CurrentResourceOwner,
                     .desc = {.size = sizeof new->desc, .handle = new, .code_size = size_of(state)},
                     .end = {.func = forget, .arg = new}};
    MemoryContextRegisterResetCallback(new->memory, &new->end);
    state->evalfunc = evaluate_first;
    state->evalfunc_private = new;
    return true;
}

/* Only llvmjit makes JIT contexts, so it is loaded by now. */
static void release_context(JitContext *context)
{
    llvmjit.release_context(context);
}

static void reset_after_error(void)
{
    if (llvmjit.reset_after_error)
        llvmjit.reset_after_error();
}

void _PG_jit_provider_init(JitProviderCallbacks *cb)
{
    *cb = (JitProviderCallbacks){reset_after_error, release_context, start_in_interpreter};
}
