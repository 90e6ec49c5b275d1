/* lcov's tracefile: a record for each source file, with its functions, branches and lines. */
#include "analysis/source/coverage.h"
#include "base/text.h"
#include "format/export/pictures.h"

/* Starts a line with TAG and its first number. The rest may be up to three more. */
static char *start_line(struct ct_writer *writer, const char *tag, uint64_t number)
{
    char *out = ct_put_decimal(ct_put_text(ct_writer_reserve(writer, 128), tag), number);
    *out = ',';
    return out + 1;
}

static void end_line(struct ct_writer *writer, char *out)
{
    *out = '\n';
    writer->at = out + 1;
}

/* The format has no escapes, and a comma would end the name. */
static void write_name(struct ct_writer *writer, const char *name)
{
    for (size_t length; name[length = strcspn(name, ",")]; name += length + 1) {
        ct_write(writer, name, length);
        ct_write_text(writer, ";");
    }
    ct_write_text(writer, name);
    ct_write_text(writer, "\n");
}

static void write_functions(struct ct_writer *writer, const struct ct_covered *first,
                            const struct ct_covered *end)
{
    size_t hit = 0;
    for (const struct ct_covered *item = first; item < end; item++) {
        writer->at = start_line(writer, "FN:", item->line);
        write_name(writer, item->name);
    }
    for (const struct ct_covered *item = first; item < end; item++) {
        writer->at = start_line(writer, "FNDA:", item->count);
        write_name(writer, item->name);
        hit += item->count > 0;
    }
    ct_writef(writer, "FNF:%td\nFNH:%zu\n", end - first, hit);
}

/* Each conditional branch is a block of its line, with two outcomes: falling through, then taken. */
static void write_branches(struct ct_writer *writer, const struct ct_covered *first,
                           const struct ct_covered *end)
{
    size_t hit = 0, block = 0;
    for (const struct ct_covered *item = first; item < end; item++) {
        block = item > first && item[-1].line == item->line ? block + 1 : 0;
        for (int taken = 0; taken < 2; taken++) {
            uint64_t count = taken ? item->taken : item->count - item->taken;
            char *out = ct_put_text(ct_put_decimal(start_line(writer, "BRDA:", item->line), block),
                                    taken ? ",1," : ",0,");
            end_line(writer, item->count ? ct_put_decimal(out, count) : ct_put_text(out, "-"));
            hit += count > 0;
        }
    }
    ct_writef(writer, "BRF:%td\nBRH:%zu\n", 2 * (end - first), hit);
}

static void write_lines(struct ct_writer *writer, const struct ct_covered *first,
                        const struct ct_covered *end)
{
    size_t hit = 0;
    for (const struct ct_covered *item = first; item < end; item++) {
        end_line(writer, ct_put_decimal(start_line(writer, "DA:", item->line), item->count));
        hit += item->count > 0;
    }
    ct_writef(writer, "LF:%td\nLH:%zu\n", end - first, hit);
}

/* lcov takes a function to reach from its line to the next function's, and refuses a file where it ran and
 * those lines did not, or the reverse. So its first line counts its entries, as with gcov. One that never ran
 * but is followed by lines of an enclosing function that did is left out. LINE is the end of the
 * lines, among which is each function's. Returns the new first function. */
static struct ct_covered *fit_functions(struct ct_covered *first, struct ct_covered *end,
                                        struct ct_covered *line)
{
    struct ct_covered *kept = end;
    bool lines_ran = false; /* from here to the next function that is kept */
    for (struct ct_covered *group = end, *next = end; next > first; next = group) {
        uint64_t entries = 0;
        for (; group > first && group[-1].line == next[-1].line; group--)
            entries += group[-1].count = CT_MAX(group[-1].count, group[-1].has_run);
        do
            lines_ran |= (--line)->count > 0;
        while (line->line > group->line);
        if (!line->count)
            line->count = entries;
        if (entries || !lines_ran) {
            kept = memmove(kept - (next - group), group, (size_t)(next - group) * sizeof *group);
            lines_ran = false;
        }
    }
    return kept;
}

/* It also refuses a line that ran while none of its branches did, or the reverse. An optimizer makes both by
 * moving and merging branches, which then say nothing of that line. Returns the new end. */
static struct ct_covered *fit_branches(struct ct_covered *first, struct ct_covered *end,
                                       const struct ct_covered *line)
{
    struct ct_covered *kept = first;
    for (struct ct_covered *group = first, *next; group < end; group = next) {
        bool ran = false;
        for (next = group; next < end && next->line == group->line; next++)
            ran |= next->count > 0;
        while (line->line < group->line)
            line++;
        if (ran == (line->count > 0))
            kept = (struct ct_covered *)memmove(kept, group, (size_t)(next - group) * sizeof *group) +
                   (next - group);
    }
    return kept;
}

static void write_files(struct ct_writer *writer, struct ct_coverage *coverage)
{
    struct ct_covered *item = coverage->items.items, *end = item + coverage->items.count;
    while (item < end && !writer->failed) {
        const char *file = item->file;
        struct ct_covered *starts[CT_COVERED_LINE + 1];
        for (enum ct_covered_kind kind = CT_COVERED_FUNCTION; kind <= CT_COVERED_LINE; kind++)
            for (starts[kind] = item; item < end && item->file == file && item->kind == kind;)
                item++;
        if (starts[CT_COVERED_LINE] == item)
            continue;
        ct_writef(writer, "TN:\nSF:%s\n", file);
        struct ct_covered *branches = starts[CT_COVERED_BRANCH], *lines = starts[CT_COVERED_LINE];
        write_functions(writer, fit_functions(starts[CT_COVERED_FUNCTION], branches, item), branches);
        write_branches(writer, branches, fit_branches(branches, lines, lines));
        write_lines(writer, lines, item);
        ct_write_text(writer, "end_of_record\n");
    }
}

bool ct_write_lcov(struct ct_writer *writer, struct ct_trace *trace, const struct ct_filter_options *filter,
                   struct ct_error *error)
{
    struct ct_selected_counts selected;
    struct ct_coverage coverage = {0};
    bool ok = ct_select_counts(&selected, trace, filter, error) &&
              ct_measure_coverage(&coverage, &selected, &trace->notices, error);
    if (ok && coverage.items.count == 0)
        ok = ct_fail(error, CT_ERROR_EMPTY,
                     "no code that ran%s has source lines; build with -g, which changes no code",
                     selected.filter ? " within the filters" : "");
    if (ok)
        write_files(writer, &coverage);
    ct_coverage_clear(&coverage);
    ct_selected_counts_clear(&selected);
    return ok;
}
