/* A kernel module is a relocatable file. This lays out its code as the kernel did. */
#ifndef CT_IMAGE_MODULE_H
#define CT_IMAGE_MODULE_H

#include "image/state.h"

struct ct_module {
    CT_VEC(uint64_t) addresses; /* of each section */
    struct ct_once linked;
    uint8_t *code;
    CT_VEC(uint64_t) holes; /* branches that could not be linked, in order */
};

/* Sets the binary's module and segments. False when memory runs out. */
bool ct_module_lay_out(struct ct_binary_state *state);
void ct_module_destroy(struct ct_module *module);

/* False for a section that is not code, or whose place is not known. */
bool ct_module_section_address(const struct ct_module *module, size_t index, uint64_t *address);

#endif
