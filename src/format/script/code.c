/* Reading and disassembling the instructions that script prints. */
#include "format/script/script.h"
#include "isa/instruction.h"

bool ct_script_need_disassembler(struct ct_script *script)
{
    if (!script->disassembler && script->trouble.status == CT_OK)
        script->disassembler = ct_disassembler_open(&script->trouble);
    script->pieces.failed |= !script->disassembler;
    return script->disassembler;
}

/* CT_SYNTAX_COUNT if it is unknown. Without trace, only a symbol tells Thumb from A32. */
static enum ct_syntax syntax_at(struct ct_spot spot, enum ct_isa nearby)
{
    const struct ct_symbol *symbol;
    switch (ct_binary_machine(spot.mapping->binary)) {
    case EM_AARCH64:
        return CT_SYNTAX_A64;
    case EM_ARM:
        symbol = ct_spot_symbol(spot, NULL);
        return (symbol ? symbol->is_thumb : nearby == CT_ISA_T32) ? CT_SYNTAX_T32 : CT_SYNTAX_A32;
    case EM_RISCV:
        return (enum ct_syntax)ct_binary_riscv_isa(spot.mapping->binary);
    case EM_X86_64:
        return CT_SYNTAX_X86_64;
    case EM_NONE:
        return nearby < CT_ISA_OTHER ? (enum ct_syntax)nearby : CT_SYNTAX_COUNT;
    default:
        return CT_SYNTAX_COUNT;
    }
}

struct ct_fetched ct_script_fetch(struct ct_script *script, struct ct_spot spot, enum ct_isa isa, size_t size)
{
    size_t available = 0;
    struct ct_fetched code = {.bytes = spot.mapping ? ct_mapping_code(spot.mapping, spot.address, &available)
                                                    : NULL};
    if (!code.bytes)
        return code;
    code.syntax = size ? (enum ct_syntax)isa : syntax_at(spot, isa);
    struct ct_instruction instruction;
    char text[CT_DISASSEMBLY_SIZE];
    if (size)
        code.size = size <= available ? size : 0;
    else if (code.syntax == CT_SYNTAX_X86_64 && ct_script_need_disassembler(script))
        code.size =
            ct_disassemble(script->disassembler, code.syntax, code.bytes, available, spot.address, text);
    else if (code.syntax < CT_SYNTAX_COUNT && ct_instruction_decode((enum ct_isa)code.syntax, code.bytes,
                                                                    available, spot.address, &instruction))
        code.size = instruction.size;
    return code;
}

void ct_script_add_bytes(struct ct_script *script, struct ct_fetched code)
{
    for (size_t i = 0; i < code.size; i++)
        ct_piece_add_hex(&script->pieces, code.bytes[i] < 16 ? " 0" : " ", code.bytes[i], 0);
}

void ct_script_add_disassembly(struct ct_script *script, struct ct_fetched code, uint64_t address)
{
    char text[CT_DISASSEMBLY_SIZE];
    bool known = ct_script_need_disassembler(script) &&
                 ct_disassemble(script->disassembler, code.syntax, code.bytes, code.size, address, text);
    ct_piece_add(&script->pieces, known ? text : "illegal instruction");
}
