/* Where in the source an address comes from. */
#ifndef CORETRAIL_SOURCE_H
#define CORETRAIL_SOURCE_H

#include <coretrail/samples.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Its strings live as long as the trace. */
struct ct_source_frame {
    const char *function; /* printable; NULL if unknown */
    const char *file;     /* as DWARF has it, so perhaps not printable; NULL if unknown */
    uint32_t line;        /* 0 if unknown */
    uint32_t discriminator;
    uint64_t reserved[4];
};

/* DEPTH 0 is the function and line of a run-time ADDRESS, 1 is where that function was inlined, and so on.
 * False past the last, and if nothing was mapped there. */
CT_API bool ct_space_source(const struct ct_space *space, uint64_t address, unsigned depth,
                            struct ct_source_frame *frame);

#ifdef __cplusplus
}
#endif

#endif
