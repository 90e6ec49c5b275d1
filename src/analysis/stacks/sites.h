/* Code that is all one frame, known by what tells it from other code and not yet by name. All threads share
 * them, so that equal sites are nearly always the same pointer. */
#ifndef CT_ANALYSIS_STACKS_SITES_H
#define CT_ANALYSIS_STACKS_SITES_H

#include "analysis/source/frames.h"
#include "analysis/stacks/stack.h"

struct ct_site {
    struct ct_key key;
    const struct ct_mapping *mapping; /* NULL where the code is not available */
    uint64_t address;                 /* one of its addresses there */
    uint64_t function;                /* see ct_function_key() */
    _Atomic uint64_t lowest;          /* of the binary's own addresses that it was found from */
    uint32_t frame;                   /* one more than its frame, once the caller's thread has named it */
    bool is_vague;
};

static inline bool ct_same_function(const struct ct_site *a, const struct ct_site *b)
{
    return a == b || (a->function == b->function && a->mapping && b->mapping &&
                      a->mapping->binary == b->mapping->binary);
}

/* Offsets of a region, from the one that was asked for up to `end`, that are all of one site. */
struct ct_site_span {
    struct ct_key key;
    struct ct_site *site;
    uint32_t end;
    bool is_entry; /* it starts at the first instruction of a function */
};

struct ct_sites {
    struct ct_frame_detail detail;
    struct ct_index by_identity, by_position;
};

/* False when memory runs out; clear them even so. */
bool ct_sites_init(struct ct_sites *sites, struct ct_frame_detail detail, uint64_t trace_bytes);
void ct_sites_clear(struct ct_sites *sites);

/* These return NULL when memory runs out, and the walker has then failed. */
const struct ct_site_span *ct_site_span_at(struct ct_sites *sites, struct ct_walker *walker,
                                           const struct ct_region *region, uint32_t offset);

/* What a vague SITE is called when it runs in CALL, which may be NULL. */
struct ct_site *ct_site_as_entered(struct ct_sites *sites, struct ct_walker *walker, struct ct_site *site,
                                   const struct ct_branch *call);

/* Where CALL was made. */
struct ct_site *ct_site_of_call(struct ct_sites *sites, struct ct_walker *walker, const struct ct_call *call);

/* For the caller's thread. CT_NONE when memory runs out. */
static inline uint32_t ct_site_frame(struct ct_site *site, struct ct_frames *frames)
{
    if (!site->frame)
        site->frame = ct_frames_look_up(frames, site->mapping, site->address).frame + 1;
    return site->frame - 1;
}

#endif
