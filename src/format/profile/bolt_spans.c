#include "format/profile/bolt_spans.h"

#include "image/layout.h"
#include "isa/instruction.h"
#include "symbols/function_symbols.h"

enum { SIZE = 4 }; /* of an instruction */

struct survey {
    const struct ct_binary_counts *counts;
    const struct ct_count_list *returns;
    struct ct_bolt_spans *found;
    ct_instruction_counts instructions; /* of the function in hand, as are these: */
    struct ct_count_list block_starts;
    bool is_refused;
};

static bool add_pair(struct ct_count_list *list, uint64_t from, uint64_t to, uint64_t count)
{
    return ct_count_list_add(list, (struct ct_count){.from = from, .to = to, .count = count});
}

/* The items of LIST that start in FUNCTION. */
static struct ct_count_list part_in(const struct ct_count_list *list,
                                    const struct ct_function_symbol *function)
{
    size_t first = ct_count_list_search(list, function->start),
           count = ct_count_list_search(list, function->end) - first;
    return (struct ct_count_list){count ? list->items + first : NULL, count, count, count};
}

static bool survey_edges(struct survey *survey, const struct ct_function_symbol *function)
{
    struct ct_count_list edges = part_in(&survey->counts->edges, function);
    CT_EACH (edge, edges) {
        if ((edge->flags & (CT_IS_INDIRECT | CT_IS_CALL | CT_IS_RETURN)) != CT_IS_INDIRECT ||
            edge->to <= function->start || edge->to >= function->end)
            continue;
        survey->is_refused = true;
        if (!add_pair(&survey->block_starts, edge->to, 0, 1))
            return false;
    }
    return true;
}

static bool survey_code(struct survey *survey, const struct ct_function_symbol *function)
{
    size_t available;
    const uint8_t *code = ct_binary_code(survey->counts->binary, function->start, &available);
    if (!code)
        return true;
    size_t size = CT_MIN(available, function->end - function->start);
    struct ct_instruction branch;
    unsigned kinds = 0; /* the flags of its calls and jumps */
    for (size_t at = 0;
         ct_instruction_decode(CT_ISA_A64, code + at, size - at, function->start + at, &branch); at += SIZE) {
        kinds |= branch.flags & CT_IS_CALL;
        if ((branch.flags & (CT_IS_BRANCH | CT_IS_CALL | CT_IS_RETURN)) != CT_IS_BRANCH)
            continue;
        kinds |= branch.flags;
        if (branch.flags & CT_IS_INDIRECT)
            survey->is_refused |= at && ct_a64_jumps_to_sum((uint32_t)ct_load(code + at - SIZE, SIZE),
                                                            (uint32_t)ct_load(code + at, SIZE));
        else if (!add_pair(&survey->block_starts, branch.target, 0, 1) ||
                 !add_pair(&survey->block_starts, function->start + at + SIZE, 0, 1))
            return false;
    }
    /* Only some versions refuse an indirect tail call. A call that may throw ends a block, which the code
     * does not show, so a function with both keeps its runs. */
    survey->is_refused |= (kinds & (CT_IS_INDIRECT | CT_IS_CALL)) == CT_IS_INDIRECT;
    return true;
}

/* How often the instruction before ADDRESS led to it. */
static uint64_t falls_into(const struct survey *survey, uint64_t address)
{
    const ct_instruction_counts *ran = &survey->instructions;
    size_t index = ct_instruction_search(ran, address - SIZE);
    if (index == ran->count || ran->items[index].address != address - SIZE)
        return 0;
    const struct ct_instruction_count *last = &ran->items[index];
    if (!(last->flags & CT_IS_CALL))
        return CT_MIN(last->count - CT_MIN(last->taken, last->count), ct_instruction_count_at(ran, address));
    const struct ct_count_list *returns = survey->returns;
    index = ct_count_list_search(returns, address);
    return index < returns->count && returns->items[index].from == address ? returns->items[index].count : 0;
}

static bool survey_function(struct survey *survey, const struct ct_function_symbol *function)
{
    struct ct_binary_counts own = {.binary = survey->counts->binary,
                                   .runs = part_in(&survey->counts->runs, function)};
    survey->block_starts.count = survey->block_starts.settled = survey->instructions.count = 0;
    survey->is_refused = false;
    if (own.runs.count && !(survey_edges(survey, function) && survey_code(survey, function)))
        return false;
    if (!survey->is_refused)
        return true;
    bool done = add_pair(&survey->found->spans, function->start, function->end, 1) &&
                ct_count_list_settle(&survey->block_starts) &&
                ct_counts_expand(&own, &survey->instructions, &(struct ct_error){0});
    CT_EACH (start, survey->block_starts)
        if (start->from > function->start && start->from < function->end)
            done = done && add_pair(&survey->found->falls, start->from - SIZE, start->from,
                                    falls_into(survey, start->from));
    return done;
}

bool ct_find_bolt_spans(const struct ct_binary_counts *counts, const struct ct_count_list *returns,
                        struct ct_bolt_spans *found)
{
    if (!counts->binary || ct_binary_machine(counts->binary) != EM_AARCH64)
        return true;
    const struct ct_file *file = &ct_binary_located(counts->binary)->file;
    struct ct_section section;
    if (file->header.e_type == ET_REL || !ct_file_section(file, ".rela.text", &section))
        return true;
    struct survey survey = {counts, returns, .found = found};
    ct_function_symbols symbols = {0};
    bool done =
        ct_list_function_symbols(counts->binary, &symbols) &&
        (!ct_file_section(file, ".plt", &section) ||
         add_pair(&found->spans, section.header.sh_addr, section.header.sh_addr + section.header.sh_size, 1));
    CT_EACH (function, symbols)
        if (function == symbols.items || function[-1].start != function->start)
            done = done && survey_function(&survey, function);
    free(symbols.items);
    free(survey.instructions.items);
    free(survey.block_starts.items);
    return done && ct_count_list_settle(&found->spans) && ct_count_list_settle(&found->falls);
}
