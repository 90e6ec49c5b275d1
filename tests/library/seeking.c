/* Checks that after any seek a cursor gives just the rows of that time or later, for any size of batch and of
 * row, and walks the other objects for the sanitizers. Prints how many rows of each kind there are.
 * usage: seeking CAPTURE BUILD_ID_CACHE */
#include <coretrail/coretrail.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 1 << 19, WIDE = 96, COMPARED = 48 };

struct wide_row {
    struct ct_row_origin at;
    char rest[WIDE - sizeof(struct ct_row_origin)];
};

static struct ct_error error;

static void check(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "%s: %s\n", what, error.message);
    exit(1);
}

/* Reads at most LIMIT batches, of rows that are narrower than the library's. */
static void compare(struct ct_row_cursor *cursor, const struct wide_row *all, size_t total, uint64_t time,
                    size_t limit)
{
    static char rows[997][COMPARED];
    size_t at = 0, count = 1;
    ct_rows_seek(cursor, time);
    while (count && limit--) {
        check(ct_rows_read(cursor, rows, COMPARED, limit % 2 ? 997 : 1, &count, &error), "read");
        for (size_t i = 0; i < count; i++, at++) {
            while (at < total && all[at].at.time < time)
                at++;
            check(at < total && memcmp(rows[i], &all[at], COMPARED) == 0, "a row differs");
        }
    }
    for (; !count && at < total; at++)
        check(all[at].at.time < time, "a row is missing");
}

static void check_rows(struct ct_trace *trace, enum ct_row_kind kind)
{
    static struct wide_row all[MOST_ROWS];
    size_t total = 0;
    struct ct_sample_options options = {.itrace = kind == CT_ROWS_SAMPLES ? "i100igl" : NULL};
    struct ct_row_cursor *cursor = ct_rows_open(trace, kind, &options, &error);
    check(cursor && ct_rows_read(cursor, all, WIDE, MOST_ROWS, &total, &error), "open");
    check(total && total < MOST_ROWS, "the capture does not suit");
    compare(cursor, all, total, all[total / 4].at.time, 3);
    compare(cursor, all, total, all[total / 2].at.time, SIZE_MAX);
    compare(cursor, all, total, all[total / 2].at.time + 1, 2);
    compare(cursor, all, total, UINT64_MAX, SIZE_MAX);
    compare(cursor, all, total, 0, 1);
    check(!ct_trace_totals(trace, &(struct ct_totals){0}, &error) && error.status == CT_ERROR_USAGE,
          "two decodes at once");
    ct_rows_close(cursor);
    printf("%zu\n", total);
}

static void check_objects(struct ct_trace *trace)
{
    struct ct_code_counts *counts = ct_trace_counts(trace, NULL, &error);
    struct ct_tree *tree = ct_trace_call_tree(trace, NULL, &error);
    check(counts && tree, "objects");
    uint64_t counted = 0, in_tree = 0;
    const struct ct_counted_binary *binary;
    for (size_t i = 0; (binary = ct_code_counts_binary(counts, i)); i++)
        for (size_t k = 0; k < binary->instruction_count; k++)
            counted += binary->instructions[k].count;
    const struct ct_tree_node *node;
    for (size_t i = 0; (node = ct_tree_node_at(tree, i)); i++)
        in_tree += node->self;
    check(counted && counted == in_tree, "counts and tree differ");
    ct_code_counts_free(counts);
    ct_tree_free(tree);
}

int main(int count, char **arguments)
{
    check(count == 3, "usage");
    struct ct_trace *trace =
        ct_trace_open(arguments[1], &(struct ct_open_options){.buildid_dir = arguments[2]}, &error);
    check(trace, "open");
    for (enum ct_row_kind kind = CT_ROWS_RANGES; kind <= CT_ROWS_SAMPLES; kind++)
        check_rows(trace, kind);
    check_objects(trace);
    ct_trace_close(trace);
    return 0;
}
