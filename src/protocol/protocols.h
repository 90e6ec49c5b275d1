/* The protocols that can be decoded. Nothing above this names one. */
#ifndef CT_PROTOCOL_PROTOCOLS_H
#define CT_PROTOCOL_PROTOCOLS_H

#include "protocol/decoder.h"

/* What a unit was set to trace, beside branches. */
struct ct_unit_features {
    bool timestamps, cycle_counts;
};

const struct ct_decoder_methods *ct_decoder_for(const struct ct_trace_unit *unit);
struct ct_unit_features ct_unit_features(const struct ct_trace_unit *unit);

#endif
