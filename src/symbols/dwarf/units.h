/* The units of a file, their entries, and what the values in those mean. Once a file's units are listed, any
 * thread may call the rest. */
#ifndef CT_SYMBOLS_DWARF_UNITS_H
#define CT_SYMBOLS_DWARF_UNITS_H

#include "symbols/dwarf/forms.h"
#include "symbols/dwarf/sections.h"

struct ct_dwarf_unit {
    uint64_t start, end, root; /* offsets in .debug_info */
    struct ct_dwarf_file *file;
    struct ct_dwarf_format format;
    struct ct_shared_abbreviations *abbreviations;
    uint64_t base_address, addresses_base, strings_base, range_lists_base, split_ranges_base;
    uint64_t lines;                             /* an offset in .debug_line, or UINT64_MAX */
    const char *folder, *producer, *split_name; /* or NULL */
    uint64_t split_id;
    /* Of a split unit: the one in the binary, which has its addresses and lines. */
    struct ct_dwarf_unit *skeleton;

    struct ct_once paths_read;
    CT_VEC(const char *) paths;
};

struct ct_dwarf_file {
    struct ct_dwarf_sections sections;
    bool is_split;
    CT_VEC(struct ct_dwarf_unit) units; /* in order, without those of types */
    struct ct_table abbreviations;
    struct ct_dwarf_file *supplement; /* what dwz moved out of it, or NULL */
};

struct ct_dwarf_entry {
    struct ct_dwarf_unit *unit;
    uint32_t attributes; /* a bit for each that it has */
    uint16_t tag;
    struct ct_dwarf_value values[CT_AT_COUNT];
};

/* Lists the units of a file that has its sections. VISIT, which may be NULL, sees the root of each. */
void ct_dwarf_list_units(struct ct_dwarf_file *file,
                         void (*visit)(void *context, const struct ct_dwarf_entry *root), void *context);
void ct_dwarf_file_clear(struct ct_dwarf_file *file);

static inline struct ct_dwarf_reader *ct_dwarf_reader_of(const struct ct_dwarf_unit *unit)
{
    return unit->file->sections.reader;
}

/* A pass over a unit's entries. Its cursor overruns if they are damaged. */
struct ct_dwarf_walk {
    struct ct_cursor cursor;
    struct ct_dwarf_unit *unit;
    const struct ct_abbreviations *abbreviations;
};

struct ct_dwarf_walk ct_dwarf_walk_from(struct ct_dwarf_unit *unit, uint64_t offset);

static inline uint64_t ct_dwarf_walk_offset(const struct ct_dwarf_walk *walk)
{
    return walk->unit->end - ct_cursor_left(&walk->cursor);
}

/* Starts on the next entry, whose fields must then be read or skipped. NULL where a list of children ends. */
static inline const struct ct_abbreviation *ct_dwarf_next(struct ct_dwarf_walk *walk)
{
    uint64_t code = ct_take_uleb(&walk->cursor);
    const struct ct_abbreviation *abbreviation = code ? ct_abbreviation_of(walk->abbreviations, code) : NULL;
    if (code && !abbreviation)
        ct_take(&walk->cursor, UINT64_MAX);
    return abbreviation;
}

void ct_dwarf_read(struct ct_dwarf_walk *walk, const struct ct_abbreviation *abbreviation,
                   struct ct_dwarf_entry *entry);
void ct_dwarf_skip_fields(struct ct_dwarf_walk *walk, const struct ct_abbreviation *abbreviation);

static inline void ct_dwarf_skip(struct ct_dwarf_walk *walk, const struct ct_abbreviation *abbreviation)
{
    if (abbreviation->size == CT_DWARF_VARIES)
        ct_dwarf_skip_fields(walk, abbreviation);
    else
        ct_take(&walk->cursor, abbreviation->size);
}

/* After ENTRY has been read, steps over its children if it says where they end. */
bool ct_dwarf_skip_children(struct ct_dwarf_walk *walk, const struct ct_dwarf_entry *entry);

static inline bool ct_dwarf_has(const struct ct_dwarf_entry *entry, enum ct_dwarf_attribute attribute)
{
    return entry->attributes >> attribute & 1;
}

/* 0 if it is absent. */
static inline uint64_t ct_dwarf_number(const struct ct_dwarf_entry *entry, enum ct_dwarf_attribute attribute)
{
    return ct_dwarf_has(entry, attribute) ? entry->values[attribute].number : 0;
}

/* NULL if it is absent or not text. */
const char *ct_dwarf_text(const struct ct_dwarf_entry *entry, enum ct_dwarf_attribute attribute);
const char *ct_dwarf_value_text(const struct ct_dwarf_unit *unit, struct ct_dwarf_value value);

/* False if it is absent or not an address. */
bool ct_dwarf_address(const struct ct_dwarf_entry *entry, enum ct_dwarf_attribute attribute,
                      uint64_t *address);
uint64_t ct_dwarf_indexed_address(const struct ct_dwarf_unit *unit, uint64_t index);

/* Item INDEX of an array of numbers at BASE. */
uint64_t ct_dwarf_item(const struct ct_dwarf_sections *sections, enum ct_dwarf_section section, uint64_t base,
                       uint64_t index, size_t size);

/* Reads the entry that an attribute refers to, which may replace ENTRY. False if there is none. */
bool ct_dwarf_follow(const struct ct_dwarf_entry *entry, enum ct_dwarf_attribute attribute,
                     struct ct_dwarf_entry *target);

#endif
