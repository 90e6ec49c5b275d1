/* The decoder of RISC-V's N-Trace. */
#ifndef CT_PROTOCOL_NTRACE_NTRACE_H
#define CT_PROTOCOL_NTRACE_NTRACE_H

#include "protocol/decoder.h"

extern const struct ct_decoder_methods ct_ntrace_decoder;

#endif
