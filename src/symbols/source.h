/* Source lines and inlining, from DWARF. Addresses are the binary's own. A compilation unit is indexed when
 * it is first needed, after which a lookup is a binary search. Use a binary's source from one thread at a
 * time. What these return lives as long as the binary. Strings are as in the file, so perhaps not printable.
 */
#ifndef CT_SYMBOLS_SOURCE_H
#define CT_SYMBOLS_SOURCE_H

#include "image/binary.h"

/* NULL if neither the binary nor a separate debug file has DWARF. */
struct ct_source;
struct ct_source *ct_binary_source(struct ct_binary *binary);

/* Whether memory ran out, so that some answers were empty that should not have been. */
bool ct_source_failed(const struct ct_source *source);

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
    bool is_statement;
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

/* The last row that covers ADDRESS, or NULL. */
const struct ct_line *ct_source_line(struct ct_source *source, uint64_t address);

/* The innermost scope at ADDRESS, whose callers are the inline chain, or NULL. END, which may be NULL, gets
 * the address up to which the answer holds. */
const struct ct_scope *ct_source_scope(struct ct_source *source, uint64_t address, uint64_t *end);

/* Addresses with one innermost scope. */
struct ct_scope_span {
    uint64_t start, end;
    const struct ct_scope *scope;
};

/* All that a compilation unit says of code that is in the binary. What the linker discarded is left out. */
struct ct_source_unit {
    const struct ct_line *lines; /* in order of address */
    size_t line_count;
    const struct ct_scope *scopes; /* a caller comes before what it inlines */
    size_t scope_count;
    const struct ct_scope_span *spans; /* in order of address */
    size_t span_count;
    const char *producer; /* the compiler; never NULL */
};

size_t ct_source_unit_count(const struct ct_source *source);
const struct ct_source_unit *ct_source_unit(struct ct_source *source, size_t index);

/* The unit whose code holds ADDRESS, or NULL. */
const struct ct_source_unit *ct_source_unit_at(struct ct_source *source, uint64_t address);

#endif
