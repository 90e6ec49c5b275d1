/* Instructions as text, by LLVM, which is loaded when a disassembler is opened. Use each from one thread at a
 * time. */
#ifndef CT_SYMBOLS_DISASSEMBLE_H
#define CT_SYMBOLS_DISASSEMBLE_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* They have the values of enum ct_isa, where x86 is CT_ISA_OTHER. */
enum ct_syntax {
    CT_SYNTAX_A64,
    CT_SYNTAX_A32,
    CT_SYNTAX_T32,
    CT_SYNTAX_RISCV,
    CT_SYNTAX_X86_64,
    CT_SYNTAX_RV32,
    CT_SYNTAX_RV32_ZCMP,
    CT_SYNTAX_COUNT,
};

enum { CT_DISASSEMBLY_SIZE = 160 };

/* Fails, saying what to install, if there is no LLVM. */
struct ct_disassembler;
struct ct_disassembler *ct_disassembler_open(struct ct_error *error);
void ct_disassembler_close(struct ct_disassembler *disassembler);

/* Writes the instruction at ADDRESS as "mnemonic operands", with a branch's target as an address, and returns
 * its size. Returns 0, with empty TEXT, if the AVAILABLE bytes at CODE are not an instruction. It takes about
 * a microsecond, so keep the text of an instruction that repeats. */
size_t ct_disassemble(struct ct_disassembler *disassembler, enum ct_syntax syntax, const uint8_t *code,
                      size_t available, uint64_t address, char text[CT_DISASSEMBLY_SIZE]);

#endif
