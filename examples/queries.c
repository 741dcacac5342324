/* A small query engine on libem-llvm. Its runtime is one module. Each query becomes another, which
 * calls the runtime, runs, and is unloaded. The last step replaces a function of the runtime while
 * a query that has inlined it is still loaded. */
#include <em/llvm.h>

#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 1000, RUNS = 2000 };

static const char runtime[] = "define i64 @column(ptr %table, i64 %row) {\n"
                              "  %cell = getelementptr i64, ptr %table, i64 %row\n"
                              "  %value = load i64, ptr %cell\n"
                              "  ret i64 %value\n"
                              "}\n"
                              "define i64 @price(i64 %value) { ret i64 %value }\n";

static const char doubled_price[] = "define i64 @price(i64 %value) {\n"
                                    "  %twice = shl i64 %value, 1\n"
                                    "  ret i64 %twice\n"
                                    "}\n";

/* SELECT sum(price(value)) WHERE value < LIMIT. It is internal, so all can have one name. */
#define QUERY                                                 \
    "declare i64 @column(ptr, i64)\n"                         \
    "declare i64 @price(i64)\n"                               \
    "define internal i64 @query(ptr %%table, i64 %%rows) {\n" \
    "entry:\n"                                                \
    "  br label %%scan\n"                                     \
    "scan:\n"                                                 \
    "  %%row = phi i64 [0, %%entry], [%%next, %%scan]\n"      \
    "  %%sum = phi i64 [0, %%entry], [%%total, %%scan]\n"     \
    "  %%value = call i64 @column(ptr %%table, i64 %%row)\n"  \
    "  %%price = call i64 @price(i64 %%value)\n"              \
    "  %%wanted = icmp ult i64 %%value, %d\n"                 \
    "  %%added = select i1 %%wanted, i64 %%price, i64 0\n"    \
    "  %%total = add i64 %%sum, %%added\n"                    \
    "  %%next = add i64 %%row, 1\n"                           \
    "  %%more = icmp ult i64 %%next, %%rows\n"                \
    "  br i1 %%more, label %%scan, label %%end\n"             \
    "end:\n"                                                  \
    "  ret i64 %%total\n"                                     \
    "}\n"

static uint64_t table[ROWS];

static void require(em_status status)
{
    if (status != EM_OK) {
        fprintf(stderr, "queries: %s\n", em_last_error());
        exit(1);
    }
}

static em_llvm_module *load(em_llvm *llvm, const char *text, bool redefines)
{
    LLVMContextRef context = LLVMContextCreate();
    LLVMMemoryBufferRef buffer =
        LLVMCreateMemoryBufferWithMemoryRange(text, strlen(text), "", true);
    em_llvm_module_desc desc = {.size = sizeof desc, .redefines = redefines};
    char *message;
    if (LLVMParseIRInContext(context, buffer, &desc.ir, &message)) {
        fputs(message, stderr);
        exit(1);
    }
    em_llvm_module *module;
    require(em_llvm_load(llvm, &desc, &module));
    LLVMContextDispose(context); /* the engine has its own copy */
    return module;
}

static em_llvm_module *prepare(em_llvm *llvm, int limit)
{
    char text[sizeof QUERY + 16];
    snprintf(text, sizeof text, QUERY, limit);
    return load(llvm, text, false);
}

static uint64_t run(const em_llvm_module *query)
{
    void *address;
    require(em_llvm_module_lookup(query, "query", &address));
    return ((uint64_t (*)(const uint64_t *, uint64_t))(uintptr_t)address)(table, ROWS);
}

int main(void)
{
    for (uint64_t i = 0; i < ROWS; i++)
        table[i] = i;
    em_llvm *llvm;
    require(em_llvm_create(NULL, &llvm));
    load(llvm, runtime, false);

    for (int limit = 10; limit <= ROWS; limit *= 10) {
        em_llvm_module *query = prepare(llvm, limit);
        printf("below %d: %" PRIu64 "\n", limit, run(query));
        require(em_llvm_unload(query));
    }

    em_llvm_module *hot = prepare(llvm, 100);
    for (int i = 0; i < RUNS; i++)
        run(hot);
    require(em_manager_wait(em_llvm_manager(llvm), EM_FOREVER));
    load(llvm, doubled_price, true);
    printf("below 100, at the new price: %" PRIu64 "\n", run(hot));
    em_llvm_destroy(llvm);
}
