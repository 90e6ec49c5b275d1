/* What all the files and threads that read one binary's DWARF share. */
#ifndef CT_SYMBOLS_DWARF_READER_H
#define CT_SYMBOLS_DWARF_READER_H

#include "base/error.h"
#include "image/binaries.h"

struct ct_dwarf_reader {
    struct ct_binary_state *binary;
    uint64_t lowest_code; /* the address of the binary's first code section */
    pthread_mutex_t lock; /* for `texts` */
    struct ct_names texts;
    _Atomic(const char *) lack;
};

/* Returns SUCCEEDED, and remembers if it is false. */
static inline bool ct_dwarf_allocated(struct ct_dwarf_reader *reader, bool succeeded)
{
    if (!succeeded)
        reader->binary->owner->out_of_memory = true;
    return succeeded;
}

/* The one copy of TEXT, or NULL when memory runs out. */
const char *ct_dwarf_keep(struct ct_dwarf_reader *reader, const char *text);

/* Says what could not be read, and what to do. The first message is kept. */
CT_PRINTF(2, 3) void ct_dwarf_lacks(struct ct_dwarf_reader *reader, const char *format, ...);

#endif
