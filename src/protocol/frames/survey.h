/* Looks at the start of a bare buffer for how it is framed and whose trace it holds. */
#ifndef CT_PROTOCOL_FRAMES_SURVEY_H
#define CT_PROTOCOL_FRAMES_SURVEY_H

#include "base/notices.h"
#include "capture/capture.h"

/* Finds the first whole frame, and the framing and the trace ID where OPTIONS leave them open. Where the
 * buffer contradicts those that they give, it says what it holds. */
bool ct_survey_buffer(struct ct_capture *capture, const struct ct_raw_options *options,
                      struct ct_notices *notices, struct ct_error *error);

#endif
