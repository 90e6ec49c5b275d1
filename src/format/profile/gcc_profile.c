#include "format/profile/formats.h"

enum { MAGIC = 0x67636461, VERSION = 2, INDIRECT_CALL_HISTOGRAM = 7 };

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

static void write_names(struct ct_writer *writer, const struct ct_names *names)
{
    size_t size = 4;
    for (size_t i = 0; i < names->table.count; i++)
        size += 4 + strlen(ct_names_at(names, i)) + 1;
    write_u32(writer, NAMES_TAG);
    write_u32(writer, size);
    write_u32(writer, names->table.count);
    for (size_t i = 0; i < names->table.count; i++) {
        const char *name = ct_names_at(names, i);
        write_u32(writer, strlen(name) + 1);
        ct_write(writer, name, strlen(name) + 1);
    }
}

/* The bytes that write_body and its callers write for each thing. */
static size_t size_of_functions(const struct ct_source_counts *counts)
{
    size_t inlinees = counts->functions.count - counts->root_count;
    return 4 + 20 * counts->root_count + 16 * inlinees + 16 * counts->lines.count + 20 * counts->calls.count;
}

bool ct_write_gcc_profile(struct ct_writer *writer, const struct ct_draft *draft)
{
    const struct ct_source_counts *counts = &draft->source;
    write_u32(writer, MAGIC);
    write_u32(writer, VERSION);
    write_u32(writer, 0);
    write_names(writer, &counts->names);
    write_u32(writer, FUNCTIONS_TAG);
    write_u32(writer, size_of_functions(counts));
    write_u32(writer, counts->root_count);
    for (size_t i = 0; i < counts->root_count; i++) {
        write_count(writer, counts->roots[i]->entries);
        write_body(writer, counts->roots[i]);
    }
    write_u32(writer, MODULES_TAG);
    write_u32(writer, 4);
    write_u32(writer, 0);
    return true;
}
