/* What info, buildid-list and report do with a counts file, which ct_trace_open does not take. */
#ifndef CORETRAIL_COUNTS_H
#define CORETRAIL_COUNTS_H

#include <coretrail/report.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Whether PATH is a regular file that starts as a counts file does. */
CT_API bool ct_is_counts_file(const char *path);

struct ct_counts_file;

/* OPTIONS say where its binaries are. They may be NULL, and must outlive it. */
CT_API struct ct_counts_file *ct_counts_file_open(const char *path, const struct ct_open_options *options,
                                                  struct ct_error *error);
CT_API void ct_counts_file_close(struct ct_counts_file *file);

/* As ct_trace_notice, ct_info and ct_buildid_list. */
CT_API const char *ct_counts_file_notice(const struct ct_counts_file *file, size_t index);
CT_API bool ct_counts_file_info(struct ct_counts_file *file, const char *output, struct ct_error *error);
CT_API bool ct_counts_file_buildid_list(struct ct_counts_file *file, const char *output,
                                        struct ct_error *error);

/* As ct_report, for what needs no threads, times, samples or call stacks. */
CT_API bool ct_counts_file_report(struct ct_counts_file *file, const struct ct_report_options *options,
                                  struct ct_error *error);

#ifdef __cplusplus
}
#endif

#endif
