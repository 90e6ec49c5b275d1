/* The sections that clang's -fpseudo-probe-for-profiling writes. A probe marks a block or a call of the
 * source function, whatever became of it later. A function's GUID is a hash of its name. */
#ifndef CT_SYMBOLS_PROBES_H
#define CT_SYMBOLS_PROBES_H

#include "base/cursor.h"
#include "base/vec.h"

#define CT_PROBE_SECTION ".pseudo_probe"
#define CT_PROBE_NAME_SECTION ".pseudo_probe_desc"

enum { CT_ENTRY_PROBE = 1 };

uint64_t ct_probe_guid(const char *name, size_t length);

struct ct_probed_function {
    uint64_t guid;
    uint64_t checksum; /* of its control flow, by which the compiler sees that a profile is stale */
    const char *name;  /* with no NUL after it */
    size_t name_length;
};

/* The next entry of CT_PROBE_NAME_SECTION. False if it is damaged. */
bool ct_take_probed_function(struct ct_cursor *cursor, struct ct_probed_function *function);

/* The function that a group is of, or a copy of one that was inlined in it. */
struct ct_probe_scope {
    uint64_t guid;
    uint32_t caller; /* the index of an earlier scope; 0 for the first */
    uint32_t call;   /* the number of the caller's probe */
};

struct ct_probe {
    uint64_t offset; /* from the symbol */
    uint32_t scope, number, discriminator;
    bool is_call;
};

/* The probes in the code of one symbol, which may be only a part of a function. */
struct ct_probe_group {
    uint64_t symbol; /* the GUID of its name */
    CT_VEC(struct ct_probe_scope) scopes;
    CT_VEC(struct ct_probe) probes;
};

enum ct_probe_status { CT_PROBES_READ, CT_PROBES_DAMAGED, CT_PROBES_TOO_OLD, CT_PROBES_NO_MEMORY };

/* Replaces GROUP, which is zeroed at first, with the next of CT_PROBE_SECTION. */
enum ct_probe_status ct_take_probe_group(struct ct_cursor *cursor, struct ct_probe_group *group);

void ct_probe_group_clear(struct ct_probe_group *group);

#endif
