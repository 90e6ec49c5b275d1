/* The lists of ranges and branches that AutoFDO's tools and llvm-profgen read. */
#include "base/search.h"
#include "format/profile/formats.h"
#include "format/profile/pair_text.h"

/* What the consumer has no use for. */
enum omitted { OMIT_NOTHING, OMIT_ARRIVING, OMIT_LEAVING };

static bool is_omitted(const struct ct_count *item, enum omitted omitted)
{
    return (omitted == OMIT_ARRIVING && item->from == CT_OUTSIDE) ||
           (omitted == OMIT_LEAVING && item->to == CT_OUTSIDE);
}

/* An address outside CODE stays as it is. */
static uint64_t file_offset(const ct_code_spans *code, uint64_t address)
{
    const struct ct_code_span *span = CT_SPAN_AT(code->items, code->count, address);
    return span ? address - span->start + span->file_offset : address;
}

static void write_list(struct ct_writer *writer, const struct ct_count_list *list, const char *joint,
                       const ct_code_spans *code, enum omitted omitted)
{
    size_t lines = 0;
    for (size_t i = 0; i < list->count;) {
        struct ct_count item = ct_count_list_next(list, &i);
        lines += !is_omitted(&item, omitted);
    }
    ct_writef(writer, "%zu\n", lines);
    for (size_t i = 0; i < list->count;) {
        struct ct_count item = ct_count_list_next(list, &i);
        if (is_omitted(&item, omitted))
            continue;
        char *out = ct_writer_reserve(writer, CT_LONGEST_PAIR_LINE);
        out = ct_put_pair(out, file_offset(code, item.from), joint, file_offset(code, item.to));
        *out++ = ':';
        writer->at = ct_put_text(ct_put_decimal(out, item.count), "\n");
    }
}

bool ct_write_autofdo(struct ct_writer *writer, const struct ct_draft *draft)
{
    const struct ct_binary_counts *counts = draft->entry;
    write_list(writer, &counts->runs, "-", &counts->code, OMIT_NOTHING);
    ct_write_text(writer, "0\n"); /* single addresses */
    write_list(writer, &counts->edges, "->", &counts->code, OMIT_ARRIVING);
    return true;
}

bool ct_write_llvm_ranges(struct ct_writer *writer, const struct ct_draft *draft)
{
    write_list(writer, &draft->entry->runs, "-", &(ct_code_spans){0}, OMIT_NOTHING);
    write_list(writer, &draft->entry->edges, "->", &(ct_code_spans){0}, OMIT_LEAVING);
    return true;
}
