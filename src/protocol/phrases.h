/* The fast path. Atoms that have been seen before from the same position, in any process, cost one lookup.
 * A phrase starts where the trace says, so lookups do not wait for one another. */
#ifndef CT_PROTOCOL_PHRASES_H
#define CT_PROTOCOL_PHRASES_H

#include "protocol/flow.h"

enum {
    CT_PHRASE_WINDOW = 2048, /* bytes */
    CT_WINDOW_ATOMS = 24 * CT_PHRASE_WINDOW,
};

/* A point in a window. */
struct ct_hop {
    uint16_t atoms;  /* before any aside or address there */
    uint16_t offset; /* in bytes */
};

enum ct_reading_kind { CT_READING_TIMESTAMP, CT_READING_MARKER, CT_READING_CYCLES };

/* A plain timestamp, a time marker or a cycle count. */
struct ct_reading {
    uint64_t value;
    uint32_t atoms; /* before it */
    uint32_t kind;  /* enum ct_reading_kind */
};

/* The atoms from `first_atom` up to `end_atom` of a string, with the addresses and readings among them. */
struct ct_phrases {
    const uint8_t *bits;
    uint32_t first_atom, end_atom; /* at most CT_WINDOW_ATOMS */
    const struct ct_hop *ends;     /* only their `atoms` count */
    const uint64_t *targets;
    size_t target_count;
    const struct ct_reading *readings;
    size_t reading_count;
    bool has_only_timestamps; /* each other than the one before */
};

/* Where a phrase starts, and its first path. */
struct ct_phrase_start {
    struct ct_key key;
    uint64_t bias;
    union {
        uint64_t hash; /* of the key */
        const struct ct_path *guess;
    };
};

/* Room to work in. */
struct ct_phrase_room {
    struct ct_phrase_start starts[CT_PHRASE_WINDOW + 2]; /* by phrase; the first is not used */
    uint16_t step_of_atom[CT_WINDOW_ATOMS + CT_MOST_ATOMS], first_atom_of_step[CT_WINDOW_ATOMS];
};

void ct_follow_phrases(const struct ct_flow *flow, const struct ct_phrases *phrases,
                       struct ct_phrase_room *room);

#endif
