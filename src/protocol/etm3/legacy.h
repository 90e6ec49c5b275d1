/* ETMv3 and PTM, decoded by libopencsd. One decoder takes one unit's bytes, in order and without frames. */
#ifndef CT_PROTOCOL_ETM3_LEGACY_H
#define CT_PROTOCOL_ETM3_LEGACY_H

#include "protocol/decoder.h"

struct ct_legacy;

/* Without libopencsd it fails, saying what to install. */
struct ct_legacy *ct_legacy_create(const struct ct_trace_unit *unit, struct ct_error *error);
void ct_legacy_destroy(struct ct_legacy *legacy);

extern const struct ct_decoder_methods ct_legacy_decoder;

/* Takes the text of a packet that starts at POSITION among the bytes given so far. */
struct ct_legacy_lister {
    void (*take)(void *context, uint32_t position, const char *text);
    void *context;
};

/* Makes a decoder that only lists packets, and feeds one. */
struct ct_legacy *ct_legacy_create_lister(const struct ct_trace_unit *unit, struct ct_legacy_lister lister,
                                          struct ct_error *error);
void ct_legacy_list(struct ct_legacy *legacy, const uint8_t *bytes, uint32_t size, bool last);

#endif
