/* A binary as gdb gets to read it. Left as it is, it would make gdb show values that nothing gave it. */
#ifndef CT_FORMAT_REPLAY_SYMBOL_FILE_H
#define CT_FORMAT_REPLAY_SYMBOL_FILE_H

#include "base/writer.h"
#include "image/binary.h"

/* It is the original, under another header, and then the parts that differ. */
struct ct_symbol_file {
    const struct ct_file *original; /* or NULL */
    uint8_t header[sizeof(Elf64_Ehdr)];
    struct ct_writer *rest;
};

/* The file that has BINARY's symbols and DWARF, or NULL if there is none that gdb can place. */
const struct ct_file *ct_file_for_gdb(struct ct_binary *binary);

/* Fills in one that has only its `rest`, which is empty. False when memory runs out. */
bool ct_symbol_file_make(struct ct_symbol_file *file, struct ct_binary *binary);

/* Some of the bytes from OFFSET on; none only at the end. */
struct ct_cursor ct_symbol_file_at(const struct ct_symbol_file *file, uint64_t offset);

#endif
