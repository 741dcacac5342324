/* The command line, and the reports that it can ask libem for. */
#include "vm.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>

static const char usage[] = "Usage: example-vm [OPTION]... PROGRAM\n"
                            "  --set KEY=VALUE  change one of libem's settings\n"
                            "  --module NAME    load a profiler, such as perfmap or trace:dir=D\n"
                            "  --log            print each compile and deoptimisation\n"
                            "  --report         print each function's state and calls at the end\n"
                            "  --accesses       print how pairs were read and written\n"
                            "  --save FILE      save the profile\n"
                            "  --load FILE      start warm from a saved profile\n";

static void log_event(void *state, const em_event *event)
{
    (void)state;
    if (event->kind == EM_EVENT_DEOPTIMIZE)
        fprintf(stderr, "deoptimise %s: %s\n", em_method_name(event->tier.method),
                event->tier.reason);
    else if (event->kind == EM_EVENT_COMPILE_FAILED)
        fprintf(stderr, "cannot compile %s: %s\n", em_method_name(event->compile.method),
                event->compile.reason);
    else
        fprintf(stderr, "compile %s: %s%s\n", em_method_name(event->compile.method),
                event->compile.jit, event->compile.osr ? ", at a loop" : "");
}

static void start_log(void)
{
    em_profiler *log;
    must(em_profiler_attach(vm.observer, &(em_profiler_desc){.size = sizeof(em_profiler_desc)},
                            &log));
    must(em_profiler_subscribe(log, EM_EVENT_COMPILE_DONE, log_event));
    must(em_profiler_subscribe(log, EM_EVENT_COMPILE_FAILED, log_event));
    must(em_profiler_subscribe(log, EM_EVENT_DEOPTIMIZE, log_event));
}

static void report_function(const function *f)
{
    em_explanation why = {.size = sizeof why};
    must(em_method_explain(f->method, &why));
    fprintf(stderr, "%s: %s\n", f->name, why.text);
    const em_profile *targets = em_profile_find(vm.targets, f->method);
    if (targets)
        must(em_value_dump(targets, stderr));
}

static void report_accesses(void *context, const em_access_count *count)
{
    (void)context;
    printf("%s %s: %" PRIu64 " reads, %" PRIu64 " writes\n", count->kind, count->name, count->reads,
           count->writes);
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"set", 1, NULL, 's'},    {"module", 1, NULL, 'm'},   {"log", 0, NULL, 'l'},
        {"report", 0, NULL, 'r'}, {"accesses", 0, NULL, 'a'}, {"save", 1, NULL, 'S'},
        {"load", 1, NULL, 'L'},   {"help", 0, NULL, 'h'},     {0}};
    const char *save = NULL, *load = NULL;
    bool report = false;
    int option;
    vm_create_manager();
    while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
        if (option == 's')
            must(em_settings_set(vm.manager, optarg));
        else if (option == 'm')
            must(em_observer_load(vm.observer, optarg));
        else if (option == 'l')
            start_log();
        else if (option == 'a')
            em_access_enable_all(vm.manager, true);
        else if (option == 'r')
            report = true;
        else if (option == 'S')
            save = optarg;
        else if (option == 'L')
            load = optarg;
        else
            break;
    }
    if (option != -1 || optind != argc - 1) {
        fputs(usage, option == 'h' ? stdout : stderr);
        em_manager_destroy(vm.manager);
        return option == 'h' ? 0 : 2;
    }

    vm_parse(argv[optind]);
    vm_register_tiers();
    for (function *f = vm.functions; f; f = f->next)
        vm_register_function(f);
    if (load) { /* last, since this queues compiles, and they may inline any function */
        must(em_manager_load(vm.manager, load));
        must(em_manager_wait(vm.manager, EM_FOREVER));
    }
    vm_run(vm_find("main"));

    for (function *f = vm.functions; f && report; f = f->next)
        report_function(f);
    must(em_access_visit(vm.manager, report_accesses, NULL));
    if (save)
        must(em_manager_save(vm.manager, save));
    must(em_manager_shutdown(vm.manager, EM_FOREVER));
    em_manager_destroy(vm.manager);
    vm_free_objects();
    for (function *next; vm.functions; vm.functions = next) {
        next = vm.functions->next;
        free(vm.functions);
    }
    return 0;
}
