/* The ETMv3 and PTM decoder. */
#ifndef CT_PROTOCOL_ETM3_ETM3_H
#define CT_PROTOCOL_ETM3_ETM3_H

#include "protocol/decoder.h"

extern const struct ct_decoder_methods ct_etm3_decoder;

#endif
