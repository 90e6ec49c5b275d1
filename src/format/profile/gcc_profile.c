/* GCC's .afdo, in the version that each release of GCC reads. */
#include "format/profile/formats.h"
#include "format/profile/hotness.h"

enum { MAGIC = 0x67636461, INDIRECT_CALL_HISTOGRAM = 7 };

#define SUMMARY_TAG 0xa8000000
#define NAMES_TAG 0xaa000000
#define FUNCTIONS_TAG 0xac000000
#define MODULES_TAG 0xae000000

/* GCC holds a count in 61 bits, and adds those of a function up in 63. */
#define LARGEST_COUNT (UINT64_C(1) << 52)

static void write_u32(struct ct_writer *writer, uint64_t value)
{
    ct_write(writer, &value, sizeof(uint32_t));
}

static void write_u64(struct ct_writer *writer, uint64_t value)
{
    ct_write(writer, &value, sizeof value);
}

static void write_count(struct ct_writer *writer, uint64_t count)
{
    write_u64(writer, CT_MIN(count, LARGEST_COUNT));
}

static void write_position(struct ct_writer *writer, const struct ct_position *at)
{
    write_u32(writer, at->offset << 16 | at->discriminator);
}

static void write_body(struct ct_writer *writer, const struct ct_function_count *function)
{
    write_u32(writer, function->at.name);
    write_u32(writer, function->line_count);
    write_u32(writer, function->inlinee_count);
    for (size_t i = 0; i < function->line_count; i++) {
        const struct ct_line_count *line = &function->lines[i];
        write_position(writer, &line->at);
        write_u32(writer, line->call_count);
        write_count(writer, line->count);
        for (size_t call = 0; call < line->call_count; call++) {
            write_u32(writer, INDIRECT_CALL_HISTOGRAM);
            write_u64(writer, line->calls[call].at.name);
            write_count(writer, line->calls[call].count);
        }
    }
    for (size_t i = 0; i < function->inlinee_count; i++) {
        write_position(writer, &function->inlinees[i]->at);
        write_body(writer, function->inlinees[i]);
    }
}

static bool write_summary(struct ct_writer *writer, const struct ct_source_counts *counts)
{
    struct ct_hotness hotness = {0};
    uint64_t most_entries = 0;
    for (size_t i = 0; i < counts->lines.count; i++)
        ct_hotness_add_line(
            &hotness,
            CT_MIN(((const struct ct_line_count *)ct_table_at(&counts->lines, i))->count, LARGEST_COUNT));
    for (size_t i = 0; i < counts->root_count; i++)
        most_entries = CT_MAX(most_entries, counts->roots[i]->entries);
    if (!ct_hotness_finish(&hotness))
        return false;
    write_u32(writer, SUMMARY_TAG);
    write_u64(writer, hotness.total);
    write_u64(writer, hotness.most);
    write_count(writer, most_entries);
    write_u64(writer, counts->lines.count);
    write_u64(writer, counts->root_count);
    write_u64(writer, CT_PERCENTILES);
    for (size_t i = 0; i < CT_PERCENTILES; i++) {
        write_u32(writer, hotness.percentiles[i].parts_per_million);
        write_u64(writer, hotness.percentiles[i].least);
        write_u64(writer, hotness.percentiles[i].lines);
    }
    return true;
}

/* With its NUL. Version 1 pads it to whole words, and counts those. */
static size_t size_of_name(const char *name, unsigned version)
{
    return version == 1 ? (strlen(name) + 4) / 4 * 4 : strlen(name) + 1;
}

/* Version 3 can give each name a source file, so that GCC takes a profile only for the function of that file.
 * Functions of one name are summed here, so none gets one. */
static void write_names(struct ct_writer *writer, const struct ct_names *names, unsigned version)
{
    size_t size = version >= 3 ? 8 : 4, unit = version == 1 ? 4 : 1;
    for (size_t i = 0; i < names->table.count; i++)
        size += (version >= 3 ? 8 : 4) + size_of_name(ct_names_at(names, i), version);
    write_u32(writer, NAMES_TAG);
    write_u32(writer, size / unit);
    if (version >= 3)
        write_u32(writer, 0);
    write_u32(writer, names->table.count);
    for (size_t i = 0; i < names->table.count; i++) {
        const char *name = ct_names_at(names, i);
        write_u32(writer, size_of_name(name, version) / unit);
        ct_write(writer, name, strlen(name));
        ct_write(writer, "\0\0\0", size_of_name(name, version) - strlen(name));
        if (version >= 3)
            write_u32(writer, UINT32_MAX);
    }
}

static void write_functions(struct ct_writer *writer, const struct ct_source_counts *counts, unsigned version)
{
    size_t inlinees = counts->functions.count - counts->root_count;
    size_t size = 4 + (version >= 3 ? 28 : 20) * counts->root_count + 16 * inlinees +
                  16 * counts->lines.count + 20 * counts->calls.count;
    write_u32(writer, FUNCTIONS_TAG);
    write_u32(writer, version == 1 ? size / 4 : size);
    write_u32(writer, counts->root_count);
    for (size_t i = 0; i < counts->root_count; i++) {
        write_count(writer, counts->roots[i]->entries);
        if (version >= 3)
            write_u64(writer, 0); /* when it first ran, which is not known */
        write_body(writer, counts->roots[i]);
    }
}

bool ct_write_gcc_profile(struct ct_writer *writer, const struct ct_draft *draft)
{
    const struct ct_source_counts *counts = &draft->source;
    unsigned gcc = counts->gcc_version, version = gcc >= 16 ? 3 : gcc >= 12 || !gcc ? 2 : 1;
    write_u32(writer, MAGIC);
    write_u32(writer, version);
    write_u32(writer, 0);
    if (version >= 3 && !write_summary(writer, counts))
        return false;
    write_names(writer, &counts->names, version);
    write_functions(writer, counts, version);
    write_u32(writer, MODULES_TAG);
    write_u32(writer, version == 1 ? 1 : 4);
    write_u32(writer, 0);
    return true;
}
