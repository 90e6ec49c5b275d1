/* What a capture holds, as text. Each OUTPUT is a path, or NULL or "-" for standard output. */
#ifndef CORETRAIL_DESCRIBE_H
#define CORETRAIL_DESCRIBE_H

#include <coretrail/trace.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The header, events, trace units, and binaries with whether each was found. It decodes nothing. */
CT_API bool ct_info(struct ct_trace *trace, const char *output, struct ct_error *error);

/* Records and trace packets, each with its offset. */
CT_API bool ct_dump(struct ct_trace *trace, const char *output, struct ct_error *error);

/* A line "ID START END COUNT E|N" for each executed range. */
CT_API bool ct_dump_ranges(struct ct_trace *trace, const char *output, struct ct_error *error);

/* A line "BUILD_ID PATH" for each binary, or only for those that samples hit. */
CT_API bool ct_buildid_list(struct ct_trace *trace, bool with_hits, const char *output,
                            struct ct_error *error);

/* Messages name options by their fields, as in `symfs`. This copies one with the program's flags instead.
 * SIZE is not 0. */
CT_API void ct_message_with_flags(const char *message, char *text, size_t size);

enum { CT_BUILD_ID_TEXT_SIZE = 41 };

/* The build ID of an ELF file in hexadecimal, which is empty if it has none. False if PATH is no readable ELF
 * file. */
CT_API bool ct_elf_build_id(const char *path, char text[CT_BUILD_ID_TEXT_SIZE]);

CT_API bool ct_running_kernel_build_id(char text[CT_BUILD_ID_TEXT_SIZE], struct ct_error *error);

#ifdef __cplusplus
}
#endif

#endif
