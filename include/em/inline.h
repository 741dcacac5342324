/* Inlining: a planner that any JIT can use, and the record of what was inlined where.
 *
 * The planner is a pure function of what the host describes. It calls nothing back but `method_of`,
 * and asks only for the bodies that it may inline:
 *
 *     em_plan_create(root, NULL, &plan);
 *     for (em_method *method; (method = em_plan_wanted(plan));)
 *         em_plan_describe(plan, describe(method));
 *     emit(em_plan_root(plan));
 *
 * Sizes are in the units of em_method_size(); the defaults suit about one instruction a unit. */
#ifndef EM_INLINE_H
#define EM_INLINE_H

#include <em/job.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- What the host describes. Elements of arrays have no size field, and will not grow. ---- */

typedef enum em_operand_kind {
    EM_OPERAND_UNKNOWN,
    EM_OPERAND_CONSTANT,  /* `value`, as a value site would record it */
    EM_OPERAND_PARAMETER, /* the caller's own parameter number `value`, from 0 */
    EM_OPERAND_GUARDED    /* only in a plan: `value`, once the host has tested for it */
} em_operand_kind;

typedef struct em_operand {
    em_operand_kind kind;
    uint64_t value;
} em_operand;

typedef struct em_call {
    uint32_t key;                   /* the host's name for it within the body */
    uint32_t line;                  /* or 0 */
    double count;                   /* in the same counts as the body's `entries` */
    em_method *callee;              /* or NULL if the call is indirect; then these two may tell: */
    em_operand target;              /* what it calls, */
    const em_value_counts *targets; /* and what it has called; NULL forbids guards */
    const em_operand *arguments;
    uint32_t argument_count;
    bool forbidden; /* the host cannot inline anything here */
} em_call;

typedef struct em_parameter {
    double gain;                   /* the work that each entry saves if it is a constant */
    const em_value_counts *values; /* that it has had; NULL forbids a guard */
} em_parameter;

typedef struct em_body {
    size_t size;
    uint32_t code_size; /* of what would be compiled, which may leave out cold code */
    double entries;
    double busiest; /* the count of its busiest block; by default, of its entry or busiest call */
    const em_call *calls;
    uint32_t call_count;
    const em_parameter *parameters;
    uint32_t parameter_count;

    /* Value sites whose operand the caller may decide, such as a callback in a struct that it
     * passes. If these or `parameters` are polluted, the plan may ask for a split. */
    const em_value_counts *const *caller_sites;
    uint32_t caller_site_count;

    bool forbidden;  /* the host cannot inline it into this root */
    bool optimized;  /* it has optimised code of its own, so inlining it spares no compile */
    bool is_context; /* it was made by em_method_split(), so it is not split again */
} em_body;

/* Zero takes the default. */
typedef struct em_plan_options {
    size_t size;
    const em_allocator *allocator;
    uint32_t budget;         /* for callees, besides as much again as the root's size: 1000 */
    uint32_t largest_callee; /* at the busiest call, with no constant arguments: 250 */
    uint32_t tiny_callee;    /* which is no bigger than its call: 12 */
    uint32_t most_depth;     /* 12 */
    uint32_t split_budget;   /* the sizes of the callees to split, in all; the default is none */

    /* The method that `call` reaches if its target is `value`, or NULL if there is none or the call
     * does not suit it. Without this, a target's value is its method's handle. */
    em_method *(*method_of)(void *context, const em_call *call, uint64_t value);
    void *context;
} em_plan_options;

/* ---- What it gets ---- */

typedef enum em_verdict {
    EM_VERDICT_INLINED,
    EM_VERDICT_FORBIDDEN, /* by the host */
    EM_VERDICT_NEVER_RAN,
    EM_VERDICT_NO_TARGET, /* an indirect call with no target that is worth a guard */
    EM_VERDICT_TOO_LARGE, /* for how often it is called here */
    EM_VERDICT_TOO_DEEP,
    EM_VERDICT_RECURSIVE,
    EM_VERDICT_OVER_BUDGET,
    EM_VERDICT_SPLIT, /* profile this call apart: call a context from em_method_split() */
    EM_VERDICT_HELD   /* the callee is forced below the job's tier, or is unloaded */
} em_verdict;

/* The root, or one target of one call in an inlined copy of a body. */
typedef struct em_plan_node {
    em_method *method; /* NULL if the target is unknown */
    em_verdict verdict;
    const struct em_plan_node *caller; /* NULL in the root, as is `call` */
    const em_call *call;
    const struct em_plan_node *next; /* the call's next guarded target, or NULL */
    em_operand target;               /* of an indirect call: a constant, or a value to guard on */
    double share;                    /* of the call's executions */
    double count;                    /* of this node's, in the root's counts */
    uint32_t code_size;              /* the body's, or the method's if the body was not asked for */
    uint32_t depth;

    /* Only if it is inlined: */
    const em_body *body;
    double scale;                            /* from the body's counts to the root's */
    const em_operand *arguments;             /* by parameter: unknown, constant or guarded */
    const struct em_plan_node *const *calls; /* by call of `body`: its first node */
} em_plan_node;

typedef struct em_plan em_plan;

/* Starts a plan for `root`. `options` may be NULL.
 * Owner:   the caller, who destroys it. `options` is copied.
 * Threads: any, and one at a time for each plan; so too for the next four functions.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_MEMORY; `*out` is then NULL. */
EM_API em_status em_plan_create(em_method *root, const em_plan_options *options, em_plan **out);
EM_API void em_plan_destroy(em_plan *plan);

/* The method whose body the planner needs now: the root first, and none twice. NULL once the plan
 * is complete or has failed. */
EM_API em_method *em_plan_wanted(const em_plan *plan);

/* Gives that body, and plans as far as it then can. A whole plan takes O(n log n) time for n calls.
 * Owner:   `body` is copied, but the arrays that it points to must outlast the plan.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_STATE (none is wanted), EM_ERR_MEMORY; the plan has failed. */
EM_API em_status em_plan_describe(em_plan *plan, const em_body *body);

/* The tree, which lasts as long as the plan; NULL unless the plan is complete. */
EM_API const em_plan_node *em_plan_root(const em_plan *plan);

/* The node after `node` in preorder, or NULL. */
EM_API const em_plan_node *em_plan_next(const em_plan_node *node);

/* A verdict in a few words, such as "too large". */
EM_API const char *em_verdict_name(em_verdict verdict);

/* ---- In a compile. Threads: as in <em/job.h>. ---- */

/* As em_plan_create(), for the job's method. The plan also refuses callees that are held in a lower
 * tier, splits only what the setting `context.budget` has room for, and by default uses the
 * manager's allocator. It is destroyed before the job ends.
 *
 * Once the plan is complete, the job's code is taken to follow it. Each callee that it inlines is
 * recorded as by em_job_inline(), and is cooled if the plan takes over much of its use. */
EM_API em_status em_job_plan(em_job *job, const em_plan_options *options, em_plan **out);

/* Records that the job's code depends on the body of `callee`. The code is then invalidated when
 * the callee is unloaded, forced below the job's tier, or invalidated with EM_VERSION_ALL and no
 * site. If that has happened since the job began, the job is cancelled.
 * Owner:   unchanged.
 * Errors:  EM_ERR_ARGUMENT; EM_ERR_MEMORY, after which the job has failed. */
EM_API em_status em_job_inline(em_job *job, em_method *callee);

/* The same for code that still calls `callee`, but relies on its body, as on its having no side
 * effects. Explanations and saved profiles then do not say that it was inlined.
 * Owner:   unchanged.
 * Errors:  as em_job_inline(). */
EM_API em_status em_job_depend(em_job *job, em_method *callee);

/* Registers a context: a second method with the body of `method`, for the one call that has `key`
 * in `caller`. It is named METHOD@CALLER:KEY, and is profiled, compiled and saved like any other.
 * The host makes that call go to it, and describes it as the callee from then on.
 * Owner:   the manager. It is in the module of `method`, and is unloaded with `method`.
 * Threads: any.
 * Errors:  those of em_method_register(); EM_ERR_LIMIT (`context.budget`). `*out` is then NULL. */
EM_API em_status em_method_split(em_method *method, const em_method *caller, uint32_t key,
                                 void *handle, em_method **out);

#ifdef __cplusplus
}
#endif

#endif
