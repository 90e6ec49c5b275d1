/* A module's code, with its branches linked as the kernel linked them. */
#ifndef CT_IMAGE_MODULE_CODE_H
#define CT_IMAGE_MODULE_CODE_H

#include "image/state.h"

/* As ct_binary_code. The code stops short of any branch whose target is not known. */
const uint8_t *ct_module_code(struct ct_binary_state *state, uint64_t address, size_t *available);

#endif
