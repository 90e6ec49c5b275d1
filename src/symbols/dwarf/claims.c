#include "symbols/dwarf/claims.h"

#include "symbols/symbols.h"

/* Entries can share one long list of ranges, so the size of the file is no bound. */
enum { MOST_CLAIMS = 1 << 24 };

/* The linker gives what it discards an address near 0 or -1. In a PIE even 0 is in the code segment, so the
 * lower bound is that of the code sections. */
static bool is_linked_code(const struct ct_dwarf_reader *reader, uint64_t address)
{
    const struct ct_segment *segment = ct_segment_at(&reader->binary->segments, address);
    return segment && segment->executable && address >= reader->lowest_code;
}

void ct_claim(ct_claims *claims, struct ct_dwarf_reader *reader, struct ct_claim claim)
{
    if (claim.start < claim.end && is_linked_code(reader, claim.start) && claims->count < MOST_CLAIMS)
        ct_dwarf_allocated(reader, CT_PUSH(*claims, claim));
    if (claims->count == MOST_CLAIMS)
        ct_dwarf_lacks(reader,
                       "the DWARF of %s has over %d ranges in one place, and is likely damaged; get a sound "
                       "copy of the file",
                       reader->binary->binary.path, MOST_CLAIMS);
}

/* Up to DWARF 4. */
static void claim_ranges(ct_claims *claims, const struct ct_dwarf_unit *unit, uint64_t offset, size_t owner)
{
    if (unit->skeleton) {
        unit = unit->skeleton;
        offset += unit->split_ranges_base;
    }
    struct ct_dwarf_reader *reader = ct_dwarf_reader_of(unit);
    struct ct_cursor cursor = ct_dwarf_section_at(&unit->file->sections, CT_DEBUG_RANGES, offset);
    size_t size = unit->format.address_size;
    for (uint64_t base = unit->base_address; claims->count < MOST_CLAIMS;) {
        uint64_t start = ct_take_number(&cursor, size), end = ct_take_number(&cursor, size);
        if (!start && !end)
            break;
        if (start == UINT64_MAX >> (64 - 8 * size))
            base = end;
        else if (!base || is_linked_code(reader, base))
            ct_claim(claims, reader, (struct ct_claim){base + start, base + end, owner});
    }
    if (cursor.overrun)
        ct_dwarf_damaged(&unit->file->sections, CT_DEBUG_RANGES);
}

static uint64_t take_address(struct ct_cursor *cursor, const struct ct_dwarf_unit *unit, bool is_index)
{
    return is_index ? ct_dwarf_indexed_address(unit, ct_take_uleb(cursor))
                    : ct_take_number(cursor, unit->format.address_size);
}

static void claim_range_list(ct_claims *claims, const struct ct_dwarf_unit *unit, uint64_t offset,
                             size_t owner)
{
    struct ct_dwarf_reader *reader = ct_dwarf_reader_of(unit);
    struct ct_cursor cursor = ct_dwarf_section_at(&unit->file->sections, CT_DEBUG_RNGLISTS, offset);
    uint64_t base = (unit->skeleton ? unit->skeleton : unit)->base_address;
    bool base_was_discarded = false;
    for (uint8_t kind; (kind = ct_take_u8(&cursor)) != DW_RLE_end_of_list && claims->count < MOST_CLAIMS;) {
        struct ct_claim claim = {.owner = owner};
        switch (kind) {
        case DW_RLE_base_addressx:
        case DW_RLE_base_address:
            base = take_address(&cursor, unit, kind == DW_RLE_base_addressx);
            base_was_discarded = !is_linked_code(reader, base);
            break;
        case DW_RLE_startx_endx:
        case DW_RLE_start_end:
            claim.start = take_address(&cursor, unit, kind == DW_RLE_startx_endx);
            claim.end = take_address(&cursor, unit, kind == DW_RLE_startx_endx);
            break;
        case DW_RLE_startx_length:
        case DW_RLE_start_length:
            claim.start = take_address(&cursor, unit, kind == DW_RLE_startx_length);
            claim.end = claim.start + ct_take_uleb(&cursor);
            break;
        case DW_RLE_offset_pair:
            claim.start = base + ct_take_uleb(&cursor);
            claim.end = base + ct_take_uleb(&cursor);
            claim.end = base_was_discarded ? 0 : claim.end;
            break;
        default:
            ct_take(&cursor, UINT64_MAX);
        }
        ct_claim(claims, reader, claim);
    }
    if (cursor.overrun)
        ct_dwarf_damaged(&unit->file->sections, CT_DEBUG_RNGLISTS);
}

void ct_claim_entry(ct_claims *claims, const struct ct_dwarf_entry *entry, size_t owner)
{
    const struct ct_dwarf_unit *unit = entry->unit;
    uint64_t offset = ct_dwarf_number(entry, CT_AT_RANGES), start, end;
    if (!ct_dwarf_has(entry, CT_AT_RANGES)) {
        if (!ct_dwarf_address(entry, CT_AT_LOW_PC, &start))
            return;
        if (!ct_dwarf_address(entry, CT_AT_HIGH_PC, &end))
            end = start + ct_dwarf_number(entry, CT_AT_HIGH_PC);
        ct_claim(claims, ct_dwarf_reader_of(unit), (struct ct_claim){start, end, owner});
    } else if (unit->format.version < 5) {
        claim_ranges(claims, unit, offset, owner);
    } else {
        if (entry->values[CT_AT_RANGES].form == DW_FORM_rnglistx)
            offset = unit->range_lists_base + ct_dwarf_item(&unit->file->sections, CT_DEBUG_RNGLISTS,
                                                            unit->range_lists_base, offset,
                                                            unit->format.offset_size);
        claim_range_list(claims, unit, offset, owner);
    }
}

static int compare_claims(const void *a, const void *b)
{
    const struct ct_claim *first = a, *second = b;
    int order = CT_COMPARE(first->start, second->start);
    return order ? order : CT_COMPARE(first->owner, second->owner);
}

/* Most functions have few, and nearly in order, for which qsort's set-up would be most of the cost. */
void ct_claims_sort(ct_claims *claims)
{
    struct ct_claim *items = claims->items;
    size_t moves_left = 16 * claims->count;
    for (size_t i = 1; i < claims->count; i++) {
        struct ct_claim claim = items[i];
        size_t place = i;
        for (; place && moves_left && compare_claims(&claim, &items[place - 1]) < 0; place--, moves_left--)
            items[place] = items[place - 1];
        items[place] = claim;
        if (!moves_left) {
            CT_SORT(*claims, compare_claims);
            return;
        }
    }
}

/* Where firmware has code at address 0, what was discarded claims it too. The true claim ends where a
 * function does, and before the next claim starts. */
static void drop_discarded_at_zero(ct_claims *claims, struct ct_dwarf_reader *reader)
{
    uint64_t limit = ct_next_claim(claims, 0);
    CT_EACH (claim, *claims) {
        if (claim->start || reader->binary->module)
            break;
        const struct ct_symbol *last = ct_binary_symbol(&reader->binary->binary, claim->end - 1);
        if (claim->end > limit || (last && last->is_function && last->end != claim->end))
            claim->end = 0;
    }
}

/* Each unit that held a copy of an inline function may claim the one that was kept. The first gets it. */
void ct_claims_settle(ct_claims *claims, struct ct_dwarf_reader *reader)
{
    ct_claims_sort(claims);
    drop_discarded_at_zero(claims, reader);
    size_t kept = 0;
    CT_EACH (claim, *claims) {
        struct ct_claim *last = kept ? &claims->items[kept - 1] : NULL;
        claim->start = CT_MAX(claim->start, last ? last->end : 0);
        if (claim->start >= claim->end)
            continue;
        if (last && last->owner == claim->owner && last->end == claim->start)
            last->end = claim->end;
        else
            claims->items[kept++] = *claim;
    }
    claims->count = kept;
}

uint64_t ct_next_claim(const ct_claims *claims, uint64_t address)
{
    size_t passed = ct_count_up_to(claims->items, claims->count, sizeof *claims->items, address);
    return passed < claims->count ? claims->items[passed].start : UINT64_MAX;
}
