/* Which addresses belong to which unit, function or sequence of lines. */
#ifndef CT_SYMBOLS_DWARF_CLAIMS_H
#define CT_SYMBOLS_DWARF_CLAIMS_H

#include "symbols/dwarf/units.h"

struct ct_claim {
    uint64_t start, end;
    size_t owner;
};

typedef CT_VEC(struct ct_claim) ct_claims;

/* Adds a claim, unless it is empty or the linker discarded its code. */
void ct_claim(ct_claims *claims, struct ct_dwarf_reader *reader, struct ct_claim claim);

/* The same for each range of an entry, in the entry's order. */
void ct_claim_entry(ct_claims *claims, const struct ct_dwarf_entry *entry, size_t owner);

/* By start, and then by owner. */
void ct_claims_sort(ct_claims *claims);

/* Puts them in order and makes them disjoint. */
void ct_claims_settle(ct_claims *claims, struct ct_dwarf_reader *reader);

static inline const struct ct_claim *ct_claim_at(const ct_claims *claims, uint64_t address)
{
    return CT_SPAN_AT(claims->items, claims->count, address);
}

/* The start of the first claim after ADDRESS, or UINT64_MAX. */
uint64_t ct_next_claim(const ct_claims *claims, uint64_t address);

/* What one owner has among settled claims. */
struct ct_holding {
    const ct_claims *claims;
    size_t owner;
    struct ct_claim last; /* the one that was found last */
};

/* Cuts END to the holding. False if START is not in it. */
static inline bool ct_holding_clip(struct ct_holding *holding, uint64_t start, uint64_t *end)
{
    if (start < holding->last.start || start >= holding->last.end) {
        const struct ct_claim *claim = ct_claim_at(holding->claims, start);
        if (!claim || claim->owner != holding->owner)
            return false;
        holding->last = *claim;
    }
    *end = CT_MIN(*end, holding->last.end);
    return true;
}

#endif
