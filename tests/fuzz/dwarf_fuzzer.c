/* Any bytes as a binary with DWARF. What follows a marker is its .dwo file, and its package. */
#include "format/replay/symbol_file.h"
#include "support.h"
#include "symbols/source.h"

#include <string.h>

static bool check_function(void *source, const struct ct_source_function *function)
{
    for (size_t i = 0; i < function->scope_count; i++) {
        const struct ct_scope *scope = &function->scopes[i];
        require(strlen(scope->name) + strlen(scope->linkage_name) + strlen(function->producer) <
                SIZE_MAX / 2);
        require(i ? scope->caller < scope && scope->depth == scope->caller->depth + 1 : !scope->caller);
    }
    for (size_t i = 0; i < function->span_count; i++) {
        const struct ct_scope_span *span = &function->spans[i];
        uint64_t end;
        require(span->start < span->end && (!i || span[-1].end <= span->start));
        require(ct_source_scope(source, span->start, &end) == span->scope && end == span->end);
    }
    return true;
}

static bool check_lines(void *source, const struct ct_line *lines, size_t count)
{
    for (const struct ct_line *row = lines; row < lines + count; row++) {
        require(row->start <= row->end && row->end <= row[1].start);
        require(row->start == row->end || (ct_source_line(source, row->start) == row &&
                                           ct_source_line_after(source, lines, row->end - 1) == row));
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char marker[] = "\f\fsplit\n";
    const uint8_t *split = size ? memmem(data, size, marker, strlen(marker)) : NULL;
    size_t first = split ? (size_t)(split - data) : size, second = split ? first + strlen(marker) : size;
    write_file("fuzzed", data, first);
    write_file("fuzzed.dwo", data + second, size - second);
    write_file("fuzzed.dwp", data + second, size - second);

    static const struct ct_open_options options = {.jobs = 1};
    struct ct_error error;
    struct ct_binaries *binaries = ct_binaries_create(&options, &error);
    struct ct_binary *binary = binaries ? ct_binaries_add(binaries, "./fuzzed", NULL) : NULL;
    struct ct_source *source = binary ? ct_binary_source(binary) : NULL;
    if (source) {
        require(
            ct_source_visit(source, &(struct ct_source_visitor){source, check_function, check_lines, NULL}));
        explained(ct_source_check(source, &error), &error);
    }
    if (binary && ct_file_for_gdb(binary)) {
        FILE *output = fopen("/dev/null", "w");
        require(output && ct_write_symbol_file(output, binary) && fclose(output) == 0);
    }
    ct_binaries_destroy(binaries);
    return 0;
}
