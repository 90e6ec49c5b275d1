/* LLVM's extended binary sample profile: a table of sections, whose contents are LEB128 numbers. */
#include "format/profile/bytes.h"
#include "format/profile/formats.h"
#include "format/profile/hotness.h"
#include "format/profile/llvm_records.h"

#define MAGIC UINT64_C(0x5350524f46343204) /* "SPROF42", and the extended format */

enum { VERSION = 103 };

/* In the order that they must be read in. */
enum section { SUMMARY, NAMES, CONTEXTS, OFFSETS, BODIES, SYMBOLS, METADATA, SECTIONS };

static const uint64_t section_types[SECTIONS] = {
    [SUMMARY] = 1, [NAMES] = 2, [CONTEXTS] = 6, [OFFSETS] = 4, [BODIES] = 32, [SYMBOLS] = 3, [METADATA] = 5};

/* The upper half of a section's flags. */
enum {
    SUMMARY_OF_CONTEXTS = 2,
    SUMMARY_FLOW_SENSITIVE = 4,
    NAMES_UNIQUE_SUFFIX = 4,
    OFFSETS_IN_PREORDER = 1,
    METADATA_CHECKSUMS = 1,
    METADATA_ATTRIBUTES = 2,
};

struct encoder {
    const struct ct_source_counts *counts;
    ct_llvm_records records;
    ct_bytes sections[SECTIONS];
    uint64_t flags[SECTIONS];
    bool failed; /* memory ran out */
};

static void put(struct encoder *encoder, enum section section, uint64_t number)
{
    encoder->failed |= !ct_add_number(&encoder->sections[section], number);
}

static void put_position(struct encoder *encoder, enum section section, const struct ct_position *at)
{
    put(encoder, section, at->offset);
    put(encoder, section, at->discriminator);
}

/* Name 0 is empty, and is not in the file. */
static void put_name(struct encoder *encoder, enum section section, const char *name)
{
    put(encoder, section, ct_name_number(name) - 1);
}

static void put_strings(struct encoder *encoder, enum section section, const struct ct_names *names,
                        size_t first)
{
    for (size_t i = first; i < names->table.count; i++) {
        const char *name = ct_names_at(names, i);
        encoder->failed |= !ct_add_bytes(&encoder->sections[section], name, strlen(name) + 1);
        if (section == NAMES && strstr(name, ".__uniq."))
            encoder->flags[NAMES] = NAMES_UNIQUE_SUFFIX;
    }
}

/* What follows the function's name. */
static void put_body(struct encoder *encoder, const struct ct_function_count *function)
{
    put(encoder, BODIES, function->total);
    put(encoder, BODIES, function->line_count);
    for (size_t i = 0; i < function->line_count; i++) {
        const struct ct_line_count *line = &function->lines[i];
        put_position(encoder, BODIES, &line->at);
        put(encoder, BODIES, line->count);
        put(encoder, BODIES, line->call_count);
        for (size_t call = 0; call < line->call_count; call++) {
            put_name(encoder, BODIES, line->calls[call].callee);
            put(encoder, BODIES, line->calls[call].count);
        }
    }
    size_t nested = ct_llvm_nested_count(encoder->counts, function);
    put(encoder, BODIES, nested);
    for (size_t i = 0; i < nested; i++) {
        put_position(encoder, BODIES, &function->inlinees[i]->at);
        put_name(encoder, BODIES, function->inlinees[i]->name);
        put_body(encoder, function->inlinees[i]);
    }
}

/* Likewise. */
static void put_metadata(struct encoder *encoder, const struct ct_function_count *function)
{
    if (encoder->counts->has_probes)
        put(encoder, METADATA, function->checksum);
    if (encoder->counts->has_contexts) {
        put(encoder, METADATA, function->was_inlined ? CT_LLVM_WAS_INLINED : 0);
        return;
    }
    put(encoder, METADATA, function->inlinee_count);
    for (size_t i = 0; i < function->inlinee_count; i++) {
        put_position(encoder, METADATA, &function->inlinees[i]->at);
        put_name(encoder, METADATA, function->inlinees[i]->name);
        put_metadata(encoder, function->inlinees[i]);
    }
}

/* The number of frames, then each from the outermost on, with the place of its call. */
static void put_frames(struct encoder *encoder, const struct ct_function_count *function,
                       const struct ct_position *call, size_t count)
{
    if (function->at.function == CT_NO_FUNCTION)
        put(encoder, CONTEXTS, count);
    else
        put_frames(encoder, ct_source_function(encoder->counts, function->at.function), &function->at,
                   count + 1);
    put_name(encoder, CONTEXTS, function->name);
    put_position(encoder, CONTEXTS, call);
}

static void put_records(struct encoder *encoder)
{
    const struct ct_source_counts *counts = encoder->counts;
    put(encoder, CONTEXTS, counts->has_contexts ? encoder->records.count : 0);
    put(encoder, OFFSETS, encoder->records.count);
    for (size_t i = 0; i < encoder->records.count; i++) {
        const struct ct_function_count *function = encoder->records.items[i];
        uint64_t name = counts->has_contexts ? i : ct_name_number(function->name) - 1;
        if (counts->has_contexts)
            put_frames(encoder, function, &(struct ct_position){0}, 1);
        put(encoder, OFFSETS, name);
        put(encoder, OFFSETS, encoder->sections[BODIES].count);
        put(encoder, BODIES, function->entries);
        put(encoder, BODIES, name);
        put_body(encoder, function);
        if (counts->has_probes || counts->has_contexts) {
            put(encoder, METADATA, name);
            put_metadata(encoder, function);
        }
    }
}

/* LLVM sums up a profile with contexts as if it had none, so those are keyed by name alone. */
static uint64_t summary_key(const struct ct_source_counts *counts, const struct ct_function_count *function)
{
    return counts->has_contexts ? ct_name_number(function->name)
                                : ct_table_index(&counts->functions, function);
}

struct summed {
    uint64_t key[2];
    uint64_t count;
};

static void sum_up(struct encoder *encoder, struct ct_table *sums, uint64_t key, uint64_t place,
                   uint64_t count)
{
    struct summed *sum = ct_table_add(sums, (uint64_t[]){key, place}, NULL);
    if (sum)
        sum->count = ct_saturating_add(sum->count, count);
    encoder->failed |= !sum;
}

static void sum_up_lines(struct encoder *encoder, struct ct_table *lines,
                         const struct ct_function_count *function)
{
    for (size_t i = 0; i < function->line_count; i++) {
        const struct ct_line_count *line = &function->lines[i];
        sum_up(encoder, lines, summary_key(encoder->counts, function),
               (uint64_t)line->at.offset << 32 | line->at.discriminator, line->count);
    }
    for (size_t i = 0; i < ct_llvm_nested_count(encoder->counts, function); i++)
        sum_up_lines(encoder, lines, function->inlinees[i]);
}

static void put_summary(struct encoder *encoder)
{
    struct ct_table lines = CT_TABLE(uint64_t[2], struct summed), entries = lines;
    CT_EACH (record, encoder->records) {
        sum_up(encoder, &entries, summary_key(encoder->counts, *record), 0, (*record)->entries);
        sum_up_lines(encoder, &lines, *record);
    }
    struct ct_hotness hotness = {0};
    uint64_t most_entries = 0;
    for (size_t i = 0; i < lines.count; i++)
        ct_hotness_add_line(&hotness, ((const struct summed *)ct_table_at(&lines, i))->count);
    for (size_t i = 0; i < entries.count; i++)
        most_entries = CT_MAX(most_entries, ((const struct summed *)ct_table_at(&entries, i))->count);
    encoder->failed |= !ct_hotness_finish(&hotness);
    const uint64_t figures[] = {hotness.total, hotness.most,  most_entries,
                                lines.count,   entries.count, CT_PERCENTILES};
    for (size_t i = 0; i < CT_LENGTH(figures); i++)
        put(encoder, SUMMARY, figures[i]);
    for (size_t i = 0; i < CT_PERCENTILES; i++) {
        put(encoder, SUMMARY, hotness.percentiles[i].parts_per_million);
        put(encoder, SUMMARY, hotness.percentiles[i].least);
        put(encoder, SUMMARY, hotness.percentiles[i].lines);
    }
    ct_table_clear(&lines);
    ct_table_clear(&entries);
}

static void write_sections(struct ct_writer *writer, const struct encoder *encoder)
{
    uint8_t start[2 * CT_LONGEST_NUMBER];
    size_t size = (size_t)(ct_put_number(ct_put_number(start, MAGIC), VERSION) - start);
    ct_write(writer, start, size);
    ct_write(writer, &(uint64_t){SECTIONS}, sizeof(uint64_t));
    uint64_t offset = size + sizeof(uint64_t) + SECTIONS * sizeof(uint64_t[4]);
    for (size_t i = 0; i < SECTIONS; offset += encoder->sections[i++].count) {
        const uint64_t entry[] = {section_types[i], encoder->flags[i] << 32, offset,
                                  encoder->sections[i].count};
        ct_write(writer, entry, sizeof entry);
    }
    for (size_t i = 0; i < SECTIONS; i++)
        ct_write(writer, encoder->sections[i].items, encoder->sections[i].count);
}

bool ct_write_llvm_binary(struct ct_writer *writer, const struct ct_draft *draft)
{
    const struct ct_source_counts *counts = &draft->source;
    struct encoder encoder = {.counts = counts};
    encoder.flags[SUMMARY] = (counts->has_contexts ? SUMMARY_OF_CONTEXTS : 0U) |
                             (counts->is_flow_sensitive ? SUMMARY_FLOW_SENSITIVE : 0U);
    encoder.flags[OFFSETS] = counts->has_contexts ? OFFSETS_IN_PREORDER : 0;
    encoder.flags[METADATA] =
        (counts->has_probes ? METADATA_CHECKSUMS : 0U) | (counts->has_contexts ? METADATA_ATTRIBUTES : 0U);
    encoder.failed = !ct_list_llvm_records(counts, &encoder.records);
    put_summary(&encoder);
    put(&encoder, NAMES, counts->names.table.count - 1);
    put_strings(&encoder, NAMES, &counts->names, 1);
    put_records(&encoder);
    put_strings(&encoder, SYMBOLS, &draft->known_functions, 0);
    if (!encoder.failed)
        write_sections(writer, &encoder);
    for (size_t i = 0; i < SECTIONS; i++)
        free(encoder.sections[i].items);
    free(encoder.records.items);
    return !encoder.failed;
}
