#include "format/describe/binary_text.h"

#include "base/option_names.h"
#include "format/describe/record_text.h"

void ct_write_binary_status(struct ct_writer *writer, struct ct_binary *binary)
{
    static const char *const words[] = {[CT_BINARY_FOUND] = "found",
                                        [CT_BINARY_NOT_FOUND] = "missing",
                                        [CT_BINARY_WRONG_BUILD_ID] = "mismatch",
                                        [CT_BINARY_UNUSABLE] = "unusable",
                                        [CT_BINARY_NO_FILE] = "no file"};
    enum ct_binary_status status = ct_binary_status(binary);
    char id[CT_BUILD_ID_TEXT], reason[1024], with_flags[sizeof reason];
    ct_writef(writer, "  %-8s %s%s%s\n           ", words[status], binary->path,
              binary->build_id.size ? " " : "", ct_build_id_text(&binary->build_id, id));
    if (status == CT_BINARY_FOUND) {
        const char *path = ct_binary_local_path(binary);
        ct_write_text(writer, "in ");
        ct_write_printable(writer, path ? path : "kcore");
    } else {
        ct_binary_explain_missing(binary, reason, sizeof reason);
        ct_spell_with_flags(reason, with_flags, sizeof with_flags);
        ct_write_printable(writer, with_flags);
    }
    ct_write_text(writer, "\n");
}

void ct_write_build_id_line(struct ct_writer *writer, const struct ct_build_id *build_id, const char *path)
{
    char text[CT_BUILD_ID_TEXT];
    ct_writef(writer, "%-40s ", ct_build_id_text(build_id, text));
    ct_write_printable(writer, path);
    ct_write_text(writer, "\n");
}
