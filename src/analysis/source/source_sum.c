#include "analysis/source/source_sum.h"

static const char *copy_name(struct ct_source_counts *sum, const char *name)
{
    return ct_names_add(&sum->names, name, strlen(name));
}

static bool add_lines(struct ct_source_counts *sum, uint32_t index, const struct ct_function_count *function)
{
    for (size_t i = 0; i < function->line_count; i++) {
        const struct ct_line_count *line = &function->lines[i];
        struct ct_position at = {index, line->at.offset, line->at.discriminator, 0};
        if (!ct_source_counts_add_line(sum, at, line->count))
            return false;
        for (size_t call = 0; call < line->call_count; call++) {
            const char *callee = copy_name(sum, line->calls[call].callee);
            if (!callee || !ct_source_counts_add_call(sum, at, callee, line->calls[call].count))
                return false;
        }
    }
    return true;
}

static bool add_function(struct ct_source_counts *sum, uint32_t caller,
                         const struct ct_function_count *function, size_t *left_out)
{
    const char *name = copy_name(sum, function->name);
    struct ct_position at = {caller, function->at.offset, function->at.discriminator, 0};
    uint32_t index = name ? ct_source_counts_function(sum, at, name) : CT_NO_FUNCTION;
    if (index == CT_NO_FUNCTION)
        return false;
    struct ct_function_count *same = ct_source_function(sum, index);
    if (same->checksum && same->checksum != function->checksum) {
        ++*left_out;
        return true;
    }
    /* Linking adds the totals of inlined functions in again. */
    uint64_t own_total = function->total;
    for (size_t i = 0; i < function->inlinee_count && !sum->has_contexts; i++)
        own_total -= CT_MIN(own_total, function->inlinees[i]->total);
    same->total = ct_saturating_add(same->total, own_total);
    same->entries = ct_saturating_add(same->entries, function->entries);
    same->checksum = function->checksum;
    same->was_inlined |= function->was_inlined;
    bool done = add_lines(sum, index, function);
    for (size_t i = 0; done && i < function->inlinee_count; i++)
        done = add_function(sum, index, function->inlinees[i], left_out);
    return done;
}

bool ct_source_counts_absorb(struct ct_source_counts *sum, const struct ct_source_counts *part,
                             size_t *left_out)
{
    for (size_t i = 0; i < part->root_count; i++)
        if (!add_function(sum, CT_NO_FUNCTION, part->roots[i], left_out))
            return false;
    return true;
}
