#include "api/output.h"
#include "base/option_names.h"
#include "format/describe/build_ids.h"
#include "format/describe/dump.h"
#include "format/describe/info.h"
#include "image/file.h"

#include <coretrail/describe.h>

bool ct_info(struct ct_trace *trace, const char *output, struct ct_error *error)
{
    struct ct_writer *writer = ct_require_whole(trace, error) ? ct_output_open(trace, output, error) : NULL;
    return writer && ct_output_close(writer, trace, ct_write_info(writer, trace, error), error);
}

bool ct_dump(struct ct_trace *trace, const char *output, struct ct_error *error)
{
    struct ct_writer *writer = ct_require_whole(trace, error) ? ct_output_open(trace, output, error) : NULL;
    return writer && ct_output_close(writer, trace, ct_write_dump(writer, trace, error), error);
}

bool ct_dump_ranges(struct ct_trace *trace, const char *output, struct ct_error *error)
{
    struct ct_writer *writer = ct_output_open(trace, output, error);
    return writer &&
           ct_output_close(writer, trace, ct_trace_ranges(trace, ct_write_ranges, writer, error), error);
}

bool ct_buildid_list(struct ct_trace *trace, bool with_hits, const char *output, struct ct_error *error)
{
    struct ct_writer *writer = ct_require_whole(trace, error) ? ct_output_open(trace, output, error) : NULL;
    return writer &&
           ct_output_close(writer, trace, ct_write_build_ids(writer, trace, with_hits, error), error);
}

bool ct_elf_build_id(const char *path, char text[CT_BUILD_ID_TEXT_SIZE])
{
    struct ct_build_id id;
    return ct_file_build_id(path, &id) && ct_build_id_text(&id, text);
}

bool ct_running_kernel_build_id(char text[CT_BUILD_ID_TEXT_SIZE], struct ct_error *error)
{
    struct ct_build_id id;
    return ct_read_kernel_build_id(&id, error) && ct_build_id_text(&id, text);
}

void ct_message_with_flags(const char *message, char *text, size_t size)
{
    ct_spell_with_flags(message, text, size);
}
