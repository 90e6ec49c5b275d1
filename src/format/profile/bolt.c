#include "base/text.h"
#include "format/profile/formats.h"

enum { LONGEST_LINE = 80 };

static void write_line(struct ct_writer *writer, char kind, uint64_t from, uint64_t to, uint64_t count)
{
    char *out = ct_writer_reserve(writer, LONGEST_LINE);
    *out++ = kind;
    *out++ = ' ';
    out = ct_put_hex(out, from == CT_OUTSIDE ? 0 : from);
    *out++ = ' ';
    out = ct_put_hex(out, to == CT_OUTSIDE ? 0 : to);
    *out++ = ' ';
    out = ct_put_decimal(out, CT_MIN(count, INT64_MAX));
    writer->at = kind == 'B' ? ct_put_text(out, " 0\n") : ct_put_text(out, "\n");
}

/* How often a return arrived at each address. */
static bool find_returns(const struct ct_count_list *edges, struct ct_count_list *returns)
{
    CT_EACH (edge, *edges) {
        if ((edge->flags & CT_IS_RETURN) && edge->to != CT_OUTSIDE &&
            !ct_count_list_add(returns, (struct ct_count){.from = edge->to, .count = edge->count}))
            return false;
    }
    return ct_count_list_settle(returns);
}

/* BOLT ignores returns. It learns that a call fell through to the next block only from a run marked 'f'. */
static void write_runs(struct ct_writer *writer, const struct ct_count_list *runs,
                       struct ct_count_list *returns)
{
    for (size_t i = 0, arrival = 0; i < runs->count;) {
        struct ct_count run = ct_count_list_next(runs, &i);
        while (arrival < returns->count && returns->items[arrival].from < run.from)
            arrival++;
        uint64_t resumed = 0;
        if (arrival < returns->count && returns->items[arrival].from == run.from) {
            resumed = CT_MIN(run.count, returns->items[arrival].count);
            returns->items[arrival].count -= resumed;
        }
        if (run.count > resumed)
            write_line(writer, 'F', run.from, run.to, run.count - resumed);
        if (resumed)
            write_line(writer, 'f', run.from, run.to, resumed);
    }
}

bool ct_write_bolt(struct ct_writer *writer, const struct ct_binary_counts *counts)
{
    /* BOLT would take an unknown target for one in another binary. */
    CT_EACH (edge, counts->edges)
        if (!(edge->flags & CT_IS_SKIPPED))
            write_line(writer, 'B', edge->from, edge->to, edge->count);
    struct ct_count_list returns = {0};
    bool done = find_returns(&counts->edges, &returns);
    if (done)
        write_runs(writer, &counts->runs, &returns);
    free(returns.items);
    return done;
}
