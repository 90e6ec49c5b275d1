/* The DWARF sections of one ELF file, expanded and relocated. */
#ifndef CT_SYMBOLS_DWARF_SECTIONS_H
#define CT_SYMBOLS_DWARF_SECTIONS_H

#include "base/cursor.h"
#include "symbols/dwarf/reader.h"

enum ct_dwarf_section {
    CT_DEBUG_INFO,
    CT_DEBUG_ABBREV,
    CT_DEBUG_STR,
    CT_DEBUG_STR_OFFSETS,
    CT_DEBUG_RNGLISTS,
    CT_DEBUG_RANGES,
    CT_DEBUG_ADDR,
    CT_DEBUG_LINE,
    CT_DEBUG_LINE_STR,
    CT_DEBUG_CU_INDEX,
    CT_DEBUG_SECTIONS
};

struct ct_dwarf_sections {
    struct ct_dwarf_reader *reader;
    const char *path;
    struct ct_cursor bytes[CT_DEBUG_SECTIONS]; /* empty if absent */
    uint8_t *copies[CT_DEBUG_SECTIONS];        /* of those that could not be used in place */
};

/* FILE outlives SECTIONS. With IS_SPLIT, it takes the sections whose names end in .dwo. */
void ct_dwarf_sections_load(struct ct_dwarf_sections *sections, struct ct_dwarf_reader *reader,
                            const struct ct_file *file, bool is_split);
void ct_dwarf_sections_clear(struct ct_dwarf_sections *sections);

/* A section from OFFSET on. It has overrun if there is no such offset. */
static inline struct ct_cursor ct_dwarf_section_at(const struct ct_dwarf_sections *sections,
                                                   enum ct_dwarf_section section, uint64_t offset)
{
    struct ct_cursor cursor = sections->bytes[section];
    ct_take(&cursor, offset);
    return cursor;
}

void ct_dwarf_report_damage(const struct ct_dwarf_sections *sections, enum ct_dwarf_section section);

/* Tells the reader, and gives false. A macro, so that static analysis sees that. */
#define ct_dwarf_damaged(sections, section) (ct_dwarf_report_damage(sections, section), ct_failed())

#endif
