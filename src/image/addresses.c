#include "image/addresses.h"

#include <string.h>

/* A name stands for its 64-bit hash. */
struct named_address {
    uint64_t hash, address;
};

static uint64_t hash_name(const char *name)
{
    return ct_hash_bytes(name, strlen(name));
}

struct ct_table ct_address_table(void)
{
    return CT_TABLE(uint64_t, struct named_address);
}

bool ct_add_address(struct ct_table *names, const char *name, uint64_t address)
{
    bool is_new;
    struct named_address *entry = ct_table_add(names, &(uint64_t){hash_name(name)}, &is_new);
    if (entry)
        entry->address = is_new || entry->address == address ? address : CT_UNPLACED;
    return entry;
}

uint64_t ct_find_address(const struct ct_table *names, const char *name)
{
    const struct named_address *entry = ct_table_find(names, &(uint64_t){hash_name(name)});
    return entry ? entry->address : CT_UNPLACED;
}
