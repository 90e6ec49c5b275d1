/* Decodes ETE trace that is in memory, here read from standard input, and prints the ranges that ran.
 * usage: raw_buffer ELF[@LOAD_BIAS] TRCCONFIGR=VALUE,TRCIDR0=VALUE,... < BUFFER */
#include <coretrail/coretrail.h>
#include <inttypes.h>
#include <stdio.h>

static bool print_ranges(void *context, const struct ct_executed_range *ranges, size_t count)
{
    for (const struct ct_executed_range *range = ranges; range < ranges + count; range++)
        fprintf(context, "%" PRIx64 "-%" PRIx64 " %" PRIu32 "\n", range->start, range->end,
                range->instructions);
    return !ferror(context);
}

int main(int count, char **arguments)
{
    static unsigned char buffer[64 << 20];
    size_t size = count == 3 ? fread(buffer, 1, sizeof buffer, stdin) : 0;
    if (size == 0 || !feof(stdin))
        return 2;
    const char *image = arguments[1];
    struct ct_raw_options raw = {
        .protocol = "ete", .registers = arguments[2], .images = &image, .image_count = 1};
    struct ct_open_options options = {.raw = &raw, .strict = true};
    struct ct_error error;
    struct ct_trace *trace = ct_trace_open_memory(buffer, size, &options, &error);
    bool done = trace && ct_trace_ranges(trace, print_ranges, stdout, &error);
    if (!done)
        fprintf(stderr, "%s\n", error.message);
    if (trace)
        ct_trace_close(trace);
    return !done;
}
