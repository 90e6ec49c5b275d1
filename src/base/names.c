#include "base/names.h"

#include <stdlib.h>
#include <string.h>

struct name {
    size_t length;
    uint32_t number;
    char text[];
};

struct entry {
    uint64_t hash;
    struct name *name;
};

/* Different texts with one hash take the next free hashes. HASH gets the one that TEXT has, or would have. */
static const char *find(const struct ct_names *names, const char *text, size_t length, uint64_t *hash)
{
    *hash = ct_hash_bytes(text, length);
    for (struct entry *entry; (entry = ct_table_find(&names->table, hash)); ++*hash)
        if (entry->name->length == length && memcmp(entry->name->text, text, length) == 0)
            return entry->name->text;
    return NULL;
}

const char *ct_names_find(const struct ct_names *names, const char *text, size_t length)
{
    uint64_t hash;
    return names->table.count ? find(names, text, length, &hash) : NULL;
}

const char *ct_names_add(struct ct_names *names, const char *text, size_t length)
{
    if (!names->table.entry_size)
        names->table = CT_TABLE(uint64_t, struct entry);
    uint64_t hash;
    const char *known = find(names, text, length, &hash);
    if (known)
        return known;

    struct name *name = malloc(sizeof *name + length + 1);
    struct entry *entry = name ? ct_table_add(&names->table, &hash, NULL) : NULL;
    if (!entry) {
        free(name);
        return NULL;
    }
    name->length = length;
    name->number = (uint32_t)names->table.count - 1;
    memcpy(name->text, text, length);
    name->text[length] = '\0';
    entry->name = name;
    return name->text;
}

uint32_t ct_name_number(const char *name)
{
    return ((const struct name *)(const void *)(name - offsetof(struct name, text)))->number;
}

const char *ct_names_at(const struct ct_names *names, size_t number)
{
    return ((const struct entry *)ct_table_at(&names->table, number))->name->text;
}

void ct_names_clear(struct ct_names *names)
{
    for (size_t i = 0; i < names->table.count; i++)
        free(((struct entry *)ct_table_at(&names->table, i))->name);
    ct_table_clear(&names->table);
}
