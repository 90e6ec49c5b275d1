/* What a capture holds and needs, without decoding it. */
#ifndef CT_FORMAT_DESCRIBE_INFO_H
#define CT_FORMAT_DESCRIBE_INFO_H

#include "base/writer.h"
#include "engine/trace.h"

/* A line for each, with its registers. */
void ct_write_units(struct ct_writer *writer, const struct ct_trace_layout *layout);

static inline const char *ct_framing_name(enum ct_framing framing)
{
    return framing == CT_FRAMING_RAW      ? "unformatted"
           : framing == CT_FRAMING_FRAMES ? "in frames"
                                          : "in TPIU frames";
}

bool ct_write_info(struct ct_writer *writer, struct ct_trace *trace, struct ct_error *error);

#endif
