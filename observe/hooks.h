/* What the manager tells its observer, besides the events that it raises itself. All of these may
 * run callbacks, so the caller holds no lock. None can fail. */
#ifndef EMI_OBSERVE_HOOKS_H
#define EMI_OBSERVE_HOOKS_H

#include <em/observer.h>

/* Keep the list that late subscribers hear, and raise MODULE_LOAD and MODULE_UNLOAD. */
void emi_observer_add_module(em_observer *observer, em_module *module);
void emi_observer_remove_module(em_observer *observer, em_module *module);

/* Call just before the method's memory is freed: delivers its pending samples, unregisters the code
 * that it still has, raises METHOD_UNLOAD and frees its coverage counters. A manager that destroys
 * its observer before it frees its methods need not call this for them. */
void emi_observer_forget_method(em_observer *observer, em_method *method);

/* Receives each sample of a method, with the CPU time and the heat that it stands for, of which
 * either may be 0. It runs on the sampler's thread or on one that is unloading something, so it
 * only queues, and it may see a method that is already unloaded. */
typedef void emi_sample_fn(em_method *method, uint32_t tier, uint64_t cpu_ns, uint64_t heat);
void emi_observer_set_sample_hook(em_observer *observer, emi_sample_fn *hook);

#endif
