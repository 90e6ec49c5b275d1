#include "base/text.h"
#include "format/profile/formats.h"
#include "format/profile/llvm_records.h"

enum { LONGEST_NUMBERS = 64 };

/* The reader would take a name that starts with one of these for something else. */
static void write_name(struct ct_writer *writer, const char *name)
{
    if (strchr(" #![0123456789", name[0]))
        ct_write_text(writer, "_");
    ct_write_text(writer, name);
}

static void write_count(struct ct_writer *writer, char prefix, uint64_t count)
{
    char *out = ct_writer_reserve(writer, LONGEST_NUMBERS);
    *out++ = prefix;
    writer->at = ct_put_decimal(out, count);
}

static char *put_position(char *out, const struct ct_position *at)
{
    out = ct_put_decimal(out, at->offset);
    return at->discriminator ? ct_put_decimal(ct_put_text(out, "."), at->discriminator) : out;
}

static char *start_indented(struct ct_writer *writer, size_t depth)
{
    char *out = ct_writer_reserve(writer, depth + LONGEST_NUMBERS);
    *out++ = '\n';
    memset(out, ' ', depth);
    return out + depth;
}

static void start_line(struct ct_writer *writer, size_t depth, const struct ct_position *at)
{
    writer->at = ct_put_text(put_position(start_indented(writer, depth), at), ":");
}

static void write_body(struct ct_writer *writer, const struct ct_source_counts *counts,
                       const struct ct_function_count *function, size_t depth)
{
    for (size_t i = 0; i < function->line_count; i++) {
        const struct ct_line_count *line = &function->lines[i];
        start_line(writer, depth, &line->at);
        write_count(writer, ' ', line->count);
        for (size_t call = 0; call < line->call_count; call++) {
            ct_write_text(writer, " ");
            write_name(writer, line->calls[call].callee);
            write_count(writer, ':', line->calls[call].count);
        }
    }
    for (size_t i = 0; i < ct_llvm_nested_count(counts, function); i++) {
        const struct ct_function_count *inlinee = function->inlinees[i];
        start_line(writer, depth, &inlinee->at);
        ct_write_text(writer, " ");
        write_name(writer, inlinee->name);
        write_count(writer, ':', inlinee->total);
        write_body(writer, counts, inlinee, depth + 1);
    }
    if (counts->has_probes)
        writer->at =
            ct_put_decimal(ct_put_text(start_indented(writer, depth), "!CFGChecksum: "), function->checksum);
    if (function->was_inlined)
        writer->at =
            ct_put_decimal(ct_put_text(start_indented(writer, depth), "!Attributes: "), CT_LLVM_WAS_INLINED);
}

/* The function's name, after its callers and the places of their calls. */
static void write_chain(struct ct_writer *writer, const struct ct_source_counts *counts,
                        const struct ct_function_count *function)
{
    if (function->at.function != CT_NO_FUNCTION) {
        write_chain(writer, counts, ct_source_function(counts, function->at.function));
        char *out = ct_put_text(ct_writer_reserve(writer, LONGEST_NUMBERS), ":");
        writer->at = ct_put_text(put_position(out, &function->at), " @ ");
    }
    write_name(writer, function->name);
}

bool ct_write_llvm_profile(struct ct_writer *writer, const struct ct_draft *draft)
{
    const struct ct_source_counts *counts = &draft->source;
    ct_llvm_records records = {0};
    bool done = ct_list_llvm_records(counts, &records);
    CT_EACH (record, records) {
        ct_write_text(writer, counts->has_contexts ? "[" : "");
        write_chain(writer, counts, *record);
        ct_write_text(writer, counts->has_contexts ? "]" : "");
        write_count(writer, ':', (*record)->total);
        write_count(writer, ':', (*record)->entries);
        write_body(writer, counts, *record, 1);
        ct_write_text(writer, "\n");
    }
    free(records.items);
    return done;
}
