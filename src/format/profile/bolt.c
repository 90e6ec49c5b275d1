#include "format/profile/bolt_spans.h"
#include "format/profile/formats.h"
#include "format/profile/pair_text.h"

__attribute__((always_inline)) static inline void write_line(struct ct_writer *writer, char kind,
                                                             uint64_t from, uint64_t to, uint64_t count)
{
    char *out = ct_writer_reserve(writer, CT_LONGEST_PAIR_LINE);
    *out++ = kind;
    *out++ = ' ';
    out = ct_put_pair(out, from, " ", to);
    *out++ = ' ';
    out = ct_put_decimal(out, CT_MIN(count, INT64_MAX));
    writer->at = ct_put_text(kind == 'B' ? ct_put_text(out, " 0") : out, "\n");
}

/* How often a return arrived at each address. */
static bool find_returns(const struct ct_count_list *edges, struct ct_count_list *returns)
{
    if (!CT_RESERVE(*returns, edges->count))
        return false;
    CT_EACH (edge, *edges) {
        returns->items[returns->count] = (struct ct_count){.from = edge->to, .count = edge->count};
        returns->count += (edge->flags & CT_IS_RETURN) && edge->to != CT_OUTSIDE;
    }
    return ct_count_list_settle(returns);
}

/* BOLT ignores returns. It learns that a call fell through to the next block only from a run marked 'f'. */
static void write_runs(struct ct_writer *writer, const struct ct_count_list *runs,
                       struct ct_count_list *returns, const struct ct_count_list *spans)
{
    for (size_t i = 0, arrival = 0, span = 0; i < runs->count;) {
        struct ct_count run = ct_count_list_next(runs, &i);
        while (span < spans->count && spans->items[span].to <= run.from)
            span++;
        if (span < spans->count && spans->items[span].from <= run.from)
            continue;
        while (arrival < returns->count && returns->items[arrival].from < run.from)
            arrival++;
        uint64_t resumed = 0;
        if (arrival < returns->count && returns->items[arrival].from == run.from) {
            resumed = CT_MIN(run.count, returns->items[arrival].count);
            returns->items[arrival].count -= resumed;
        }
        if (resumed && run.count > resumed)
            write_line(writer, 'F', run.from, run.to, run.count - resumed);
        write_line(writer, resumed ? 'f' : 'F', run.from, run.to, resumed ? resumed : run.count);
    }
}

bool ct_write_bolt(struct ct_writer *writer, const struct ct_draft *draft)
{
    const struct ct_binary_counts *counts = draft->entry;
    /* BOLT would take an unknown target for one in another binary. */
    CT_EACH (edge, counts->edges)
        if (!(edge->flags & CT_IS_SKIPPED))
            write_line(writer, 'B', edge->from, edge->to, edge->count);
    struct ct_count_list returns = {0};
    struct ct_bolt_spans refused = {0};
    bool done = find_returns(&counts->edges, &returns) && ct_find_bolt_spans(counts, &returns, &refused);
    if (done) {
        CT_EACH (fall, refused.falls)
            write_line(writer, 'B', fall->from, fall->to, fall->count);
        write_runs(writer, &counts->runs, &returns, &refused.spans);
    }
    free(returns.items);
    free(refused.spans.items);
    free(refused.falls.items);
    return done;
}
