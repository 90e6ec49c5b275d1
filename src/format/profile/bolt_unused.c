#include "format/profile/bolt_unused.h"

#include "image/layout.h"
#include "isa/instruction.h"
#include "symbols/function_symbols.h"

static bool add_span(struct ct_count_list *spans, uint64_t start, uint64_t end)
{
    return ct_count_list_add(spans, (struct ct_count){.from = start, .to = end, .count = 1});
}

static bool was_seen_to_jump_within(const struct ct_count_list *edges,
                                    const struct ct_function_symbol *function)
{
    for (size_t i = ct_count_list_search(edges, function->start);
         i < edges->count && edges->items[i].from < function->end; i++) {
        const struct ct_count *edge = &edges->items[i];
        if ((edge->flags & (CT_IS_INDIRECT | CT_IS_CALL | CT_IS_RETURN)) == CT_IS_INDIRECT &&
            edge->to > function->start && edge->to < function->end)
            return true;
    }
    return false;
}

static bool has_jump_table(struct ct_binary *binary, const struct ct_function_symbol *function)
{
    size_t available;
    const uint8_t *code = ct_binary_code(binary, function->start, &available);
    size_t size = code ? CT_MIN(available, function->end - function->start) : 0;
    for (size_t at = 0; at + 8 <= size; at += 4)
        if (ct_a64_jumps_to_sum((uint32_t)ct_load(code + at, 4), (uint32_t)ct_load(code + at + 4, 4)))
            return true;
    return false;
}

static bool add_functions(const struct ct_binary_counts *counts, struct ct_count_list *spans)
{
    ct_function_symbols symbols = {0};
    bool done = ct_list_function_symbols(counts->binary, &symbols);
    CT_EACH (function, symbols) {
        size_t run = ct_count_list_search(&counts->runs, function->start);
        bool ran = run < counts->runs.count && counts->runs.items[run].from < function->end;
        if (ran &&
            (was_seen_to_jump_within(&counts->edges, function) || has_jump_table(counts->binary, function)))
            done = done && add_span(spans, function->start, function->end);
    }
    free(symbols.items);
    return done;
}

bool ct_find_code_bolt_skips(const struct ct_binary_counts *counts, struct ct_count_list *spans)
{
    if (!counts->binary || ct_binary_machine(counts->binary) != EM_AARCH64)
        return true;
    const struct ct_file *file = &ct_binary_located(counts->binary)->file;
    struct ct_section section;
    if (file->header.e_type == ET_REL || !ct_file_section(file, ".rela.text", &section))
        return true;
    if (ct_file_section(file, ".plt", &section) &&
        !add_span(spans, section.header.sh_addr, section.header.sh_addr + section.header.sh_size))
        return false;
    return add_functions(counts, spans) && ct_count_list_settle(spans);
}
