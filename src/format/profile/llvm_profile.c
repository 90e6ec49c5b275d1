#include "base/text.h"
#include "format/profile/formats.h"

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

static void start_line(struct ct_writer *writer, size_t depth, const struct ct_position *at)
{
    char *out = ct_writer_reserve(writer, depth + LONGEST_NUMBERS);
    *out++ = '\n';
    memset(out, ' ', depth);
    out = ct_put_decimal(out + depth, at->offset);
    if (at->discriminator)
        out = ct_put_decimal(ct_put_text(out, "."), at->discriminator);
    writer->at = ct_put_text(out, ":");
}

static void write_body(struct ct_writer *writer, const struct ct_function_count *function, size_t depth)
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
    for (size_t i = 0; i < function->inlinee_count; i++) {
        const struct ct_function_count *inlinee = function->inlinees[i];
        start_line(writer, depth, &inlinee->at);
        ct_write_text(writer, " ");
        write_name(writer, inlinee->name);
        write_count(writer, ':', inlinee->total);
        write_body(writer, inlinee, depth + 1);
    }
}

/* Each source file has its own function of such a name, so their sum would mislead every one of them. */
static bool is_ambiguous(const char *name)
{
    static const char *const prefixes[] = {"__cxx_global_var_init", "__tls_init"};
    for (size_t i = 0; i < CT_LENGTH(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

void ct_write_llvm_profile(struct ct_writer *writer, const struct ct_source_counts *counts)
{
    for (size_t i = 0; i < counts->root_count; i++) {
        const struct ct_function_count *function = counts->roots[i];
        if (is_ambiguous(function->name))
            continue;
        write_name(writer, function->name);
        write_count(writer, ':', function->total);
        write_count(writer, ':', function->entries);
        write_body(writer, function, 1);
        ct_write_text(writer, "\n");
    }
}
