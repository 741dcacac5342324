/* What a language runtime asks of the engine: symbols on demand, stack maps and its own passes. */
#include "tests/jit_iface/llvm/modules.h"

static uint64_t triple(uint64_t x)
{
    return 3 * x;
}

/* level<N>(x) is level<N-1>(x) + 1, and is generated when something needs it. */
static void *generate(void *context, em_llvm *llvm, const char *name)
{
    em_llvm_module **made = context;
    if (strcmp(name, "level0") == 0)
        return (void *)(uintptr_t)triple;
    if (strncmp(name, "level", 5) != 0)
        return NULL;
    int level = name[5] - '0';
    CHECK(!made[level]);
    made[level] = add(llvm, false,
                      "declare i64 @level%d(i64)\n"
                      "define i64 @%s(i64 %%x) { %%a = call i64 @level%d(i64 %%x)  %%b = add i64 "
                      "%%a, 1  ret i64 %%b }",
                      level - 1, name, level - 1);
    return NULL;
}

static void the_host_supplies_symbols_as_they_are_needed(void)
{
    em_llvm_module *made[10] = {0};
    em_llvm *llvm = create_with((em_llvm_desc){.context = (void *)made, .resolve = generate}, "");
    em_llvm_module *user =
        add(llvm, false, "%s",
            "declare i64 @level3(i64)  declare i64 @level2(i64)  declare i64 @labs(i64)\n"
            "define i64 @use(i64 %x) { %a = call i64 @labs(i64 %x)  %b = call i64 @level3(i64 %a)  "
            "ret i64 %b }");
    CHECK_EQ(find(llvm, "use")((uint64_t)-5), 18);
    CHECK(made[1] && made[2] && made[3] && !made[4]);
    CHECK_EQ(em_llvm_unload(made[3]), EM_ERR_BUSY);
    CHECK_OK(em_llvm_unload(user));
    CHECK_OK(em_llvm_unload(made[3]));
    em_llvm_destroy(llvm);
}

/* ---- A collector that moves one object ---- */

/* Version 3 of LLVM's format, for one function with no large constants and no live-outs. */
typedef struct safepoint {
    uint64_t id;
    uint32_t offset;
    uint16_t flags, location_count;
    struct {
        uint8_t kind, reserved;
        uint16_t bytes, dwarf_register, more_reserved;
        int32_t offset;
    } locations[];
} safepoint;

typedef struct stack_map {
    uint8_t version, reserved[3];
    uint32_t functions, constants, records;
    uint64_t function, frame_bytes, function_records;
} stack_map;

static const safepoint *safepoint_at(const stack_map *map, uintptr_t address)
{
    CHECK(map->version == 3 && map->functions == 1 && map->constants == 0);
    const safepoint *point = (const void *)(map + 1);
    for (uint32_t left = map->records; map->function + point->offset != address;) {
        CHECK(--left);
        point =
            (const void *)(((uintptr_t)&point->locations[point->location_count] + 7) / 8 * 8 + 8);
    }
    return point;
}

static const stack_map *maps[2];
static int map_count;
static uint64_t old_object = 1, new_object = 2;

static void note_maps(void *context, em_llvm_module *module, const void *section, size_t bytes)
{
    (void)context;
    CHECK(module && bytes >= sizeof(stack_map) && map_count < 2);
    maps[map_count++] = section;
}

static __attribute__((noinline)) void collect(void)
{
    enum { INDIRECT = 3, RSP = 7 };
    const safepoint *point =
        safepoint_at(maps[map_count - 1], (uintptr_t)__builtin_return_address(0));
    CHECK_EQ(point->id, 42);
    char *stack = (char *)__builtin_frame_address(0) + 2 * sizeof(void *);
    for (size_t i = 0; i < point->location_count; i++) {
        if (point->locations[i].kind != INDIRECT)
            continue;
        CHECK_EQ(point->locations[i].dwarf_register, RSP);
        *(uint64_t **)(stack + point->locations[i].offset) = &new_object;
    }
}

static void each_tier_has_stack_maps_that_let_an_object_move(void)
{
    em_llvm *llvm =
        create_with((em_llvm_desc){.stack_maps = note_maps}, "workers=0, llvm.watch=off");
    CHECK_OK(em_llvm_define(llvm, "collect", (void *)(uintptr_t)collect));
    add(llvm, false, "%s",
        "declare void @collect()\n"
        "define i64 @read(ptr addrspace(1) %first, i64 %count) gc \"statepoint-example\" {\n"
        "entry:\n"
        "  br label %loop\n"
        "loop:\n"
        "  %i = phi i64 [0, %entry], [%next, %latch]\n"
        "  %object = phi ptr addrspace(1) [%first, %entry], [%current, %latch]\n"
        "  %due = icmp eq i64 %i, 50000\n"
        "  br i1 %due, label %safepoint, label %latch\n"
        "safepoint:\n"
        "  %token = call token (i64, i32, ptr, i32, i32, ...) "
        "@llvm.experimental.gc.statepoint.p0(\n"
        "      i64 42, i32 0, ptr elementtype(void ()) @collect, i32 0, i32 0, i32 0, i32 0)\n"
        "      [\"gc-live\"(ptr addrspace(1) %object)]\n"
        "  %moved = call ptr addrspace(1) @llvm.experimental.gc.relocate.p1(token %token, i32 0, "
        "i32 0)\n"
        "  br label %latch\n"
        "latch:\n"
        "  %current = phi ptr addrspace(1) [%object, %loop], [%moved, %safepoint]\n"
        "  %next = add i64 %i, 1  %more = icmp ult i64 %next, %count\n"
        "  br i1 %more, label %loop, label %end\n"
        "end:\n"
        "  %value = load i64, ptr addrspace(1) %current  ret i64 %value\n"
        "}\n");
    uint64_t (*read)(uint64_t *, uint64_t) =
        (uint64_t (*)(uint64_t *, uint64_t))(void (*)(void))find(llvm, "read");
    for (int tier = 0; tier < 2; tier++) {
        CHECK_EQ(read(&old_object, 10), 1);
        CHECK_EQ(map_count, tier + 1);
        CHECK_EQ(read(&old_object, 60000), 2);
        optimize(llvm, "read");
    }
    em_llvm_destroy(llvm);
}

static uint64_t *root;

static void move_root(void)
{
    ++*root;
}

static void a_collector_may_change_a_static_through_the_bounds(void)
{
    em_llvm *llvm = create_with((em_llvm_desc){0}, "llvm.watch=off");
    CHECK_OK(em_llvm_define(llvm, "move", (void *)(uintptr_t)move_root));
    size_t bytes;
    root = em_llvm_module_data(
        add(llvm, false, "%s",
            "@root = internal global i64 0  declare void @move()\n"
            "define i64 @use(i64) { call void @move()  %r = load i64, ptr @root  ret i64 %r }"),
        &bytes);
    CHECK(bytes >= sizeof *root);
    CHECK_EQ(find(llvm, "use")(0), 1);
    optimize(llvm, "use");
    CHECK_EQ(find(llvm, "use")(0), 2);
    em_llvm_destroy(llvm);
}

/* ---- Passes ---- */

static uint64_t tier_zero(void)
{
    return 0;
}

/* Folds each call of tier() into the value that `context` gives, which may be of the wrong type. */
static void fold_tier(void *context, LLVMModuleRef unit)
{
    LLVMValueRef tier = LLVMGetNamedFunction(unit, "tier");
    LLVMValueRef call = LLVMGetUser(LLVMGetFirstUse(tier)),
                 user = LLVMGetUser(LLVMGetFirstUse(call));
    LLVMSetOperand(
        user, 0,
        LLVMConstInt(LLVMIntTypeInContext(LLVMGetModuleContext(unit), *(unsigned *)context), 1,
                     false));
    LLVMInstructionEraseFromParent(call);
}

static void the_hosts_passes_run_in_the_optimising_tier(unsigned width)
{
    em_llvm *llvm =
        create_with((em_llvm_desc){.context = &width, .optimize = fold_tier}, "llvm.watch=off");
    CHECK_OK(em_llvm_define(llvm, "tier", (void *)(uintptr_t)tier_zero));
    add(llvm, false, "%s",
        "declare i64 @tier()  define i64 @ask(i64) { %r = call i64 @tier()  ret i64 %r }");
    CHECK_EQ(find(llvm, "ask")(0), 0);
    em_status status = em_method_request(method_named(llvm, "ask"), EM_TIER_TOP, EM_URGENCY_NOW);
    CHECK_EQ(status == EM_OK, width == 64);
    em_manager_await_installs(em_llvm_manager(llvm));
    CHECK_EQ(find(llvm, "ask")(0), width == 64);
    em_llvm_destroy(llvm);
}

int main(void)
{
    the_host_supplies_symbols_as_they_are_needed();
    each_tier_has_stack_maps_that_let_an_object_move();
    a_collector_may_change_a_static_through_the_bounds();
    the_hosts_passes_run_in_the_optimising_tier(64);
    the_hosts_passes_run_in_the_optimising_tier(32); /* invalid IR leaves it in tier 0 */
}
