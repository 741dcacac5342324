/* Introduces the VM to libem: its tiers, what each counts, and its functions. */
#include "native.h"

/* The access log adds up the pairs that have the same name. */
static em_access_naming name_pair(void *context, const void *pair, char *name, size_t capacity)
{
    (void)context;
    snprintf(name, capacity, "made by %s", ((const object *)pair)->maker->name);
    return EM_ACCESS_NAMED;
}

void vm_create_manager(void)
{
    em_host host = {.size = sizeof host, .settings = "workers=1"};
    must(em_manager_create(&host, &vm.manager));
    vm.observer = em_manager_observer(vm.manager);
    em_access_desc pairs = {.size = sizeof pairs, .name = "pair", .name_subject = name_pair};
    must(em_access_declare(vm.manager, &pairs, &vm.pairs));
}

void vm_register_tiers(void)
{
    em_collector_desc calls = {.size = sizeof calls, .type = EM_PROFILE_ENTRY_BACKEDGE};
    em_collector_desc edges = {.size = sizeof edges, .type = EM_PROFILE_EDGE};
    em_collector_desc targets = {.size = sizeof targets, .type = EM_PROFILE_VALUE};
    must(em_collector_create(vm.manager, &calls, &vm.calls));
    must(em_collector_create(vm.manager, &edges, &vm.edges));
    must(em_collector_create(vm.manager, &targets, &vm.targets));

    /* When a method crosses a threshold in what one tier generates, libem asks for the next. */
    em_jit_desc tiers[] = {{.name = "interpreter", .generates = {vm.calls}},
                           {.name = "baseline",
                            .compile = compile_baseline,
                            .discard = native_discard,
                            .generates = {vm.edges, vm.targets},
                            .osr = true},
                           {.name = "speculating",
                            .compile = compile_speculating,
                            .discard = native_discard,
                            .uses = {vm.edges, vm.targets},
                            .osr = true}};
    for (size_t i = 0; i < sizeof tiers / sizeof *tiers; i++) {
        tiers[i].size = sizeof tiers[i];
        must(em_jit_register(vm.manager, &tiers[i], NULL));
    }
    vm.running = em_manager_running(vm.manager);
    if (!vm.running)
        fail("%s", em_last_error());
    vm.raise_allocations = em_allocations_wanted(vm.observer);
}

void vm_register_function(function *f)
{
    /* Each loop is a site: it has its own counter, and can get code that starts there. */
    uint32_t loops[MAX_LENGTH];
    em_backedge_desc sites = {.size = sizeof sites, .site_keys = loops};
    em_method_desc desc = {
        .size = sizeof desc, .handle = handle_of(f), .name = f->name, .code_size = f->length};
    for (uint32_t pc = 0; pc < f->length; pc++) {
        desc.checksum = desc.checksum * 31 + f->code[pc].op;
        if (f->code[pc].op == OP_LOOP)
            loops[sites.site_count++] = pc;
    }
    em_profile *profile;
    must(em_method_register(vm.manager, &desc, &f->method));
    must(em_backedge_create(vm.calls, f->method, &sites, &profile));
    f->entries = em_profile_entry(profile);
    for (size_t i = 0; i < sites.site_count; i++)
        f->code[loops[i]].counter = em_profile_counter(profile, loops[i]);
}
