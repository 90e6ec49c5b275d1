/* The answers of `calls`, `last` and `diff`. */
#ifndef CT_FORMAT_QUESTIONS_QUESTIONS_H
#define CT_FORMAT_QUESTIONS_QUESTIONS_H

#include "base/writer.h"
#include "engine/trace.h"

#include <coretrail/questions.h>

bool ct_write_calls(struct ct_writer *writer, struct ct_trace *trace, const struct ct_calls_options *options,
                    struct ct_error *error);
bool ct_write_last(struct ct_writer *writer, struct ct_trace *trace, const struct ct_last_options *options,
                   struct ct_error *error);
bool ct_write_diff(struct ct_writer *writer, struct ct_trace *before, struct ct_trace *after,
                   const struct ct_diff_options *options, struct ct_error *error);

#endif
