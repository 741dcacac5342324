/* How a job starts a plan. */
#ifndef EMI_EM_INLINE_PLAN_H
#define EMI_EM_INLINE_PLAN_H

#include <em/inline.h>

/* What a job adds to the host's options. */
typedef struct emi_plan_limits {
    const em_allocator *allocator; /* unless the host gives one */
    uint64_t context_room;
    bool (*allows)(const em_job *job, const em_method *callee);
    em_status (*completed)(em_job *job, const em_plan_node *root);
    em_job *job;
} emi_plan_limits;

em_status emi_plan_create(em_method *root, const em_plan_options *options,
                          const emi_plan_limits *limits, em_plan **out);

#endif
