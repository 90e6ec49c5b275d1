/* The code that a runtime made, from the jitdump in which it logged each function. Addresses are those at run
 * time. A jitdump's clock is not the trace's, so an address that held different code at different times has
 * none. */
#ifndef CT_IMAGE_JITDUMP_H
#define CT_IMAGE_JITDUMP_H

#include "base/vec.h"

#include <stdint.h>

struct ct_jit_function {
    uint64_t start, end;
    const char *name;
    const uint8_t *code;
};

/* A zeroed one is empty. */
struct ct_jitdump {
    CT_VEC(struct ct_jit_function) functions; /* in order, and disjoint */
    uint16_t machine;
};

bool ct_is_jitdump_path(const char *path);
bool ct_is_jitdump(const uint8_t *bytes, size_t size);

/* It points into BYTES. False when memory runs out. */
bool ct_jitdump_read(struct ct_jitdump *dump, const uint8_t *bytes, size_t size);

/* As ct_binary_code. */
const uint8_t *ct_jitdump_code(const struct ct_jitdump *dump, uint64_t address, size_t *available);

#endif
