/* Collects the functions, lines and calls of source counts, puts them in order and links them. */
#include "analysis/source/source_counts.h"

#include <string.h>

bool ct_source_counts_start(struct ct_source_counts *counts)
{
    *counts = (struct ct_source_counts){.functions = CT_TABLE(struct ct_position, struct ct_function_count),
                                        .lines = CT_TABLE(struct ct_position, struct ct_line_count),
                                        .calls = CT_TABLE(struct ct_position, struct ct_call_count)};
    return ct_names_add(&counts->names, "", 0) != NULL;
}

uint32_t ct_source_counts_function(struct ct_source_counts *counts, struct ct_position at, const char *name)
{
    at.name = ct_name_number(name);
    struct ct_function_count *function = ct_table_add(&counts->functions, &at, NULL);
    if (!function)
        return CT_NO_FUNCTION;
    function->name = name;
    return (uint32_t)(function - ct_source_function(counts, 0));
}

bool ct_source_counts_add_line(struct ct_source_counts *counts, struct ct_position at, uint64_t count)
{
    struct ct_line_count *line = ct_table_add(&counts->lines, &at, NULL);
    if (line)
        line->count = ct_saturating_add(line->count, count);
    return line != NULL;
}

bool ct_source_counts_add_call(struct ct_source_counts *counts, struct ct_position at, const char *callee,
                               uint64_t count)
{
    if (!ct_source_counts_add_line(counts, at, 0))
        return false;
    at.name = ct_name_number(callee);
    struct ct_call_count *call = ct_table_add(&counts->calls, &at, NULL);
    if (call)
        *call = (struct ct_call_count){at, callee, ct_saturating_add(call->count, count)};
    return call != NULL;
}

bool ct_source_mark(struct ct_source_marks *marks, struct ct_source_mark mark)
{
    return !marks || CT_PUSH(marks->places, mark);
}

bool ct_source_mark_call(struct ct_source_marks *marks, const struct ct_count *edge, uint32_t callee)
{
    struct ct_marked_call *call =
        marks ? ct_table_add(&marks->calls, (uint64_t[]){edge->from, edge->to}, NULL) : NULL;
    if (call)
        call->callee = callee;
    return call || !marks;
}

static int compare_places(const struct ct_position *a, const struct ct_position *b)
{
    if (a->function != b->function)
        return CT_COMPARE(a->function, b->function);
    return a->offset != b->offset ? CT_COMPARE(a->offset, b->offset)
                                  : CT_COMPARE(a->discriminator, b->discriminator);
}

static int compare_lines(const void *left, const void *right)
{
    const struct ct_line_count *a = left, *b = right;
    return compare_places(&a->at, &b->at);
}

static int compare_calls(const void *left, const void *right)
{
    const struct ct_call_count *a = left, *b = right;
    int order = compare_places(&a->at, &b->at);
    return order                  ? order
           : a->count != b->count ? CT_COMPARE(b->count, a->count)
                                  : strcmp(a->callee, b->callee);
}

static int compare_functions(const void *left, const void *right)
{
    const struct ct_function_count *a = *(const struct ct_function_count *const *)left;
    const struct ct_function_count *b = *(const struct ct_function_count *const *)right;
    int order = compare_places(&a->at, &b->at);
    if (!order && a->at.function == CT_NO_FUNCTION)
        order = CT_COMPARE(b->total, a->total);
    return order ? order : strcmp(a->name, b->name);
}

static uint32_t function_of_entry(const void *entry)
{
    return ((const struct ct_position *)entry)->function;
}

static uint32_t caller_of_pointer(const void *pointer)
{
    return (*(const struct ct_function_count *const *)pointer)->at.function;
}

/* Deals the items out by their function and sorts each share, which is much quicker than one sort. */
static bool sort_by_function(const struct ct_source_counts *counts, void *items, size_t count, size_t size,
                             uint32_t (*function_of)(const void *),
                             int (*compare)(const void *, const void *))
{
    size_t shares = counts->functions.count + 1;
    uint32_t *ends = calloc(shares + 1, sizeof *ends);
    char *copy = malloc(count * size + 1), *sorted = items;
    bool done = ends && copy;
    if (done && count) {
        memcpy(copy, items, count * size);
        for (size_t i = 0; i < count; i++)
            ends[CT_MIN(function_of(copy + i * size), shares - 1) + 1]++;
        for (size_t i = 1; i < shares; i++)
            ends[i] += ends[i - 1];
        for (size_t i = 0; i < count; i++)
            memcpy(sorted + size * ends[CT_MIN(function_of(copy + i * size), shares - 1)]++, copy + i * size,
                   size);
        for (size_t i = 0, start = 0; i < shares; start = ends[i++])
            if (ends[i] - start > 1)
                qsort(sorted + start * size, ends[i] - start, size, compare);
    }
    free(ends);
    free(copy);
    return done;
}

/* The table can no longer be searched afterwards. */
static bool sort_table(const struct ct_source_counts *counts, struct ct_table *table,
                       int (*compare)(const void *, const void *))
{
    return sort_by_function(counts, table->entries, table->count, table->entry_size, function_of_entry,
                            compare);
}

static void link_lines(struct ct_source_counts *counts, enum ct_compiler compiler)
{
    struct ct_function_count *functions = counts->functions.entries;
    const struct ct_call_count *calls = counts->calls.entries;
    for (size_t i = 0, call = 0; i < counts->lines.count; i++) {
        struct ct_line_count *line = ct_table_at(&counts->lines, i);
        uint64_t called = 0;
        for (; call < counts->calls.count && compare_places(&calls[call].at, &line->at) == 0; call++) {
            if (!line->call_count++)
                line->calls = &calls[call];
            called = ct_saturating_add(called, calls[call].count);
        }
        /* Copies of one call share a line, which must account for them all. llvm-profgen sees to that only
         * outside inlined code. */
        if (compiler != CT_FOR_LLVM || counts->has_contexts ||
            functions[line->at.function].at.function == CT_NO_FUNCTION)
            line->count = CT_MAX(line->count, called);
        if (!functions[line->at.function].line_count++)
            functions[line->at.function].lines = line;
    }
}

bool ct_source_counts_link(struct ct_source_counts *counts, enum ct_compiler compiler)
{
    struct ct_function_count *functions = counts->functions.entries;
    size_t count = counts->functions.count;
    counts->order = calloc(count + 1, sizeof *counts->order);
    if (!counts->order)
        return false;
    /* A caller is added before what it inlines. */
    for (size_t i = count; i-- > 0;) {
        counts->order[i] = &functions[i];
        if (functions[i].at.function != CT_NO_FUNCTION && !counts->has_contexts) {
            struct ct_function_count *caller = &functions[functions[i].at.function];
            caller->total = ct_saturating_add(caller->total, functions[i].total);
        }
    }
    if (!sort_by_function(counts, counts->order, count, sizeof *counts->order, caller_of_pointer,
                          compare_functions) ||
        !sort_table(counts, &counts->lines, compare_lines) ||
        !sort_table(counts, &counts->calls, compare_calls))
        return false;
    for (size_t i = 0; i < count; i++) {
        uint32_t caller = counts->order[i]->at.function;
        if (caller == CT_NO_FUNCTION && !counts->root_count++)
            counts->roots = &counts->order[i];
        else if (caller != CT_NO_FUNCTION && !functions[caller].inlinee_count++)
            functions[caller].inlinees = &counts->order[i];
    }
    link_lines(counts, compiler);
    return true;
}

void ct_source_counts_clear(struct ct_source_counts *counts)
{
    ct_names_clear(&counts->names);
    ct_table_clear(&counts->functions);
    ct_table_clear(&counts->lines);
    ct_table_clear(&counts->calls);
    free(counts->order);
    *counts = (struct ct_source_counts){0};
}
