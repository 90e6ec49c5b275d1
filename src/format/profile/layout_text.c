/* The orders of functions and blocks, as lld and clang read them. */
#include "base/text.h"
#include "format/profile/formats.h"

/* Those files cannot quote, and no compiler gives a function such a name. */
static bool can_be_written(const char *name)
{
    return ct_is_printable(name) && !strchr(name, ' ') && name[0] != '#';
}

static void write_line(struct ct_writer *writer, const char *name, const char *suffix)
{
    if (can_be_written(name))
        ct_writef(writer, "%s%s\n", name, suffix);
}

bool ct_write_function_order(struct ct_writer *writer, const struct ct_draft *draft)
{
    CT_EACH (function, draft->layout.functions)
        write_line(writer, function->symbol->name, "");
    return true;
}

/* Of a function's names, the compiler knows one as the function and the others as aliases. */
static const struct ct_function_symbol *end_of_names(const struct ct_code_layout *layout,
                                                     const struct ct_function_symbol *first)
{
    const struct ct_function_symbol *symbol = first, *end = layout->symbols.items + layout->symbols.count;
    while (symbol < end && symbol->start == first->start)
        symbol++;
    return symbol;
}

bool ct_write_propeller_linker(struct ct_writer *writer, const struct ct_draft *draft)
{
    /* The parts that the profiled build had are split anew. */
    CT_EACH (function, draft->layout.functions)
        if (!ct_is_function_part(function->symbol->name))
            write_line(writer, function->symbol->name, "");
    CT_EACH (function, draft->layout.functions)
        if (function->has_cold_blocks &&
            end_of_names(&draft->layout, function->symbol) == function->symbol + 1)
            write_line(writer, function->symbol->name, ".cold");
    return true;
}

bool ct_write_propeller_compiler(struct ct_writer *writer, const struct ct_draft *draft)
{
    const struct ct_code_layout *layout = &draft->layout;
    ct_write_text(writer, "v1\n");
    CT_EACH (function, layout->functions) {
        if (!function->block_count || !can_be_written(function->symbol->name))
            continue;
        ct_write_text(writer, "f");
        const struct ct_function_symbol *end = end_of_names(layout, function->symbol);
        for (const struct ct_function_symbol *symbol = function->symbol; symbol < end; symbol++)
            if (can_be_written(symbol->name))
                ct_writef(writer, " %s", symbol->name);
        ct_write_text(writer, "\nc");
        for (size_t i = 0; i < function->block_count; i++)
            ct_writef(writer, " %u", layout->blocks.items[function->first_block + i]);
        ct_write_text(writer, "\n");
    }
    return true;
}
