/* Addresses by name, for linking. */
#ifndef CT_IMAGE_ADDRESSES_H
#define CT_IMAGE_ADDRESSES_H

#include "base/table.h"

#define CT_UNPLACED UINT64_MAX

struct ct_table ct_address_table(void);

/* False when memory runs out. */
bool ct_add_address(struct ct_table *names, const char *name, uint64_t address);

/* CT_UNPLACED for a name that has no address, or two. */
uint64_t ct_find_address(const struct ct_table *names, const char *name);

#endif
