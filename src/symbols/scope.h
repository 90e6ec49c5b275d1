/* What DWARF says of code: its lines, and the functions that it belongs to. */
#ifndef CT_SYMBOLS_SCOPE_H
#define CT_SYMBOLS_SCOPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ct_source_location {
    const char *file; /* with its folder; equal paths in one binary are the same pointer; NULL if unknown */
    uint32_t line;    /* 0 if unknown */
    uint32_t discriminator;
};

/* A row of a line table. */
struct ct_line {
    uint64_t start, end; /* equal when the next row has the same address */
    struct ct_source_location location;
    uint16_t column;
    bool is_statement, ends_prologue;
};

/* A function's code: out of line, or one inlined copy. Its pointer can serve as a key. */
struct ct_scope {
    const struct ct_scope *caller; /* what it was inlined into; NULL if it is out of line */
    const char *name;              /* never NULL */
    const char *linkage_name;      /* the name if DWARF gives no other */
    struct ct_source_location declared;
    struct ct_source_location call; /* where in the caller it was inlined */
    uint64_t entry;                 /* the address of its first instruction */
    uint32_t depth;                 /* how many callers it has */
    uint32_t class_line; /* of its class, if it has no line of its own, as GCC's lambdas have not */
};

/* Addresses with one innermost scope. */
struct ct_scope_span {
    uint64_t start, end;
    const struct ct_scope *scope;
};

/* An out-of-line function, with all that it inlines. */
struct ct_source_function {
    const struct ct_scope *scopes; /* the first is its own, and a caller comes before what it inlines */
    size_t scope_count;
    const struct ct_scope_span *spans; /* in order of address */
    size_t span_count;
    const char *producer; /* the compiler; never NULL */
};

#endif
