/* Source lines and inlining, from DWARF. Addresses are the binary's own. A function is read when it is first
 * needed, after which a lookup is a binary search. Any thread may call these, and what they return lives as
 * long as the binary. Strings are as in the file, so perhaps not printable. */
#ifndef CT_SYMBOLS_SOURCE_H
#define CT_SYMBOLS_SOURCE_H

#include "base/notices.h"
#include "base/parallel.h"
#include "image/binary.h"
#include "symbols/scope.h"

/* NULL if neither the binary nor a separate debug file has DWARF. */
struct ct_source;
struct ct_source *ct_binary_source(struct ct_binary *binary);

/* Whether memory ran out, so that some answers were empty that should not have been. */
bool ct_source_failed(const struct ct_source *source);

/* Says why some answer so far was empty that should not have been, and what to do: a .dwo file is missing,
 * say. It is added as a loss. A source that has not been opened lacks nothing. */
void ct_source_report_lack(struct ct_binary *binary, struct ct_notices *notices);

/* Fails with the reason if either of those two has one. */
bool ct_source_check(const struct ct_source *source, struct ct_error *error);

/* The last row that covers ADDRESS, or NULL. */
const struct ct_line *ct_source_line(struct ct_source *source, uint64_t address);

/* The same, but quicker if NEAR, an earlier answer or NULL, is just before it. */
const struct ct_line *ct_source_line_after(struct ct_source *source, const struct ct_line *near,
                                           uint64_t address);

/* For an ADDRESS in a function that has no row: where rows start again, or UINT64_MAX. */
uint64_t ct_source_next_rows(struct ct_source *source, uint64_t address);

/* The innermost scope at ADDRESS, whose callers are the inline chain, or NULL. END, which may be NULL, gets
 * the address up to which the answer holds. */
const struct ct_scope *ct_source_scope(struct ct_source *source, uint64_t address, uint64_t *end);

/* The function whose code holds ADDRESS, or NULL. */
const struct ct_source_function *ct_source_function_at(struct ct_source *source, uint64_t address);

/* The address up to which that answer holds. */
uint64_t ct_source_function_end(struct ct_source *source, uint64_t address);

/* Each visitor may be NULL, and returns false to stop. What the linker discarded is left out. */
struct ct_source_visitor {
    void *context;
    bool (*function)(void *context, const struct ct_source_function *function);
    /* Rows in order of address. */
    bool (*lines)(void *context, const struct ct_line *lines, size_t count);
    /* A file that holds more of the DWARF, and its name in an archive or a build-id cache. It may repeat. */
    bool (*companion)(void *context, const char *path, const char *cache_name);
};

/* False if a visitor stopped it. */
bool ct_source_visit(struct ct_source *source, const struct ct_source_visitor *visitor);

/* Reads on other threads what the caller is about to look up in order of address. */
struct ct_source_reading {
    struct ct_source *source;
    /* Items that start with an address, in order; or NULL for all the code. */
    const void *items;
    size_t count, item_size;
    struct ct_helpers helpers; /* stop these when done */
};

void ct_source_read_ahead(struct ct_source_reading *reading);

#endif
