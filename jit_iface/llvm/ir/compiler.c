#include "jit_iface/llvm/ir/compiler.h"

#include "base/alloc.h"
#include "base/runner.h"
#include "jit_iface/llvm/state/lifetime.h"
#include "jit_iface/llvm/threads/fork_gate.h"
#include "jit_iface/llvm/threads/threads.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/DebugInfo.h>

#include <stdio.h>
#include <stdlib.h>

/* ---- Intrinsics ---- */

static const struct {
    const char *name;
    emi_intrinsic role;
} intrinsic_roles[] = {
    {"llvm.lifetime.start", EMI_INTRINSIC_LIFETIME},
    {"llvm.lifetime.end", EMI_INTRINSIC_LIFETIME},
    {"llvm.dbg.declare", EMI_INTRINSIC_DROPPED},
    {"llvm.dbg.value", EMI_INTRINSIC_DROPPED},
    {"llvm.dbg.assign", EMI_INTRINSIC_DROPPED},
    {"llvm.dbg.label", EMI_INTRINSIC_DROPPED},
    {"llvm.expect", EMI_INTRINSIC_EXPECT},
    {"llvm.expect.with.probability", EMI_INTRINSIC_EXPECT},
    {"llvm.fmuladd", EMI_INTRINSIC_MULTIPLY_ADD},
    {"llvm.memcpy", EMI_INTRINSIC_MEMORY},
    {"llvm.memmove", EMI_INTRINSIC_MEMORY},
    {"llvm.memset", EMI_INTRINSIC_MEMORY},
    {"llvm.stacksave", EMI_INTRINSIC_STACK_SAVE},
    {"llvm.stackrestore", EMI_INTRINSIC_STACK_RESTORE},
    {"llvm.eh.typeid.for", EMI_INTRINSIC_TYPE_ID},
    {"llvm.va_start", EMI_INTRINSIC_OWN_FRAME},
    {"llvm.returnaddress", EMI_INTRINSIC_OWN_FRAME},
    {"llvm.addressofreturnaddress", EMI_INTRINSIC_OWN_FRAME},
    {"llvm.frameaddress", EMI_INTRINSIC_OWN_FRAME},
    {"llvm.localescape", EMI_INTRINSIC_OWN_FRAME},
    {"llvm.eh.sjlj.setjmp", EMI_INTRINSIC_OWN_FRAME},
    {"llvm.eh.dwarf.cfa", EMI_INTRINSIC_OWN_FRAME},
};

enum { ROLES = sizeof intrinsic_roles / sizeof *intrinsic_roles };
static unsigned intrinsic_ids[ROLES];

emi_intrinsic emi_intrinsic_of(LLVMValueRef instruction)
{
    unsigned id =
        LLVMIsACallInst(instruction) ? LLVMGetIntrinsicID(LLVMGetCalledValue(instruction)) : 0;
    for (size_t i = 0; id && i < ROLES; i++)
        if (intrinsic_ids[i] == id)
            return intrinsic_roles[i].role;
    return EMI_INTRINSIC_OTHER;
}

/* ---- The target ---- */

#define TRIPLE "x86_64-pc-linux-gnu"

static LLVMTargetRef target;
static char host_features[128];

/* Fused multiply-add, and AVX-512 which implies it, would round unlike the native build. */
static void choose_features(void)
{
    static const char *const wanted[] = {"+sse3,",  "+ssse3,",  "+sse4.1,", "+sse4.2,",
                                         "+avx,",   "+avx2,",   "+bmi,",    "+bmi2,",
                                         "+lzcnt,", "+popcnt,", "+movbe,"};
    char *present = LLVMGetHostCPUFeatures();
    size_t length = 0;
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++)
        if (strstr(present, wanted[i]))
            length += (size_t)snprintf(host_features + length, sizeof host_features - length, "%s",
                                       wanted[i]);
    host_features[length ? length - 1 : 0] = '\0';
    LLVMDisposeMessage(present);
}

static void start_llvm(void)
{
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    LLVMInitializeNativeAsmParser();
    target = LLVMGetTargetFromName("x86-64");
    choose_features();
    for (size_t i = 0; i < ROLES; i++)
        intrinsic_ids[i] =
            LLVMLookupIntrinsicID(intrinsic_roles[i].name, strlen(intrinsic_roles[i].name));
}

const char *emi_host_features(void)
{
    return host_features;
}

const void *emi_inside_llvm(void)
{
    return target;
}

static LLVMTargetMachineRef machine_for(emi_compiler *compiler, emi_tier tier, bool independent)
{
    LLVMTargetMachineRef *machine = &compiler->machines[tier][independent];
    if (!*machine)
        *machine = LLVMCreateTargetMachine(
            target, TRIPLE, "x86-64", host_features,
            tier == EMI_BASELINE ? LLVMCodeGenLevelNone : LLVMCodeGenLevelDefault,
            independent ? LLVMRelocPIC : LLVMRelocStatic, LLVMCodeModelSmall);
    return *machine;
}

/* ---- Callees ---- */

bool emi_call_fits(emi_compiler *compiler, LLVMValueRef call, const emi_routine *callee)
{
    LLVMValueRef function = emi_global_of(compiler, callee->symbol);
    return LLVMGetCalledFunctionType(call) == LLVMGlobalGetValueType(function) &&
           LLVMGetInstructionCallConv(call) == LLVMGetFunctionCallConv(function);
}

static const emi_symbol *symbol_called(const emi_compiler *compiler, LLVMValueRef instruction)
{
    if (!emi_is_call(instruction))
        return NULL;
    for (LLVMValueRef callee = LLVMGetCalledValue(instruction);;
         callee = LLVMAliasGetAliasee(callee)) {
        const emi_symbol *symbol = emi_map_get(&compiler->symbols, callee);
        if (!LLVMIsAGlobalAlias(callee) || !symbol || !symbol->defined)
            return symbol;
    }
}

emi_routine *emi_direct_callee(emi_compiler *compiler, LLVMValueRef instruction)
{
    const emi_symbol *symbol = symbol_called(compiler, instruction);
    emi_routine *callee = symbol ? symbol->routine : NULL;
    return callee && emi_call_fits(compiler, instruction, callee) ? callee : NULL;
}

emi_routine *emi_present_callee(emi_compiler *compiler, LLVMValueRef instruction)
{
    const emi_symbol *symbol = symbol_called(compiler, instruction);
    emi_routine *callee = symbol ? emi_present_routine(symbol) : NULL;
    return callee && emi_call_fits(compiler, instruction, callee) ? callee : NULL;
}

/* ---- Reading the module ---- */

static void note_diagnostic(LLVMDiagnosticInfoRef info, void *context)
{
    emi_compiler *compiler = context;
    if (LLVMGetDiagInfoSeverity(info) != LLVMDSError || compiler->diagnostic[0])
        return;
    char *text = LLVMGetDiagInfoDescription(info);
    snprintf(compiler->diagnostic, sizeof compiler->diagnostic, "%.*s", (int)strcspn(text, "\n"),
             text);
    LLVMDisposeMessage(text);
}

void emi_each_global(LLVMModuleRef module, void (*visit)(void *context, LLVMValueRef global),
                     void *context)
{
    /* Intrinsics are left out, since reading a body may replace them. */
    for (LLVMValueRef each = LLVMGetFirstFunction(module); each; each = LLVMGetNextFunction(each))
        if (!LLVMGetIntrinsicID(each))
            visit(context, each);
    for (LLVMValueRef each = LLVMGetFirstGlobal(module); each; each = LLVMGetNextGlobal(each))
        if (LLVMGetLinkage(each) != LLVMAppendingLinkage)
            visit(context, each);
    for (LLVMValueRef each = LLVMGetFirstGlobalAlias(module); each;
         each = LLVMGetNextGlobalAlias(each))
        visit(context, each);
    for (LLVMValueRef each = LLVMGetFirstGlobalIFunc(module); each;
         each = LLVMGetNextGlobalIFunc(each))
        visit(context, each);
}

static void index_global(void *context, LLVMValueRef global)
{
    emi_source *source = context;
    emi_map_put(&source->compiler->symbols, global, &source->module->symbols[source->global_count]);
    source->globals[source->global_count++] = global;
}

void emi_source_index(emi_source *source)
{
    emi_compiler *compiler = source->compiler;
    uint32_t count = source->module->symbol_count;
    source->globals = emi_take(&compiler->lasting, LLVMValueRef, count);
    source->verdicts = emi_take(&compiler->lasting, uint8_t, count);
    emi_map_reserve(&compiler->symbols, compiler->symbols.count + count);
    emi_each_global(source->ir, index_global, source);
}

/* The C API reads a body only on the way to running passes over it, so this runs none. */
void emi_read_function(emi_compiler *compiler, LLVMValueRef function)
{
    const emi_source *source = emi_map_get(&compiler->source_of, LLVMGetGlobalParent(function));
    LLVMRunFunctionPassManager(source->reader, function);
}

LLVMModuleRef emi_ir_create(emi_compiler *compiler)
{
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext("", compiler->context);
    LLVMSetTarget(module, TRIPLE);
    LLVMSetModuleDataLayout(module, compiler->layout);
    return module;
}

LLVMModuleRef emi_ir_create_lasting(emi_compiler *compiler)
{
    emi_append(&compiler->lasting, &compiler->own_modules, NULL);
    return compiler->own_modules.items[compiler->own_modules.count - 1] = emi_ir_create(compiler);
}

emi_source *emi_source_of(emi_compiler *compiler, em_llvm_module *module)
{
    emi_source *source = emi_map_get(&compiler->source_of, module);
    if (source && source->serial == module->serial)
        return source;
    source = emi_take(&compiler->lasting, emi_source, 1);
    *source =
        (emi_source){compiler, module, module->serial, .bodies = {.pool = &compiler->lasting}};
    emi_append(&compiler->lasting, &compiler->sources, source);
    LLVMMemoryBufferRef bitcode =
        LLVMCreateMemoryBufferWithMemoryRange(module->bitcode, module->bitcode_bytes, "", false);
    if (LLVMGetBitcodeModuleInContext2(compiler->context, bitcode, &source->ir))
        emi_abandon(&compiler->scratch, EM_ERR_FORMAT, "invalid bitcode: %s", compiler->diagnostic);
    const char *triple = LLVMGetTarget(source->ir);
    if (*triple &&
        (strncmp(triple, "x86_64-", 7) != 0 || !strstr(triple, "-linux") || strstr(triple, "x32")))
        emi_abandon(&compiler->scratch, EM_ERR_UNSUPPORTED, "the bitcode is for %s, not for %s",
                    triple, TRIPLE);
    LLVMSetModuleDataLayout(source->ir, compiler->layout);
    source->reader = LLVMCreateFunctionPassManagerForModule(source->ir);
    emi_map_put(&compiler->source_of, module, source);
    emi_map_put(&compiler->source_of, source->ir, source);
    if (module->symbols)
        emi_source_index(source);
    return source;
}

/* In a context of its own, since one never frees the metadata that it has read. */
void emi_check_bitcode(emi_compiler *compiler, const em_llvm_module *checked)
{
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(context, note_diagnostic, compiler);
    LLVMMemoryBufferRef bitcode =
        LLVMCreateMemoryBufferWithMemoryRange(checked->bitcode, checked->bitcode_bytes, "", false);
    LLVMModuleRef whole;
    char *message = NULL;
    bool failed = LLVMParseBitcodeInContext2(context, bitcode, &whole) ||
                  LLVMVerifyModule(whole, LLVMReturnStatusAction, &message);
    if (failed && message)
        snprintf(compiler->diagnostic, sizeof compiler->diagnostic, "%.*s",
                 (int)strcspn(message, "\n"), message);
    LLVMDisposeMessage(message);
    LLVMDisposeModule(whole);
    LLVMDisposeMemoryBuffer(bitcode);
    LLVMContextDispose(context);
    if (failed)
        emi_abandon(&compiler->scratch, EM_ERR_FORMAT, "invalid bitcode: %s", compiler->diagnostic);
}

/* ---- Passes and code generation ---- */

static void check_diagnostic(emi_compiler *compiler)
{
    if (compiler->diagnostic[0])
        emi_abandon(&compiler->scratch, EM_ERR_COMPILE, "%s", compiler->diagnostic);
}

static void note_message(emi_compiler *compiler, bool failed, char *message)
{
    if (failed)
        snprintf(compiler->diagnostic, sizeof compiler->diagnostic, "%s", message);
    LLVMDisposeMessage(message);
    check_diagnostic(compiler);
}

/* Until it gets line tables of its own, a unit's locations lead into the source's, and cannot be
 * checked. A clone copies the metadata that they reach, which a context never frees. */
void emi_verify_always(emi_compiler *compiler)
{
    const emi_options options = compiler->engine->options;
    LLVMModuleRef stripped = options.lines ? LLVMCloneModule(compiler->module) : compiler->module;
    LLVMStripModuleDebugInfo(stripped);
    char *message = NULL;
    bool failed = LLVMVerifyModule(stripped, LLVMReturnStatusAction, &message);
    if (options.lines)
        LLVMDisposeModule(stripped);
    note_message(compiler, failed, message);
}

void emi_verify(emi_compiler *compiler)
{
    if (compiler->engine->options.verify)
        emi_verify_always(compiler);
}

void emi_run_passes(emi_compiler *compiler, LLVMModuleRef module, emi_tier tier, const char *passes)
{
    LLVMTargetMachineRef machine = machine_for(compiler, tier, false);
    LLVMErrorRef error = LLVMRunPasses(module, passes, machine, compiler->pass_options);
    if (error) {
        char *message = LLVMGetErrorMessage(error);
        snprintf(compiler->diagnostic, sizeof compiler->diagnostic, "%s", message);
        LLVMDisposeErrorMessage(message);
    }
    check_diagnostic(compiler);
}

void emi_generate_object(emi_compiler *compiler, emi_tier tier, bool position_independent)
{
    char *message = NULL;
    LLVMTargetMachineRef machine =
        machine_for(compiler, compiler->shares_slots ? EMI_OPTIMIZED : tier, position_independent);
    bool failed = LLVMTargetMachineEmitToMemoryBuffer(machine, compiler->module, LLVMObjectFile,
                                                      &message, &compiler->object);
    note_message(compiler, failed, message);
}

/* ---- Lifetime ---- */

static void declare_entry_marker(emi_compiler *compiler)
{
    enum { INACCESSIBLE_MEMORY_ONLY = 3 << 2 }; /* as LLVM's MemoryEffects packs it */
    LLVMTypeRef marker = LLVMFunctionType(compiler->nothing, &compiler->i64, 1, false);
    compiler->entered = LLVMAddFunction(emi_ir_create_lasting(compiler), "em.entered", marker);
    emi_add_attribute(compiler, compiler->entered, "nounwind");
    emi_add_attribute(compiler, compiler->entered, "willreturn");
    LLVMAddAttributeAtIndex(compiler->entered, EMI_FUNCTION_INDEX,
                            emi_attribute(compiler, "memory", INACCESSIBLE_MEMORY_ONLY));
}

static void start_compiler(emi_compiler *compiler)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_llvm);
    LLVMContextRef context = compiler->context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(context, note_diagnostic, compiler);
    LLVMContextSetDiscardValueNames(context, true);
    compiler->builder = LLVMCreateBuilderInContext(context);
    compiler->i1 = LLVMInt1TypeInContext(context);
    compiler->i8 = LLVMInt8TypeInContext(context);
    compiler->i32 = LLVMInt32TypeInContext(context);
    compiler->i64 = LLVMInt64TypeInContext(context);
    compiler->pointer = LLVMPointerTypeInContext(context, 0);
    compiler->nothing = LLVMVoidTypeInContext(context);
    compiler->pass_options = LLVMCreatePassBuilderOptions();
    LLVMPassBuilderOptionsSetSLPVectorization(compiler->pass_options, true);
    compiler->always_inline = emi_attribute_kind("alwaysinline");
    compiler->returns_twice = emi_attribute_kind("returns_twice");
    compiler->layout = LLVMCreateTargetDataLayout(machine_for(compiler, EMI_BASELINE, false));
    declare_entry_marker(compiler);
}

static void destroy_compiler(emi_compiler *compiler)
{
    for (uint32_t i = compiler->own_modules.count; i--;)
        LLVMDisposeModule(compiler->own_modules.items[i]);
    for (size_t tier = 0; tier < EMI_TIERS; tier++)
        for (size_t i = 0; i < 2; i++)
            LLVMDisposeTargetMachine(compiler->machines[tier][i]);
    LLVMDisposeTargetData(compiler->layout);
    LLVMDisposePassBuilderOptions(compiler->pass_options);
    LLVMDisposeBuilder(compiler->builder);
    for (uint32_t i = 0; i < compiler->sources.count; i++) {
        LLVMDisposePassManager(compiler->sources.items[i]->reader);
        LLVMDisposeModule(compiler->sources.items[i]->ir);
    }
    LLVMContextDispose(compiler->context);
    emi_pool_clear(&compiler->lasting);
    emi_free(&compiler->engine->allocator, compiler);
}

static emi_compiler *take_compiler(em_llvm *engine, emi_tier tier)
{
    emi_engine_lock(engine, NULL);
    emi_compiler *compiler = engine->compilers->idle[tier];
    if (compiler)
        engine->compilers->idle[tier] = compiler->next;
    emi_engine_unlock(engine);
    if (compiler)
        return compiler;
    compiler = emi_new(&engine->allocator, emi_compiler, 1);
    if (!compiler)
        return NULL;
    compiler->engine = engine;
    compiler->retired_bytes = engine->modules->retired_bytes;
    compiler->lasting = (emi_pool){.allocator = &engine->allocator, .escape = &compiler->escape};
    compiler->scratch = compiler->lasting;
    compiler->symbols.pool = compiler->labels.pool = compiler->source_of.pool = &compiler->lasting;
    return compiler;
}

static em_status attempt(emi_compiler *compiler, emi_work *work, void *context)
{
    int status = setjmp(compiler->escape);
    if (status) {
        emi_engine_recover(compiler->engine, &compiler->escape);
        return (em_status)status;
    }
    if (!compiler->context)
        start_compiler(compiler);
    work(compiler, context);
    return EM_OK;
}

static void end_compile(emi_compiler *compiler)
{
    LLVMDisposeModule(compiler->module);
    LLVMDisposeMemoryBuffer(compiler->object);
    for (uint32_t i = 0; i < compiler->snapshots.count; i++)
        em_snapshot_release(compiler->snapshots.items[i]);
    for (uint32_t i = 0; i < compiler->plans.count; i++)
        em_plan_destroy(compiler->plans.items[i]);
    memset(&compiler->plans, 0, sizeof compiler->plans);
    compiler->module = NULL;
    compiler->object = NULL;
    compiler->shares_slots = false;
    memset(&compiler->snapshots, 0, sizeof compiler->snapshots);
    emi_pool_clear(&compiler->scratch);
}

/* A context frees no type, constant or metadata, so the only way to forget modules is to start
 * anew. */
static bool is_cluttered(const emi_compiler *compiler)
{
    enum { MOST_SOURCES = 64, MOST_RETIRED_BYTES = 1 << 20 };
    return compiler->sources.count > MOST_SOURCES ||
           compiler->engine->modules->retired_bytes - compiler->retired_bytes > MOST_RETIRED_BYTES;
}

em_status emi_with_compiler(em_llvm *engine, emi_tier tier, emi_work *work, void *context)
{
    emi_forks_hold();
    if (emi_threads_halted()) {
        emi_forks_release();
        return emi_fail(EM_ERR_STATE, "exit() has stopped the engine");
    }
    engine->threads->compiling[tier]++;
    emi_compiler *compiler = take_compiler(engine, tier);
    em_status status = compiler ? attempt(compiler, work, context) : EM_ERR_MEMORY;
    if (compiler)
        end_compile(compiler);
    if (status == EM_OK && !is_cluttered(compiler)) {
        emi_engine_lock(engine, NULL);
        compiler->next = engine->compilers->idle[tier];
        engine->compilers->idle[tier] = compiler;
        emi_engine_unlock(engine);
    } else if (compiler) {
        destroy_compiler(compiler); /* after a failure, it may hold half of something */
    }
    engine->threads->compiling[tier]--;
    emi_forks_release();
    return status;
}

/* Uses the parts of LLVM that make statics as they are first used: the tables of library functions,
 * of value types, and of instructions with an operand in memory. */
static void warm_up(emi_compiler *compiler, void *unused)
{
    (void)unused;
    LLVMBuilderRef builder = compiler->builder;
    LLVMTypeRef parameters[] = {compiler->i64, compiler->pointer};
    LLVMTypeRef type = LLVMFunctionType(compiler->i64, parameters, 2, false);
    compiler->module = emi_ir_create(compiler);
    LLVMAddFunction(compiler->module, "declared", type);
    LLVMValueRef function = LLVMAddFunction(compiler->module, "defined", type);
    LLVMPositionBuilderAtEnd(builder,
                             LLVMAppendBasicBlockInContext(compiler->context, function, ""));
    LLVMValueRef number = LLVMGetParam(function, 0);
    LLVMValueRef loaded = LLVMBuildLoad2(builder, compiler->i64, LLVMGetParam(function, 1), "");
    LLVMBuildRet(builder,
                 LLVMBuildMul(builder, LLVMBuildXor(builder, number, loaded, ""), number, ""));
    emi_run_passes(compiler, compiler->module, EMI_OPTIMIZED, "inferattrs");
    emi_generate_object(compiler, EMI_OPTIMIZED, false);
}

/* Exit handlers run newest first. So with the statics made before it, ours runs while they are all
 * there, and after those of the modules, which may still need compiling. */
em_status emi_compilers_guard_exit(em_llvm *engine)
{
    static atomic_bool guarded;
    if (guarded || &emi_runner_guards_llvm)
        return EM_OK;
    EMI_TRY(emi_with_compiler(engine, EMI_BASELINE, warm_up, NULL));
    if (atexit(emi_threads_halt) != 0)
        return emi_fail_memory();
    guarded = true;
    return EM_OK;
}

void emi_compilers_release(em_llvm *engine)
{
    for (size_t tier = 0; tier < EMI_TIERS; tier++) {
        while (engine->compilers->idle[tier]) {
            emi_compiler *compiler = engine->compilers->idle[tier];
            engine->compilers->idle[tier] = compiler->next;
            destroy_compiler(compiler);
        }
    }
}
