/* The order in which a linker should place a binary's functions, and a compiler the blocks of each. */
#ifndef CT_ANALYSIS_COUNTS_LAYOUT_H
#define CT_ANALYSIS_COUNTS_LAYOUT_H

#include "analysis/counts/counts.h"
#include "symbols/function_symbols.h"

struct ct_placed_function {
    const struct ct_function_symbol *symbol; /* the first of its names */
    uint64_t instructions;                   /* executed in it */
    size_t first_block, block_count;         /* those that ran; none if its blocks were not ordered */
    size_t first_run;                        /* its place in the order by startup, from 1 */
    bool has_cold_blocks;
};

/* A zeroed one is empty. */
struct ct_code_layout {
    ct_function_symbols symbols;
    ct_instruction_counts instructions;
    CT_VEC(struct ct_placed_function) functions; /* those that ran */
    CT_VEC(uint32_t) blocks;                     /* by the compiler's IDs */
    size_t namesakes; /* functions whose blocks were not ordered, because another has the same name */
};

/* COUNTS has its `binary`. Each fails with CT_ERROR_EMPTY or CT_ERROR_UNSUPPORTED if that lacks what it
 * needs. */

/* The first step: lists the functions that ran, in order of address. */
bool ct_layout_start(struct ct_code_layout *layout, const struct ct_binary_counts *counts,
                     struct ct_error *error);

/* The listed function that holds ADDRESS, or NULL. Only while they are in order of address. */
struct ct_placed_function *ct_layout_function_at(const struct ct_code_layout *layout, uint64_t address);

/* Orders each function's blocks so that as many branches as it can manage fall through. */
bool ct_layout_blocks(struct ct_code_layout *layout, const struct ct_binary_counts *counts,
                      struct ct_error *error);

/* A last step: puts each function after its most frequent caller, and the hottest code first. */
bool ct_layout_by_heat(struct ct_code_layout *layout, const struct ct_binary_counts *counts,
                       struct ct_error *error);

/* Or that: puts them in the order of the counts' `first_runs`. */
void ct_layout_by_startup(struct ct_code_layout *layout, const struct ct_binary_counts *counts);

void ct_layout_clear(struct ct_code_layout *layout);

#endif
