/* The bounds of the function at an address: from symbols, or in a stripped binary from its unwind table. */
#ifndef CT_ANALYSIS_SOURCE_FUNCTIONS_H
#define CT_ANALYSIS_SOURCE_FUNCTIONS_H

#include "isa/range.h"
#include "machine/machine.h"
#include "symbols/symbols.h"

#include <inttypes.h>

/* Of a function without a symbol: its binary's name and its entry. */
#define CT_STRIPPED_NAME "%s+0x%" PRIx64

/* Addresses are the binary's own. */
struct ct_function {
    uint64_t start, end;            /* around the address; all of these give the same answer */
    uint64_t entry;                 /* of the function, or the address itself if none is known */
    const struct ct_symbol *symbol; /* NULL if it has none */
    bool known;
};

struct ct_function ct_function_at(struct ct_binary *binary, uint64_t address);

/* For a run-time ADDRESS. */
bool ct_starts_function(const struct ct_space *space, uint64_t address);

/* The instruction set of code that did not run, and so has none from the trace. */
enum ct_isa ct_isa_at(struct ct_binary *binary, uint64_t address);

#endif
