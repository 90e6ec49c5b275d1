/* Follows the elements that ETMv4 and ETE packets stand for, once they are committed. */
#ifndef CT_PROTOCOL_ETM4_ELEMENTS_H
#define CT_PROTOCOL_ETM4_ELEMENTS_H

#include "protocol/etm4/packet.h"

/* An element is a packet, with any address and context that follow an exception or a Q added to it. */
void ct_flow_element(const struct ct_flow *flow, const struct ct_packet *element);

#endif
