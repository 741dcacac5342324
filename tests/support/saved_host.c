#include "tests/support/saved_host.h"

#include <dirent.h>
#include <ftw.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

static uint64_t host_now_ns(void *context)
{
    return ((saved_host *)context)->now_ns;
}

static bool host_name_value(void *context, em_value_kind kind, uint64_t value, char *name,
                            size_t capacity)
{
    uint64_t number = value - ((saved_host *)context)->first_target;
    snprintf(name, capacity, "target-%" PRIu64, number);
    return kind == EM_VALUE_TARGET && number < SAVED_TARGETS;
}

static bool host_resolve_value(void *context, em_value_kind kind, const char *name, uint64_t *value)
{
    uint64_t number = strtoull(name + strlen("target-"), NULL, 10);
    *value = ((saved_host *)context)->first_target + number;
    return kind == EM_VALUE_TARGET && number != SAVED_TARGETS - 1; /* the last has gone */
}

static bool host_name_site(void *context, const em_method *method, uint32_t key, char *name,
                           size_t capacity)
{
    (void)context;
    (void)method;
    snprintf(name, capacity, "the call");
    return key == SAVED_CALL;
}

static void *host_compile(void *context, em_job *job)
{
    saved_host *host = context;
    size_t used = strlen(host->compiled);
    snprintf(host->compiled + used, sizeof host->compiled - used, "%s ",
             em_method_name(em_job_method(job)));
    host->entries_at_compile = em_snapshot_entries(em_job_snapshot(job));
    host->version = em_job_version(job);
    return host;
}

void saved_host_open(saved_host *host, const em_allocator *allocator)
{
    static uint64_t hosts;
    *host = (saved_host){.first_target = ++hosts << 32, .edge_checksum = 0xabc, .now_ns = 1};
    em_host callbacks = {.size = sizeof callbacks,
                         .context = host,
                         .settings = "decay=0",
                         .allocator = allocator,
                         .now_ns = host_now_ns,
                         .name_value = host_name_value,
                         .name_site = host_name_site,
                         .resolve_value = host_resolve_value};
    CHECK_OK(em_manager_create(&callbacks, &host->manager));
    em_collector_desc desc = {.size = sizeof desc,
                              .type = EM_PROFILE_EDGE,
                              .entry_threshold = SAVED_THRESHOLD,
                              .backedge_threshold = SAVED_THRESHOLD};
    CHECK_OK(em_collector_create(host->manager, &desc, &host->edges));
    desc = (em_collector_desc){.size = sizeof desc, .type = EM_PROFILE_VALUE};
    CHECK_OK(em_collector_create(host->manager, &desc, &host->values));
    em_jit_desc interpreter = {.size = sizeof interpreter,
                               .generates = {host->edges, host->values}};
    em_jit_desc compiler = {.size = sizeof compiler, .context = host, .compile = host_compile};
    CHECK_OK(em_jit_register(host->manager, &interpreter, NULL));
    CHECK_OK(em_jit_register(host->manager, &compiler, NULL));
}

em_method *saved_host_method(saved_host *host, const char *name, uint32_t checksum)
{
    em_method_desc desc = {.size = sizeof desc,
                           .handle = (void *)++host->methods,
                           .name = name,
                           .code_size = 40,
                           .checksum = checksum};
    em_method *method;
    CHECK_OK(em_method_register(host->manager, &desc, &method));
    return method;
}

static void host_instrument(saved_host *host, em_method *method)
{
    static const uint32_t keys[] = {SAVED_LEFT, SAVED_RIGHT, SAVED_LEFT_OUT, SAVED_RIGHT_OUT};
    static const em_flow_edge graph[] = {{0, 1, 0, EM_FLOW_COUNTED},
                                         {0, 2, 0, EM_FLOW_COUNTED},
                                         {1, EM_FLOW_EXIT, 0, EM_FLOW_UNCOUNTABLE},
                                         {2, EM_FLOW_EXIT, 0, EM_FLOW_UNCOUNTABLE}};
    const uint32_t lines[] = {5 + host->lines_moved, 6 + host->lines_moved, 8 + host->lines_moved};
    static const uint32_t sites[] = {SAVED_CALL, SAVED_SIZE};
    static const em_value_kind kinds[] = {EM_VALUE_TARGET, EM_VALUE_INTEGER};
    em_edge_desc edges = {.size = sizeof edges,
                          .keys = keys,
                          .count = 4,
                          .checksum = host->edge_checksum,
                          .edges = graph,
                          .block_count = 3,
                          .file = "diamond.c",
                          .lines = lines};
    em_value_desc values = {.size = sizeof values, .keys = sites, .count = 2, .kinds = kinds};
    em_profile *profile;
    CHECK_OK(em_edge_create(host->edges, method, &edges, &profile));
    CHECK_OK(em_value_create(host->values, method, &values, &profile));
}

void saved_host_run(saved_host *host, em_method *method, uint64_t times, uint32_t arm,
                    uint64_t value)
{
    if (!em_profile_find(host->edges, method))
        host_instrument(host, method);
    const em_profile *edges = em_profile_find(host->edges, method);
    const em_profile *values = em_profile_find(host->values, method);
    em_lane lane = em_lane_current();
    while (times--) {
        em_count(em_profile_counter(edges, arm), lane);
        em_record(em_profile_value_site(values, SAVED_CALL), lane, host->first_target + value);
        em_record(em_profile_value_site(values, SAVED_SIZE), lane, value);
        em_check(em_profile_entry(edges), lane);
    }
}

const char *saved_host_close(saved_host *host, const char *name)
{
    CHECK_OK(em_manager_save(host->manager, saved_path(name)));
    em_manager_destroy(host->manager);
    return saved_path(name);
}

static char scratch[] = "/tmp/em-saved-XXXXXX";
static pid_t scratch_owner;

static int scratch_remove_one(const char *path, const struct stat *facts, int type, struct FTW *at)
{
    (void)facts;
    (void)type;
    (void)at;
    return remove(path);
}

/* A destructor, so that it comes after any exit handler that saves. */
__attribute__((destructor)) static void scratch_remove(void)
{
    if (scratch_owner == getpid())
        nftw(scratch, scratch_remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

const char *saved_path(const char *name)
{
    static char paths[128][80];
    if (!scratch_owner) {
        CHECK(mkdtemp(scratch));
        scratch_owner = getpid();
    }
    size_t i = 0;
    while (*paths[i] && strcmp(paths[i] + sizeof scratch, name) != 0)
        CHECK(++i < sizeof paths / sizeof *paths);
    if (!*paths[i])
        snprintf(paths[i], sizeof *paths, "%s/%s", scratch, name);
    return paths[i];
}

size_t saved_scratch_count(void)
{
    size_t count = 0;
    DIR *folder = opendir(saved_path("."));
    if (!folder)
        abort();
    while (readdir(folder))
        count++;
    closedir(folder);
    return count - 2;
}

void saved_slurp(const char *path, saved_bytes *out)
{
    FILE *stream = fopen(path, "rb");
    if (!stream)
        abort();
    out->size = fread(out->bytes, 1, sizeof out->bytes, stream);
    CHECK(feof(stream));
    fclose(stream);
}

void saved_spill(const char *path, const void *bytes, size_t size)
{
    unlink(path); /* some file systems flush a file that is truncated */
    FILE *stream = fopen(path, "wb");
    if (!stream)
        abort();
    CHECK_EQ(fwrite(bytes, 1, size, stream), size);
    fclose(stream);
}

bool saved_same_bytes(const char *path, const char *other)
{
    static saved_bytes a, b;
    saved_slurp(path, &a);
    saved_slurp(other, &b);
    return a.size == b.size && memcmp(a.bytes, b.bytes, a.size) == 0;
}

saved_view saved_view_open(const char *path, const char *name)
{
    saved_view view;
    size_t index;
    CHECK_OK(em_saved_read(NULL, path, &view.saved));
    CHECK(em_saved_find(view.saved, "", name, 0, &index));
    CHECK_OK(em_saved_method_open(view.saved, index, &view.method));
    return view;
}

void saved_view_close(saved_view view)
{
    em_saved_method_close(view.method);
    em_saved_destroy(view.saved);
}

uint64_t saved_entries(const char *path, const char *name)
{
    saved_view view = saved_view_open(path, name);
    uint64_t entries = em_snapshot_entries(view.method->snapshot);
    saved_view_close(view);
    return entries;
}

const char *saved_merge(const char *name, ...)
{
    em_saved_input inputs[8];
    size_t count = 0;
    va_list paths;
    va_start(paths, name);
    for (const char *path; (path = va_arg(paths, const char *));)
        inputs[count++] = (em_saved_input){path, 1};
    va_end(paths);
    em_saved *sum;
    CHECK_OK(em_saved_merge(NULL, inputs, count, &sum));
    CHECK_OK(em_saved_write(sum, saved_path(name)));
    em_saved_destroy(sum);
    return saved_path(name);
}
