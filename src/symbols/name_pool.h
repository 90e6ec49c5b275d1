/* Interned strings that any number of threads add at once, without locks. A zeroed pool is empty. */
#ifndef CT_SYMBOLS_NAME_POOL_H
#define CT_SYMBOLS_NAME_POOL_H

#include <stdatomic.h>
#include <stddef.h>

struct ct_name_pool {
    _Atomic(struct ct_pooled_name *) root;
    _Atomic(struct ct_name_block *) newest;
};

/* A NUL-terminated copy of LENGTH bytes, the same for equal text, or NULL when memory runs out. */
const char *ct_name_pool_add(struct ct_name_pool *pool, const char *text, size_t length);

void ct_name_pool_clear(struct ct_name_pool *pool);

#endif
