#include "analysis/counts/layout.h"

bool ct_layout_start(struct ct_code_layout *layout, const struct ct_binary_counts *counts,
                     struct ct_error *error)
{
    if (!ct_list_function_symbols(counts->binary, &layout->symbols))
        return ct_fail_memory(error);
    if (!ct_counts_expand(counts, &layout->instructions, error))
        return false;
    const struct ct_function_symbol *symbol = NULL;
    struct ct_placed_function *function = NULL;
    CT_EACH (instruction, layout->instructions) {
        if (!symbol || instruction->address >= symbol->end)
            symbol = ct_function_symbol_at(&layout->symbols, instruction->address);
        if (!symbol)
            continue;
        if (!function || function->symbol != symbol) {
            if (!CT_PUSH(layout->functions, (struct ct_placed_function){.symbol = symbol}))
                return ct_fail_memory(error);
            function = &layout->functions.items[layout->functions.count - 1];
        }
        function->instructions = ct_saturating_add(function->instructions, instruction->count);
    }
    return layout->functions.count ||
           ct_fail(error, CT_ERROR_EMPTY,
                   "the code that ran in %s has no symbols; name the unstripped file with `binary`",
                   counts->path);
}

static int compare_with_function(const void *address, const void *function)
{
    const struct ct_function_symbol *symbol = ((const struct ct_placed_function *)function)->symbol;
    return *(const uint64_t *)address < symbol->start ? -1 : *(const uint64_t *)address >= symbol->end;
}

struct ct_placed_function *ct_layout_function_at(const struct ct_code_layout *layout, uint64_t address)
{
    return bsearch(&address, layout->functions.items, layout->functions.count,
                   sizeof *layout->functions.items, compare_with_function);
}

/* One that was only ever fallen into has no place, and comes last. */
static int earliest_first(const void *left, const void *right)
{
    const struct ct_placed_function *a = left, *b = right;
    return a->first_run != b->first_run ? CT_COMPARE(a->first_run - 1, b->first_run - 1)
                                        : CT_COMPARE(a->symbol, b->symbol);
}

void ct_layout_by_startup(struct ct_code_layout *layout, const struct ct_binary_counts *counts)
{
    for (size_t i = counts->first_runs.count; i > 0; i--) {
        struct ct_placed_function *function =
            ct_layout_function_at(layout, *(const uint64_t *)ct_table_at(&counts->first_runs, i - 1));
        if (function)
            function->first_run = i;
    }
    CT_SORT(layout->functions, earliest_first);
}

void ct_layout_clear(struct ct_code_layout *layout)
{
    free(layout->symbols.items);
    free(layout->instructions.items);
    free(layout->functions.items);
    free(layout->blocks.items);
    *layout = (struct ct_code_layout){0};
}
