/* The fast path. Nearly all trace is phrases: a few atom packets, and perhaps the address of the indirect
 * branch that they end in. A phrase seen before from the same block costs one lookup. */
#ifndef CT_CORESIGHT_PHRASES_H
#define CT_CORESIGHT_PHRASES_H

#include "coresight/flow.h"

enum { CT_PHRASE_MAX_SIZE = 16 };

/* Follows the phrases that start from AT up to STOP, and returns where it met anything else. The flow's
 * position is known, and nothing is speculative. */
size_t ct_follow_phrases(const struct ct_flow *flow, struct ct_packet_history *history, const uint8_t *bytes,
                         size_t at, size_t stop);

#endif
