/* Counts the ranges and instructions of a capture from some time on, with a cursor.
 * usage: ranges CAPTURE BUILD_ID_CACHE [TIME] */
#include <coretrail/coretrail.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 65536 }; /* each read costs two switches of thread */

static bool count_ranges(struct ct_row_cursor *cursor, struct ct_error *error)
{
    static struct ct_range_row rows[BATCH];
    uint64_t ranges = 0, instructions = 0;
    for (size_t count = 1; count; ranges += count) {
        if (!ct_rows_read(cursor, rows, sizeof *rows, BATCH, &count, error))
            return false;
        for (size_t i = 0; i < count; i++)
            instructions += rows[i].instructions;
    }
    printf("%" PRIu64 " ranges, %" PRIu64 " instructions\n", ranges, instructions);
    return true;
}

int main(int count, char **arguments)
{
    if (count < 3)
        return 2;
    struct ct_error error;
    struct ct_trace *trace =
        ct_trace_open(arguments[1], &(struct ct_open_options){.buildid_dir = arguments[2]}, &error);
    struct ct_row_cursor *cursor = trace ? ct_rows_open(trace, CT_ROWS_RANGES, NULL, &error) : NULL;
    if (cursor && count > 3)
        ct_rows_seek(cursor, strtoull(arguments[3], NULL, 10));
    bool done = cursor && count_ranges(cursor, &error);
    if (!done)
        fprintf(stderr, "%s\n", error.message);
    ct_rows_close(cursor);
    ct_trace_close(trace);
    return !done;
}
