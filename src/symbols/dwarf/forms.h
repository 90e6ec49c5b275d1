/* How DWARF encodes values, and the abbreviations that say which values an entry has. */
#ifndef CT_SYMBOLS_DWARF_FORMS_H
#define CT_SYMBOLS_DWARF_FORMS_H

#include "base/search.h"
#include "base/vec.h"

#include <dwarf.h>

struct ct_dwarf_format {
    uint16_t version;
    uint8_t address_size, offset_size;
};

/* Takes a length and the bytes that it counts, which it returns. It sets the format's offset size. */
struct ct_cursor ct_dwarf_take_contribution(struct ct_cursor *cursor, struct ct_dwarf_format *format);

/* LLVM's own form. Its number has the index of an address in the upper half, and an offset in the lower. */
enum { CT_FORM_ADDRX_OFFSET = 0x2001 };

struct ct_dwarf_value {
    union {
        uint64_t number;
        const char *text; /* for DW_FORM_string */
    };
    uint16_t form;
};

/* The cursor overruns at a form that is not known. Blocks are stepped over. */
struct ct_dwarf_value ct_dwarf_take_value(struct ct_cursor *cursor, struct ct_dwarf_format format,
                                          uint64_t form);

/* The attributes that are read. */
enum ct_dwarf_attribute {
    CT_AT_OTHER,
    CT_AT_NAME,
    CT_AT_LINKAGE_NAME,
    CT_AT_DECL_FILE,
    CT_AT_DECL_LINE,
    CT_AT_CALL_FILE,
    CT_AT_CALL_LINE,
    CT_AT_DISCRIMINATOR,
    CT_AT_LOW_PC,
    CT_AT_HIGH_PC,
    CT_AT_RANGES,
    CT_AT_ENTRY_PC,
    CT_AT_ORIGIN, /* an abstract origin or a specification */
    CT_AT_OBJECT_POINTER,
    CT_AT_TYPE,
    CT_AT_FRAME_BASE,
    CT_AT_SIBLING,
    CT_AT_PRODUCER,
    CT_AT_COMP_DIR,
    CT_AT_STMT_LIST,
    CT_AT_DWO_NAME,
    CT_AT_DWO_ID,
    CT_AT_ADDR_BASE,
    CT_AT_STR_OFFSETS_BASE,
    CT_AT_RNGLISTS_BASE,
    CT_AT_GNU_RANGES_BASE,
    CT_AT_COUNT
};

enum { CT_DWARF_VARIES = 0xff };

struct ct_dwarf_field {
    uint64_t constant; /* for DW_FORM_implicit_const */
    uint16_t form;
    uint8_t attribute;
    uint8_t size; /* or CT_DWARF_VARIES */
};

struct ct_abbreviation {
    uint64_t code;
    uint32_t first_field, field_count;
    uint32_t attributes; /* a bit for each that it has */
    uint16_t tag;
    uint8_t size; /* of all its fields, or CT_DWARF_VARIES */
    bool has_children;
};

struct ct_abbreviations {
    CT_VEC(struct ct_abbreviation) list; /* in order of code */
    CT_VEC(struct ct_dwarf_field) fields;
};

/* Reads a table, or with ONLY just the abbreviation of that code. False when memory runs out. */
bool ct_abbreviations_read(struct ct_abbreviations *table, struct ct_cursor cursor,
                           struct ct_dwarf_format format, uint64_t only);
void ct_abbreviations_clear(struct ct_abbreviations *table);

static inline const struct ct_abbreviation *ct_abbreviation_of(const struct ct_abbreviations *table,
                                                               uint64_t code)
{
    const struct ct_abbreviation *list = table->list.items;
    if (code - 1 < table->list.count && list[code - 1].code == code)
        return &list[code - 1];
    size_t passed = ct_count_up_to(list, table->list.count, sizeof *list, code);
    return passed && list[passed - 1].code == code ? &list[passed - 1] : NULL;
}

#endif
