/* A kernel module is a relocatable file. This lays out its code and links its branches as the kernel did. */
#ifndef CT_IMAGE_MODULE_H
#define CT_IMAGE_MODULE_H

#include "image/binaries.h"

/* Sets the binary's module and segments. False when memory runs out. */
bool ct_module_lay_out(struct ct_binary_state *state);
void ct_module_destroy(struct ct_module *module);

/* False for a section that is not code, or whose place is not known. */
bool ct_module_section_address(const struct ct_module *module, size_t index, uint64_t *address);

/* As ct_binary_code. The code stops short of any branch whose target is not known. */
const uint8_t *ct_module_code(struct ct_binary_state *state, uint64_t address, size_t *available);

#endif
