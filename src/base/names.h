/* Interned strings: equal text gives the same pointer and the same small number. A zeroed pool is empty. */
#ifndef CT_BASE_NAMES_H
#define CT_BASE_NAMES_H

#include "base/table.h"

struct ct_names {
    struct ct_table table;
};

/* A NUL-terminated copy of LENGTH bytes that lives as long as the pool, or NULL when memory runs out. */
const char *ct_names_add(struct ct_names *names, const char *text, size_t length);

/* The pool's copy, or NULL if it has none. */
const char *ct_names_find(const struct ct_names *names, const char *text, size_t length);

/* Names are numbered from 0 in the order they were first added. NAME came from ct_names_add. */
uint32_t ct_name_number(const char *name);
const char *ct_names_at(const struct ct_names *names, size_t number);

void ct_names_clear(struct ct_names *names);

#endif
