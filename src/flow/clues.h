/* What the trace says of the kernel's code before any of it is read: from an address, these atoms, and then
 * this end. Clues show which forms the kernel's patch sites had. */
#ifndef CT_FLOW_CLUES_H
#define CT_FLOW_CLUES_H

#include "base/names.h"

#include <pthread.h>
#include <stdatomic.h>

enum ct_clue_end {
    CT_CLUE_BREAKS_OFF,
    CT_CLUE_LEADS_TO,    /* by an indirect branch, or as the trace repeats where it is */
    CT_CLUE_INTERRUPTED, /* by an exception that returns to its end */
};

enum { CT_CLUE_ATOMS = 1024 };

/* A zeroed one has not begun. It has no padding. */
struct ct_clue {
    uint64_t start, end;
    uint32_t atom_count;
    uint8_t ending; /* enum ct_clue_end */
    uint8_t rules;  /* ct_scan_rules */
    bool is_guest, has_return_stack;
    uint64_t atoms[CT_CLUE_ATOMS / 64]; /* oldest lowest; those past the count are not kept */
};

static inline size_t ct_clue_size(const struct ct_clue *clue)
{
    return offsetof(struct ct_clue, atoms) + (clue->atom_count + 63) / 64 * sizeof *clue->atoms;
}

enum { CT_CLUE_SHELVES = 64 };

/* Each distinct clue, added from any thread. A zeroed set is empty. */
struct ct_clues {
    struct ct_clue_shelf {
        pthread_mutex_t lock;
        struct ct_names known;
    } shelves[CT_CLUE_SHELVES];
    atomic_bool failed; /* memory ran out */
};

/* Adds atoms as a question holds them, if it has begun. What is too long is kept as far as it goes. */
void ct_clue_extend(struct ct_clues *clues, struct ct_clue *clue, uint64_t atoms);

/* Keeps it if it has begun, and zeroes it. */
void ct_clue_end(struct ct_clues *clues, struct ct_clue *clue, enum ct_clue_end ending, uint64_t end);

/* Copies out the one at *PLACE, which is 0 at first, and steps on. False past the last. */
bool ct_clues_next(const struct ct_clues *clues, uint64_t *place, struct ct_clue *clue);

void ct_clues_clear(struct ct_clues *clues);

#endif
