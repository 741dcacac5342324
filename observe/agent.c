#include "observe/agent.h"

#include "base/alloc.h"
#include "base/error.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Arguments ---- */

#define OPTION_SPACE " \t\r\n"

/* A comma ends a value only before another "key=", or at the very end, so paths may hold commas. */
static size_t option_value_length(const char *value)
{
    const char *comma = strchr(value, ',');
    for (; comma; comma = strchr(comma + 1, ',')) {
        const char *after = comma + 1 + strspn(comma + 1, OPTION_SPACE);
        if (!*after)
            break;
        while (isalpha((unsigned char)*after))
            after++;
        if (after[strspn(after, OPTION_SPACE)] == '=')
            break;
    }
    return comma ? (size_t)(comma - value) : strlen(value);
}

static em_status refuse_option(const char *key, size_t length, const emi_option *options,
                               size_t count)
{
    char known[128] = "";
    for (size_t i = 0, used = 0; i < count; i++)
        used += (size_t)snprintf(known + used, sizeof known - used, " %s=", options[i].key);
    return emi_fail(EM_ERR_ARGUMENT, "unknown argument '%.*s'; it takes%s", (int)length, key,
                    count ? known : " none");
}

em_status emi_options_read(const char *args, emi_option *options, size_t count)
{
    while (*(args += strspn(args, OPTION_SPACE ","))) {
        size_t length = strcspn(args, OPTION_SPACE ",="), i = 0;
        while (i < count &&
               (strlen(options[i].key) != length || strncasecmp(args, options[i].key, length) != 0))
            i++;
        if (i == count)
            return refuse_option(args, length, options, count);
        args += length + strspn(args + length, OPTION_SPACE);
        const char *value = *args == '=' ? args + 1 + strspn(args + 1, OPTION_SPACE) : "";
        length = option_value_length(value);
        args = value + length;
        while (length > 0 && strchr(OPTION_SPACE, value[length - 1]))
            length--;
        if (length == 0 || length >= sizeof options[i].value)
            return emi_fail(EM_ERR_ARGUMENT, "%s= needs a value, of under %d bytes", options[i].key,
                            PATH_MAX);
        snprintf(options[i].value, sizeof options[i].value, "%.*s", (int)length, value);
    }
    return EM_OK;
}

em_status emi_option_choose(const emi_option *option, const char *words, unsigned *index)
{
    size_t length = strlen(option->value);
    *index = 0;
    for (const char *word = words; *word; ++*index) {
        size_t word_length = strcspn(word, "|");
        if (word_length == length && strncasecmp(word, option->value, length) == 0)
            return EM_OK;
        word += word_length + (word[word_length] == '|');
    }
    return emi_fail(EM_ERR_ARGUMENT, "%s=%s is not one of %s", option->key, option->value, words);
}

em_status emi_option_flag(const emi_option *option, bool *flag)
{
    unsigned index;
    em_status status = emi_option_choose(option, "no|yes|off|on|false|true|0|1", &index);
    *flag = index % 2;
    return status;
}

em_status emi_option_number(const emi_option *option, uint64_t most, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(option->value, &end, strncasecmp(option->value, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)option->value[0]) || *end || errno || *number > most)
        return emi_fail(EM_ERR_ARGUMENT, "%s=%s is not a whole number up to %" PRIu64, option->key,
                        option->value, most);
    return EM_OK;
}

/* ---- Attaching ---- */

static em_status store_report(emi_agent *agent, const emi_packer *text)
{
    emi_family_file *file = &agent->report;
    const char *path = emi_replace_is_stream(file->path) ? file->path : emi_family_file_own(file);
    if (text->failed)
        return emi_fail(EM_ERR_MEMORY, "cannot write %s: out of memory", path);
    EMI_TRY(emi_replace_file(path, text->bytes, text->length));
    if (agent->incomplete)
        return emi_fail(EM_ERR_MEMORY, "%s is incomplete: out of memory", file->path);
    if (!text->length && agent->desc.why_empty)
        return emi_fail(EM_ERR_NOT_FOUND, "%s is empty: %s", file->path, agent->desc.why_empty);
    return EM_OK;
}

static void write_report(void *state, const em_event *event)
{
    EMI_CALL;
    (void)event;
    emi_agent *agent = state;
    emi_packer text = {.allocator = &agent->observer->allocator};
    agent->desc.pack(agent, &text);
    em_status status = store_report(agent, &text);
    emi_free(text.allocator, text.bytes);
    emi_agent_report(agent, status);
}

static void restart_report(void *state, const em_event *event)
{
    emi_agent *agent = state;
    if (event->fork.phase != EM_FORK_CHILD)
        return;
    agent->desc.restart(agent);
    agent->failed = false;
    agent->report.owner = 0; /* the child may have the id of the process that first wrote it */
}

em_status emi_agent_attach(em_observer *observer, emi_agent_desc desc, emi_agent **out)
{
    emi_agent *agent = emi_alloc(&observer->allocator, 1, desc.bytes);
    if (!agent)
        return emi_fail_memory();
    agent->desc = desc;
    agent->desc.report = NULL; /* the caller's text; `agent->report` has the path */
    agent->observer = observer;
    em_profiler_desc profiler = {.size = sizeof profiler,
                                 .state = agent,
                                 .release = desc.release,
                                 .allocations = desc.allocations};
    em_status status = desc.report ? emi_family_file_prepare(&agent->report, desc.report) : EM_OK;
    if (status == EM_OK)
        status = em_profiler_attach(observer, &profiler, &agent->profiler);
    if (status != EM_OK) {
        emi_agent_free(agent);
        return status;
    }
    if (desc.report) {
        em_profiler_subscribe(agent->profiler, EM_EVENT_FORK, restart_report);
        em_profiler_subscribe(agent->profiler, EM_EVENT_SHUTDOWN, write_report);
    }
    *out = agent;
    return EM_OK;
}

void emi_agent_free(void *state)
{
    const emi_agent *agent = state;
    emi_free(&agent->observer->allocator, state);
}

unsigned emi_every_call(void *state, em_method *method)
{
    (void)state, (void)method;
    return EM_CALLS_ENTER | EM_CALLS_LEAVE;
}

em_status emi_agent_settle(emi_agent *agent, em_status status)
{
    if (status != EM_OK)
        em_profiler_detach(agent->profiler);
    return status;
}

void emi_agent_report(emi_agent *agent, em_status status)
{
    if (status == EM_OK || atomic_exchange(&agent->failed, true))
        return;
    emi_set_error("module %s: %s", agent->desc.name, em_last_error());
    emi_observer_fail(agent->observer, status, em_last_error());
}

/* ---- Files ---- */

em_status emi_directory_make(const char *path, char absolute[PATH_MAX])
{
    int error = 0;
    size_t length = strlen(path);
    for (size_t end = 1; end <= length && end < PATH_MAX && !error; end++) {
        if (path[end] && path[end] != '/')
            continue;
        snprintf(absolute, PATH_MAX, "%.*s", (int)end, path);
        if (mkdir(absolute, 0777) != 0 && errno != EEXIST)
            error = errno;
    }
    if (!realpath(path, absolute))
        return emi_fail(EM_ERR_SYSTEM, "cannot make directory %s: %s", path,
                        strerror(error ? error : errno));
    return EM_OK;
}

int emi_file_append(int file, uint64_t *length, struct iovec *parts, int count)
{
    uint64_t at = *length, end = at;
    for (int i = 0; i < count; i++)
        end += parts[i].iov_len;
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && end > limit.rlim_cur)
        return EFBIG; /* the write would raise a signal that ends the host */
    while (at < end) {
        ssize_t written = pwritev(file, parts, count, (off_t)at);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0) {
            int error = written < 0 ? errno : EIO;
            return ftruncate(file, (off_t)*length) == 0 ? error : errno;
        }
        at += (size_t)written;
        for (; at < end && (size_t)written >= parts->iov_len; parts++, count--)
            written -= (ssize_t)parts->iov_len;
        parts->iov_base = (char *)parts->iov_base + written;
        parts->iov_len -= (size_t)written;
    }
    *length = end;
    return 0;
}
