/* The one way from an address to the function, inlined scope and line that it comes from. It names nothing,
 * and any thread may use it. */
#ifndef CT_ANALYSIS_SOURCE_PROVENANCE_H
#define CT_ANALYSIS_SOURCE_PROVENANCE_H

#include "analysis/source/functions.h"
#include "symbols/source.h"

/* What tells one place from another, beside its function. */
struct ct_frame_detail {
    bool inlines;
    bool lines;
    bool addresses;
    bool addresses_without_lines; /* where `lines` finds none */
    /* Code without a symbol is told by address, as perf has it, and not by the functions of the unwind table.
     */
    bool bare_addresses;
    /* Code of no known function counts as one function from wherever it is entered. That suits a call stack;
     * otherwise each of its addresses stands alone. */
    bool entry_addresses;
    bool short_names; /* see ct_shorten_name() */
};

/* Addresses are the binary's own. */
struct ct_provenance {
    uint64_t start, end; /* all of these have the same */
    struct ct_function function;
    const struct ct_scope *scope; /* these two are NULL if unknown or not asked for */
    const struct ct_line *line;
    bool by_address; /* the address stands alone */
    bool is_vague;   /* it is of no known function, and is best named by where it was entered */
    bool failed;     /* memory ran out */
};

struct ct_provenance ct_provenance_of(const struct ct_frame_detail *detail, struct ct_binary *binary,
                                      uint64_t address);

/* Tells an out-of-line function, or a whole stretch of unknown code, from the binary's others. */
static inline uint64_t ct_function_key(const struct ct_function *function)
{
    return function->known ? function->entry : function->start;
}

#endif
