/* The decoder of RISC-V's E-Trace. */
#ifndef CT_PROTOCOL_ETRACE_ETRACE_H
#define CT_PROTOCOL_ETRACE_ETRACE_H

#include "protocol/decoder.h"

extern const struct ct_decoder_methods ct_etrace_decoder;

#endif
