#include "format/archive/archive.h"

#include "api/output.h"

#include <coretrail/archive.h>

bool ct_archive(struct ct_trace *trace, const char *output, struct ct_error *error)
{
    struct ct_writer *writer = ct_require_whole(trace, error) ? ct_output_open(trace, output, error) : NULL;
    return writer && ct_output_close(writer, trace, ct_write_archive(writer, trace, error), error);
}
