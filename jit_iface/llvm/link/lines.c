#include "jit_iface/llvm/link/lines.h"

#include <llvm-c/DebugInfo.h>

static void number_places(emi_unit *unit, LLVMValueRef function, LLVMMetadataRef scope)
{
    emi_map numbered = {.pool = unit->pool};
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
        EMI_EACH_INSTRUCTION (each, block) {
            LLVMMetadataRef theirs = LLVMInstructionGetDebugLoc(each);
            LLVMMetadataRef ours = theirs ? emi_map_get(&numbered, theirs) : NULL;
            em_line place;
            if (!ours && emi_place_of(unit->pool, each, &place)) {
                emi_append(unit->pool, &unit->places, place);
                ours = LLVMDIBuilderCreateDebugLocation(unit->compiler->context, unit->places.count,
                                                        0, scope, NULL);
                emi_map_put(&numbered, theirs, ours);
            }
            LLVMInstructionSetDebugLoc(each, ours);
        }
    }
}

/* A function's first instructions belong to the line that declares it. */
static uint32_t number_declaration(emi_unit *unit, const emi_routine *routine)
{
    em_line place;
    if (!emi_place_of(unit->pool, emi_global_of(unit->compiler, emi_function_of(routine)->symbol),
                      &place))
        return 0;
    emi_append(unit->pool, &unit->places, place);
    return unit->places.count;
}

void emi_lines_prepare(emi_unit *unit)
{
    static const char version[] = "Debug Info Version";
    LLVMAddModuleFlag(
        unit->module, LLVMModuleFlagBehaviorWarning, version, sizeof version - 1,
        LLVMValueAsMetadata(LLVMConstInt(unit->compiler->i32, LLVMDebugMetadataVersion(), false)));
    uint32_t *lines = emi_take(unit->pool, uint32_t, unit->products.count);
    for (uint32_t i = 0; i < unit->products.count; i++)
        lines[i] = number_declaration(unit, unit->products.items[i].routine);

    LLVMDIBuilderRef builder = LLVMCreateDIBuilder(unit->module);
    LLVMMetadataRef file = LLVMDIBuilderCreateFile(builder, "unit", 4, "", 0);
    LLVMDIBuilderCreateCompileUnit(builder, LLVMDWARFSourceLanguageC, file, "", 0, true, "", 0, 0,
                                   "", 0, LLVMDWARFEmissionLineTablesOnly, 0, false, false, "", 0,
                                   "", 0);
    LLVMMetadataRef type =
        LLVMDIBuilderCreateSubroutineType(builder, file, NULL, 0, LLVMDIFlagZero);
    for (uint32_t i = 0; i < unit->products.count; i++)
        LLVMSetSubprogram(unit->products.items[i].function,
                          LLVMDIBuilderCreateFunction(builder, file, "f", 1, "", 0, file, lines[i],
                                                      type, false, true, lines[i], LLVMDIFlagZero,
                                                      true));
    LLVMDIBuilderFinalize(builder);
    LLVMDisposeDIBuilder(builder);
    for (uint32_t i = 0; i < unit->products.count; i++)
        number_places(unit, unit->products.items[i].function,
                      LLVMGetSubprogram(unit->products.items[i].function));
}

/* The header of a DWARF 4 line program. */
typedef struct __attribute__((packed)) line_header {
    uint32_t length;
    uint16_t version;
    uint32_t header_length;
    uint8_t instruction_bytes, operations, is_statement;
    int8_t line_base;
    uint8_t line_range, opcode_base;
    uint8_t operand_counts[];
} line_header;

enum { LINE_EXTENDED, LINE_COPY, LINE_ADVANCE_PC, LINE_ADVANCE_LINE, LINE_CONST_ADD_PC = 8 };

static uint32_t read_leb128(const uint8_t **at, bool is_signed)
{
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;
    do {
        byte = *(*at)++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80);
    return (uint32_t)(is_signed && byte & 0x40 ? value | ~0ULL << shift : value);
}

typedef EMI_LIST(em_line) line_list;

/* All of a unit's code is one sequence, which begins at `offset` in its text. */
static line_list read_lines(emi_unit *unit, emi_span table, uint32_t offset)
{
    line_list rows = {0};
    const line_header *header = (const void *)table.at;
    if (table.at == table.end || header->version != 4)
        return rows;
    const uint8_t *at = &header->instruction_bytes + header->header_length;
    uint32_t line = 1;
    while (at < table.end) {
        unsigned opcode = *at++, special = opcode - header->opcode_base;
        if (opcode >= header->opcode_base) {
            offset += special / header->line_range;
            line += (uint32_t)(header->line_base + (int)(special % header->line_range));
        } else if (opcode == LINE_EXTENDED) {
            uint32_t bytes = read_leb128(&at, false);
            at += bytes;
        } else if (opcode == LINE_ADVANCE_PC) {
            offset += read_leb128(&at, false);
        } else if (opcode == LINE_ADVANCE_LINE) {
            line += read_leb128(&at, true);
        } else if (opcode == LINE_CONST_ADD_PC) {
            offset += (255U - header->opcode_base) / header->line_range;
        } else {
            for (unsigned i = 0; i < header->operand_counts[opcode - 1]; i++)
                read_leb128(&at, false);
        }
        if ((opcode >= header->opcode_base || opcode == LINE_COPY) &&
            line - 1 < unit->places.count) {
            emi_append(unit->pool, &rows, unit->places.items[line - 1]);
            rows.items[rows.count - 1].offset = offset;
        }
    }
    return rows;
}

/* Code that the map has no room for still runs, so a failure here is no failure of the compile. */
void emi_announce(emi_unit *unit, const uint8_t *text, emi_span unwind_table, emi_span line_table)
{
    if (!unit->products.count)
        return;
    line_list rows = read_lines(unit, line_table, (uint32_t)(unit->products.items[0].code - text));
    for (uint32_t i = 0, row = 0; i < unit->products.count; i++) {
        const emi_product *product = &unit->products.items[i];
        uint32_t start = (uint32_t)(product->code - text), first = row;
        for (; row < rows.count && rows.items[row].offset < start + product->bytes; row++) {
            first += rows.items[row].offset < start;
            rows.items[row].offset -= start;
        }
        em_code code = {.size = sizeof code,
                        .start = product->code,
                        .bytes = product->bytes,
                        .kind = EM_CODE_METHOD,
                        .tier = unit->tier,
                        .method = product->routine->method,
                        .lines = row > first ? rows.items + first : NULL,
                        .line_count = row - first,
                        .eh_frame = unwind_table.at,
                        .eh_frame_bytes = emi_span_length(unwind_table)};
        em_code_register(em_manager_observer(unit->compiler->engine->manager), &code);
    }
}
