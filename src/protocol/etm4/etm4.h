/* The ETMv4 and ETE decoder. */
#ifndef CT_PROTOCOL_ETM4_ETM4_H
#define CT_PROTOCOL_ETM4_ETM4_H

#include "protocol/decoder.h"

extern const struct ct_decoder_methods ct_etm4_decoder;

#endif
