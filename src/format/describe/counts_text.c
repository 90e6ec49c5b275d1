#include "format/describe/counts_text.h"

#include "analysis/counts/shards.h"
#include "format/describe/binary_text.h"
#include "format/describe/record_text.h"

#include <inttypes.h>

static void write_totals(struct ct_writer *writer, const union ct_counts_totals *totals)
{
    static const char *const labels[CT_LENGTH(totals->all)] = {
        "trace bytes", "undecoded", "gaps", "branch stacks", "rejected runs", "unplaced runs"};
    for (size_t i = 0; i < CT_LENGTH(labels); i++)
        ct_writef(writer, "  %-14s %" PRIu64 "\n", labels[i], totals->all[i]);
}

static void write_shards(struct ct_writer *writer, const struct ct_count_list *shards)
{
    ct_write_text(writer, shards->count ? "\nCaptures\n" : "\nCaptures\n  not recorded\n");
    CT_EACH (item, *shards) {
        struct ct_shard shard = ct_shard_of(item);
        ct_writef(writer, "  %016" PRIx64, shard.capture);
        if (shard.count > 1)
            ct_writef(writer, " shard %u/%u", shard.index + 1, shard.count);
        if (item->count > 1)
            ct_writef(writer, ", %" PRIu64 " times", item->count);
        ct_write_text(writer, "\n");
    }
}

void ct_write_counts_info(struct ct_writer *writer, const char *path, const struct ct_counts *counts)
{
    ct_write_text(writer, "Counts\n  path           ");
    ct_write_printable(writer, path);
    ct_writef(writer, "\n  contexts       %s\n", counts->has_contexts ? "yes" : "no");
    write_totals(writer, &counts->totals);
    write_shards(writer, &counts->shards);
    ct_write_text(writer, "\nBinaries\n");
    CT_EACH (each, counts->binaries) {
        const struct ct_binary_counts *entry = *each;
        ct_write_binary_status(writer, entry->binary);
        ct_writef(writer, "           %" PRIu64 " instructions in %zu runs, %zu edges", entry->instructions,
                  entry->runs.count, entry->edges.count);
        if (counts->has_contexts)
            ct_writef(writer, ", %zu contexts", entry->contexts.table.count);
        ct_write_text(writer, "\n");
    }
    if (counts->missing.table.count)
        ct_write_text(writer, "\nNot counted, for want of the binary\n");
    for (size_t i = 0; i < counts->missing.table.count; i++) {
        ct_write_text(writer, "  ");
        ct_write_printable(writer, ct_names_at(&counts->missing, i));
        ct_write_text(writer, "\n");
    }
}

void ct_write_counts_build_ids(struct ct_writer *writer, const struct ct_counts *counts)
{
    CT_EACH (entry, counts->binaries)
        if ((*entry)->build_id.size)
            ct_write_build_id_line(writer, &(*entry)->build_id, (*entry)->path);
}
