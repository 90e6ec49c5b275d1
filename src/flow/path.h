/* A path is the remembered answer to a question about code, such as where these atoms lead from here. It lies
 * in one region. The checks that trace and code agree run when it is made, and cost nothing afterwards. */
#ifndef CT_FLOW_PATH_H
#define CT_FLOW_PATH_H

#include "base/cursor.h"
#include "flow/code.h"

enum ct_outcome {
    CT_GOES_ON = 0,
    CT_NEEDS_TARGET = 1 << 0,     /* it ends in a taken indirect branch */
    CT_LEAVES_EXCEPTION = 1 << 1, /* which is an exception return */
    CT_NO_CODE = 1 << 2,          /* where it leads */
    CT_MISMATCH = 1 << 3,         /* the code cannot have done this; it has no ranges */
    CT_BREAKS_OFF = 1 << 4,       /* it leaves the region, or is very long: ask again from where it leads */
};

/* Atoms are a bit for each waypoint, 1 if it was executed, oldest lowest, with one more 1 above the newest.
 * With CT_ATOM_PER_INSTRUCTION every instruction has one, and an N ends a range.
 * Up to CT_MOST_ATOMS of them are a question. The others add an argument to one of these. */
enum { CT_NO_ATOMS = 1, CT_MOST_ATOMS = 32 };
#define CT_ASK_UNTIL (1ULL << 56)   /* straight on for this many bytes */
#define CT_ASK_THROUGH (2ULL << 56) /* the same past untaken branches, and then the branch there is taken */
#define CT_ASK_COUNTED (3ULL << 56) /* see ct_ask_counted() */

/* RISC-V gives atoms, or outcomes, to conditional branches alone. This follows up to CT_PATH_ATOMS of them,
 * through any direct jumps between. Its path has at most CT_MOST_ATOMS ranges, and may stop short at any of
 * them. */
#define CT_ASK_ROUTE (8ULL << 56)
#define CT_ROUTE_GOES_ON (1ULL << 20) /* after the last outcome, up to the next branch that needs one */
#define CT_ROUTE_PASSES_BRANCHES (1ULL << 21) /* those with no outcome are not taken */
#define CT_ROUTE_LAST_IS_TAKEN (1ULL << 22)   /* but for one at the very end of the size */

/* What to add for a route that ends after so many bytes of instructions, if not before. */
static inline uint64_t ct_route_size(uint32_t size)
{
    return (uint64_t)size << 24;
}

static inline unsigned ct_atom_count(uint64_t atoms)
{
    return ct_highest_bit(atoms);
}

/* With at most CT_PATH_ATOMS atoms, it says where the indirect branch that they end in went. That changes no
 * answer, but makes each target a path of its own, so that counting paths counts edges too. */
enum { CT_PATH_ATOMS = 16 };
#define CT_ASK_TOWARDS (1ULL << 62)

/* What to add to the atoms; 0 in the rare case that the position does not fit. */
static inline uint64_t ct_ask_towards(uint64_t position)
{
    return position >> (61 - CT_PATH_ATOMS) ? 0 : CT_ASK_TOWARDS | position << (CT_PATH_ATOMS + 1);
}

/* The offset of that position. */
static inline uint32_t ct_asked_target(uint64_t question)
{
    return ct_position_offset(question >> (CT_PATH_ATOMS + 1));
}

/* INSTRUCTIONS ran by a way that is not known, and the next is DISTANCE bytes on. */
static inline uint64_t ct_ask_counted(uint16_t instructions, uint64_t distance)
{
    return CT_ASK_COUNTED | (uint64_t)instructions << 32 | CT_MIN(distance, UINT32_MAX);
}

/* Counting reads only the first 32 bytes. */
struct ct_path {
    struct ct_key key; /* its position, and the question */
    uint32_t instructions;
    uint32_t number; /* see ct_walker_number() */
    uint16_t range_count;
    uint8_t taken;      /* how many of its ranges end in a taken branch */
    uint8_t atoms_used; /* which may be fewer than were asked about */
    uint8_t outcome;
    uint8_t last_flags; /* of its last range */
    bool is_phrase;     /* it uses all its atoms, and then needs a target and nothing else */
    bool is_closed;     /* it ends in a taken branch, and tells where that went */
    /* The offset that it leads to, or with CT_NEEDS_TARGET the one after its end. Bit 0 is set for T32. */
    int32_t next;
    uint32_t inner_branches; /* a bit for each range but the last that ends in a taken branch */
    const struct ct_region *region;
    _Atomic(const void *) note; /* what the job that reads the trace has worked out about it, or NULL */
    uint32_t inner_calls;       /* those of them that are calls */
    uint32_t size;              /* of its instructions, in bytes */
    struct ct_path_range ranges[];
};

static inline const struct ct_path_range *ct_last_range(const struct ct_path *path)
{
    return &path->ranges[path->range_count - 1];
}

static inline uint32_t ct_path_range_end(const struct ct_path_range *range)
{
    return range->start + range->size;
}

static inline uint32_t ct_path_range_last(const struct ct_path_range *range)
{
    return ct_path_range_end(range) - range->last_size;
}

static inline bool ct_is_taken_call(uint8_t flags)
{
    return (flags & (CT_IS_CALL | CT_IS_TAKEN)) == (CT_IS_CALL | CT_IS_TAKEN);
}

/* Works out an answer that the index lacks. Never NULL: when memory runs out, the walker has failed. */
const struct ct_path *ct_walk_path(struct ct_walker *walker, const struct ct_region *region,
                                   struct ct_key key);

static inline const struct ct_path *ct_ask(struct ct_walker *walker, const struct ct_region *region,
                                           uint64_t position, uint64_t question)
{
    struct ct_key key = {position, question};
    const struct ct_path *path = ct_index_find(&walker->code->paths, key);
    return path ? path : ct_walk_path(walker, region, key);
}

/* Sets *OFFSET to that of a range's instruction, counted from 0, and returns its size; 0 if it cannot be
 * read.
 */
unsigned ct_find_instruction(const struct ct_region *region, const struct ct_path_range *range,
                             unsigned index, uint32_t *offset);

/* The ranges of PATH from FIRST up to END, as a path of their own. NULL when memory runs out. */
const struct ct_path *ct_path_part(struct ct_walker *walker, const struct ct_path *path, unsigned first,
                                   unsigned end);

#endif
