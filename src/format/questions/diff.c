/* What changed between two captures, as a table or a flame graph. */
#include "analysis/calls/changes.h"
#include "format/export/pictures.h"
#include "format/questions/questions.h"

#include <inttypes.h>

static const char *unit_of(const struct ct_call_tree *tree)
{
    return ct_call_tree_unit(tree, tree->events.items[0]);
}

static int64_t change_of(const uint64_t values[CT_SIDES])
{
    return (int64_t)(values[CT_AFTER] - values[CT_BEFORE]);
}

static bool write_table(struct ct_writer *writer, struct ct_call_tree *const trees[CT_SIDES])
{
    struct ct_changes changes = {0};
    bool ok = ct_find_changes(&changes, trees);
    ct_writef(writer, "%" PRIu64 " %s before, %" PRIu64 " after", changes.total[CT_BEFORE],
              unit_of(trees[CT_AFTER]), changes.total[CT_AFTER]);
    if (changes.total[CT_BEFORE])
        ct_writef(writer, ": %+.2f%%",
                  100 * (double)change_of(changes.total) / (double)changes.total[CT_BEFORE]);
    ct_writef(writer, "\n\n%12s %12s %12s %12s %9s %9s  Function\n", "Self change", "Self", "Incl. change",
              "Inclusive", "Calls +/-", "Calls");
    for (size_t i = 0; ok && i < changes.functions.count; i++) {
        const struct ct_function_change *row = ct_table_at(&changes.functions, i);
        if (change_of(row->self) || change_of(row->inclusive) || change_of(row->calls))
            ct_writef(writer,
                      "%+12" PRId64 " %12" PRIu64 " %+12" PRId64 " %12" PRIu64 " %+9" PRId64 " %9" PRIu64
                      "  %s\n",
                      change_of(row->self), row->self[CT_AFTER], change_of(row->inclusive),
                      row->inclusive[CT_AFTER], change_of(row->calls), row->calls[CT_AFTER], row->name);
    }
    ct_changes_clear(&changes);
    return ok;
}

static bool write_picture(struct ct_writer *writer, struct ct_call_tree *const trees[CT_SIDES],
                          struct ct_error *error)
{
    struct ct_flames flames[CT_SIDES] = {0};
    uint64_t *before = NULL;
    bool ok = true;
    for (int side = 0; ok && side < CT_SIDES; side++)
        ok = ct_flames_from_tree(&flames[side], trees[side], trees[side]->events.items[0], CT_FINEST_FLAME,
                                 error) &&
             (flames[side].list.count ||
              ct_fail(error, CT_ERROR_EMPTY, "the %s capture has no %s to show; widen any filters",
                      side ? "second" : "first", unit_of(trees[side])));
    ok = ok && ((before = ct_match_flames(&flames[CT_BEFORE], &flames[CT_AFTER])) || ct_fail_memory(error)) &&
         ct_write_svg(writer, &flames[CT_AFTER],
                      &(struct ct_caption){"What changed", unit_of(trees[CT_AFTER]),
                                           !trees[CT_AFTER]->samples, before},
                      error);
    free(before);
    ct_flames_clear(&flames[CT_BEFORE]);
    ct_flames_clear(&flames[CT_AFTER]);
    return ok;
}

static bool fill(struct ct_call_tree **tree, struct ct_trace *trace, const struct ct_diff_options *options,
                 struct ct_error *error)
{
    if (!(*tree = ct_call_tree_open(trace, &options->selection, error)))
        return false;
    (*tree)->options = (struct ct_call_tree_options){
        .shape = CT_TREE_STACKS,
        .detail = {.inlines = !options->selection.no_inline,
                   .entry_addresses = !(*tree)->samples,
                   .short_names = options->format == CT_DIFF_SVG},
        .has_twins = true,
    };
    return ct_call_tree_fill(*tree, trace, error);
}

bool ct_write_diff(struct ct_writer *writer, struct ct_trace *before, struct ct_trace *after,
                   const struct ct_diff_options *options, struct ct_error *error)
{
    struct ct_call_tree *trees[CT_SIDES] = {0};
    bool ok = fill(&trees[CT_BEFORE], before, options, error) &&
              fill(&trees[CT_AFTER], after, options, error) &&
              (strcmp(unit_of(trees[CT_BEFORE]), unit_of(trees[CT_AFTER])) == 0 ||
               ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "one capture counts %s and the other %s; record both in the same way",
                       unit_of(trees[CT_BEFORE]), unit_of(trees[CT_AFTER]))) &&
              (options->format == CT_DIFF_SVG ? write_picture(writer, trees, error)
                                              : write_table(writer, trees) || ct_fail_memory(error));
    ct_call_tree_close(trees[CT_BEFORE]);
    ct_call_tree_close(trees[CT_AFTER]);
    return ok;
}
