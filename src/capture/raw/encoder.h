/* A RISC-V trace encoder from its name and its parameters, which the trace does not hold. */
#ifndef CT_CAPTURE_RAW_ENCODER_H
#define CT_CAPTURE_RAW_ENCODER_H

#include "base/error.h"
#include "capture/trace_layout.h"

#include <coretrail/trace.h>

struct ct_encoder_builder {
    struct ct_trace_unit unit;
    unsigned source_count; /* from the unit's on */
};

/* False for an Arm protocol. */
bool ct_riscv_protocol(const char *name, enum ct_protocol *protocol);

bool ct_read_encoder(struct ct_encoder_builder *builder, enum ct_protocol protocol,
                     const struct ct_raw_options *options, struct ct_error *error);

#endif
