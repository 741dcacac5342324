/* The gdb module. A debugger finds a list of object files through one symbol, and keeps a
 * breakpoint on another to hear when the list changes. */
#include "base/error.h"
#include "base/hash.h"
#include "observe/agent.h"
#include "observe/modules/executable.h"
#include "observe/modules/symfile.h"

struct jit_code_entry {
    struct jit_code_entry *next_entry, *prev_entry;
    const char *symfile_addr;
    uint64_t symfile_size;
};

struct jit_descriptor {
    uint32_t version, action_flag;
    struct jit_code_entry *relevant_entry, *first_entry;
};

enum { GDB_NO_ACTION, GDB_REGISTER, GDB_UNREGISTER };

/* Exported, so that they survive stripping, and weak, since the host or LLVM may have them too. */
EM_API __attribute__((weak)) struct jit_descriptor __jit_debug_descriptor = {.version = 1};

EM_API __attribute__((weak, noinline)) void __jit_debug_register_code(void)
{
    __asm__ volatile("" ::: "memory");
}

typedef struct gdb_entry {
    struct jit_code_entry link;
    uint64_t code_id;
    UT_hash_handle hh;
} gdb_entry;

typedef struct gdb_agent {
    emi_agent agent;
    gdb_entry *entries; /* gdb_lock */
} gdb_agent;

/* The list is the whole process's, so a fork must find it whole whichever observer is told. */
static emi_mutex gdb_lock = EMI_MUTEX_INIT;

static struct jit_descriptor *gdb_descriptor; /* set once */

static void lock_gdb(void)
{
    emi_mutex_lock(&gdb_lock);
}

static void unlock_gdb(void)
{
    emi_mutex_unlock(&gdb_lock);
}

/* If the executable has a variable of this name, gdb takes it for a copy of every library's and
 * reads it in their place, even if the executable does not export it. */
static void prepare_gdb(void)
{
    gdb_descriptor = emi_executable_variable("__jit_debug_descriptor", sizeof *gdb_descriptor);
    if (!gdb_descriptor)
        gdb_descriptor = &__jit_debug_descriptor;
    pthread_atfork(lock_gdb, unlock_gdb, unlock_gdb);
}

static void notify_gdb_locked(struct jit_code_entry *link, uint32_t action)
{
    gdb_descriptor->relevant_entry = link;
    gdb_descriptor->action_flag = action;
    __jit_debug_register_code();
    gdb_descriptor->action_flag = GDB_NO_ACTION;
}

static bool add_gdb_entry(gdb_agent *gdb, gdb_entry *entry)
{
    const em_allocator *allocator = &gdb->agent.observer->allocator;
    struct jit_code_entry *link = &entry->link;
    EMI_LOCKED(&gdb_lock);
    HASH_ADD(hh, gdb->entries, code_id, sizeof entry->code_id, entry);
    if (!emi_hash_added(entry))
        return false;
    link->next_entry = gdb_descriptor->first_entry;
    if (link->next_entry)
        link->next_entry->prev_entry = link;
    gdb_descriptor->first_entry = link;
    notify_gdb_locked(link, GDB_REGISTER);
    return true;
}

static void remove_gdb_entry_locked(gdb_agent *gdb, gdb_entry *entry)
{
    const em_allocator *allocator = &gdb->agent.observer->allocator;
    struct jit_code_entry *link = &entry->link;
    *(link->prev_entry ? &link->prev_entry->next_entry : &gdb_descriptor->first_entry) =
        link->next_entry;
    if (link->next_entry)
        link->next_entry->prev_entry = link->prev_entry;
    notify_gdb_locked(link, GDB_UNREGISTER);
    HASH_DEL(gdb->entries, entry);
    emi_free(allocator, entry);
}

static void tell_gdb_of_load(void *state, const em_event *event)
{
    EMI_CALL;
    gdb_agent *gdb = state;
    emi_packer out = {.allocator = &gdb->agent.observer->allocator};
    emi_symfile_pack(&out, event->code.code);
    gdb_entry *entry = out.failed ? NULL : emi_alloc(out.allocator, 1, sizeof *entry + out.length);
    if (entry) {
        entry->link.symfile_addr = memcpy(entry + 1, out.bytes, out.length);
        entry->link.symfile_size = out.length;
        entry->code_id = event->code.code->id;
    }
    emi_free(out.allocator, out.bytes);
    if (!entry || !add_gdb_entry(gdb, entry)) {
        emi_free(out.allocator, entry);
        emi_agent_report(&gdb->agent, emi_fail_memory());
    }
}

static void tell_gdb_of_unload(void *state, const em_event *event)
{
    EMI_CALL;
    gdb_agent *gdb = state;
    gdb_entry *entry;
    EMI_LOCKED(&gdb_lock);
    HASH_FIND(hh, gdb->entries, &event->code.code->id, sizeof entry->code_id, entry);
    if (entry)
        remove_gdb_entry_locked(gdb, entry);
}

static void release_gdb(void *state)
{
    gdb_agent *gdb = state;
    lock_gdb();
    while (gdb->entries)
        remove_gdb_entry_locked(gdb, gdb->entries);
    unlock_gdb();
    emi_agent_free(gdb);
}

em_status emi_gdb_load(em_observer *observer, const char *args)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    emi_agent *agent;
    EMI_TRY(emi_options_read(args, NULL, 0));
    emi_agent_desc desc = {"gdb", sizeof(gdb_agent), .release = release_gdb};
    EMI_TRY(emi_agent_attach(observer, desc, &agent));
    pthread_once(&once, prepare_gdb);
    em_profiler_subscribe(agent->profiler, EM_EVENT_CODE_UNLOAD, tell_gdb_of_unload);
    return emi_agent_settle(
        agent, em_profiler_subscribe(agent->profiler, EM_EVENT_CODE_LOAD, tell_gdb_of_load));
}
