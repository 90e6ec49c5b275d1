#include "support.h"

#include <stdio.h>
#include <sys/stat.h>

const struct ct_open_options fuzz_options = {.buildid_dir = "debug", .symfs = "symfs", .jobs = 1};

void write_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

uint8_t *read_file(const char *path, size_t *size)
{
    struct stat status;
    FILE *file = fopen(path, "rb");
    require(file && stat(path, &status) == 0);
    *size = (size_t)status.st_size;
    uint8_t *bytes = malloc(*size);
    require(bytes && fread(bytes, 1, *size, file) == *size && fclose(file) == 0);
    return bytes;
}

bool explained(bool done, const struct ct_error *error)
{
    require(done || (error->status != CT_OK && error->message[0]));
    for (const char *at = error->message; !done && *at; at++)
        require((uint8_t)*at >= ' ');
    return done;
}

void decode_and_print(struct ct_trace *trace)
{
    static const struct ct_script_options script = {.output = "/dev/null",
                                                    .itrace = "i100ibeg4l4",
                                                    .header = true,
                                                    .show_info = true,
                                                    .show_mmap_events = true,
                                                    .show_task_events = true};
    struct ct_error error = {0};
    struct ct_totals totals = {0};
    explained(ct_info(trace, "/dev/null", &error), &error);
    explained(ct_dump(trace, "/dev/null", &error), &error);
    explained(ct_trace_totals(trace, &totals, &error), &error);
    explained(ct_script(trace, &script, &error), &error);
    /* One picture for each input keeps the runs short. */
    unsigned choice = (unsigned)(totals.instructions % (CT_EXPORT_LCOV + 2));
    struct ct_export_options picture = {.format = (enum ct_export_format)choice, .output = "/dev/null"};
    struct ct_report_options report = {.output = "/dev/null", .call_graph = "graph"};
    explained(choice <= CT_EXPORT_LCOV ? ct_export(trace, &picture, &error)
                                       : ct_report(trace, &report, &error),
              &error);
}
