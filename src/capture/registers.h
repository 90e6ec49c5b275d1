/* A trace unit from the names and values of its registers, as snapshots and bare buffers give them. */
#ifndef CT_CAPTURE_REGISTERS_H
#define CT_CAPTURE_REGISTERS_H

#include "base/error.h"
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

struct ct_register_setting {
    const char *name;
    size_t length;
    uint32_t value;
};
typedef bool ct_register_setter(void *context, struct ct_register_setting setting, struct ct_error *error);

/* Passes on each setting in a LIST such as "A=1,B=0x2", which may be NULL. */
bool ct_read_register_list(const char *list, ct_register_setter *set, void *context, struct ct_error *error);

/* Decimal, or hexadecimal after 0x. Leading zeros are refused, since they might mean octal or hexadecimal. */
bool ct_parse_number(const char *text, size_t length, uint64_t *number);

/* Whether the same packets mean the same from both. */
bool ct_units_are_alike(const struct ct_trace_unit *a, const struct ct_trace_unit *b);

const char *ct_protocol_name(enum ct_protocol protocol);

#endif
