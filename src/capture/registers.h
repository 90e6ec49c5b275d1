/* A trace unit from the names and values of its registers, as snapshots and bare buffers give them. */
#ifndef CT_CAPTURE_REGISTERS_H
#define CT_CAPTURE_REGISTERS_H

#include "capture/trace_layout.h"

struct ct_unit_builder {
    struct ct_trace_unit unit;
    uint32_t trace_id_register;
    uint32_t given; /* a bit for each known register */
};

/* Takes "ETM4.1", "etmv4", "ETE", "ETM3.5", "PTM1.1", "PFT" and their like. False for any other. */
bool ct_unit_start(struct ct_unit_builder *builder, const char *protocol);

/* Where the value of the register with that name goes, which then counts as given. NULL if it is not needed.
 */
uint32_t *ct_unit_register(struct ct_unit_builder *builder, const char *name, size_t length);

/* Returns the name of a register that is needed and was not given, or NULL. */
const char *ct_unit_finish(struct ct_unit_builder *builder, bool needs_trace_id);

/* Decimal, or hexadecimal after 0x. Leading zeros are refused, since they might mean octal or hexadecimal. */
bool ct_parse_number(const char *text, size_t length, uint64_t *number);

/* Whether the same packets mean the same from both. */
bool ct_units_are_alike(const struct ct_trace_unit *a, const struct ct_trace_unit *b);

const char *ct_protocol_name(enum ct_protocol protocol);

#endif
