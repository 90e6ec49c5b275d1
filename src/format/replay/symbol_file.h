/* A binary as gdb gets to read it. Left as it is, it would make gdb show values that nothing gave it. */
#ifndef CT_FORMAT_REPLAY_SYMBOL_FILE_H
#define CT_FORMAT_REPLAY_SYMBOL_FILE_H

#include "image/binary.h"

#include <stdio.h>

/* The file that has BINARY's symbols and DWARF, or NULL if there is none that gdb can place. */
const struct ct_file *ct_file_for_gdb(struct ct_binary *binary);

/* Copies that file, with the parts that differ at its end. False when memory runs out. */
bool ct_write_symbol_file(FILE *output, struct ct_binary *binary);

#endif
