#include "symbols/dwarf/units.h"

/* Many units may have one table, which is read when the first of them needs more than its root. */
struct ct_shared_abbreviations {
    struct ct_once read;
    struct ct_cursor bytes;
    struct ct_abbreviations table;
};

struct table_key {
    uint64_t offset;
    struct ct_dwarf_format format;
    uint32_t zero;
};

struct known_table {
    struct table_key key;
    struct ct_shared_abbreviations *shared;
};

static struct ct_dwarf_walk start_walk(struct ct_dwarf_unit *unit, uint64_t offset,
                                       const struct ct_abbreviations *abbreviations)
{
    struct ct_cursor cursor = ct_cursor_over(unit->file->sections.bytes[CT_DEBUG_INFO].at, unit->end);
    ct_take(&cursor, offset);
    return (struct ct_dwarf_walk){cursor, unit, abbreviations};
}

struct ct_dwarf_walk ct_dwarf_walk_from(struct ct_dwarf_unit *unit, uint64_t offset)
{
    struct ct_shared_abbreviations *shared = unit->abbreviations;
    if (ct_once_begin(&shared->read)) {
        ct_dwarf_allocated(ct_dwarf_reader_of(unit),
                           ct_abbreviations_read(&shared->table, shared->bytes, unit->format, 0));
        ct_once_end(&shared->read);
    }
    return start_walk(unit, offset, &shared->table);
}

/* One load of a whole word is quicker than a choice among sizes. */
static inline uint64_t take_fixed(struct ct_cursor *cursor, size_t size)
{
    if (ct_cursor_left(cursor) < sizeof(uint64_t))
        return ct_take_number(cursor, size);
    uint64_t word = ct_load(cursor->at, sizeof word);
    cursor->at += size;
    return size < sizeof word ? word & ((UINT64_C(1) << 8 * size) - 1) : word;
}

void ct_dwarf_read(struct ct_dwarf_walk *walk, const struct ct_abbreviation *abbreviation,
                   struct ct_dwarf_entry *entry)
{
    entry->unit = walk->unit;
    entry->attributes = abbreviation->attributes;
    entry->tag = abbreviation->tag;
    for (size_t i = 0; i < abbreviation->field_count; i++) {
        const struct ct_dwarf_field *field =
            &walk->abbreviations->fields.items[abbreviation->first_field + i];
        struct ct_dwarf_value *value = &entry->values[field->attribute];
        if (field->size == CT_DWARF_VARIES)
            *value = ct_dwarf_take_value(&walk->cursor, walk->unit->format, field->form);
        else if (field->attribute == CT_AT_OTHER)
            ct_take(&walk->cursor, field->size);
        else
            *value = (struct ct_dwarf_value){{field->constant | take_fixed(&walk->cursor, field->size)},
                                             field->form};
    }
}

void ct_dwarf_skip_fields(struct ct_dwarf_walk *walk, const struct ct_abbreviation *abbreviation)
{
    for (size_t i = 0; i < abbreviation->field_count; i++) {
        const struct ct_dwarf_field *field =
            &walk->abbreviations->fields.items[abbreviation->first_field + i];
        if (field->size == CT_DWARF_VARIES)
            ct_dwarf_take_value(&walk->cursor, walk->unit->format, field->form);
        else
            ct_take(&walk->cursor, field->size);
    }
}

static bool is_within_unit(uint16_t form)
{
    return form >= DW_FORM_ref1 && form <= DW_FORM_ref_udata;
}

bool ct_dwarf_skip_children(struct ct_dwarf_walk *walk, const struct ct_dwarf_entry *entry)
{
    const struct ct_dwarf_value *sibling = &entry->values[CT_AT_SIBLING];
    if (!ct_dwarf_has(entry, CT_AT_SIBLING) || !is_within_unit(sibling->form))
        return false;
    uint64_t distance = walk->unit->start + sibling->number - ct_dwarf_walk_offset(walk);
    return distance <= ct_cursor_left(&walk->cursor) && ct_take(&walk->cursor, distance);
}

uint64_t ct_dwarf_item(const struct ct_dwarf_sections *sections, enum ct_dwarf_section section, uint64_t base,
                       uint64_t index, size_t size)
{
    struct ct_cursor cursor = ct_dwarf_section_at(sections, section, base);
    ct_take_array(&cursor, index, size);
    uint64_t item = take_fixed(&cursor, size);
    if (cursor.overrun)
        ct_dwarf_damaged(sections, section);
    return item;
}

/* A section of text is known to end with a NUL. */
static const char *text_at(const struct ct_dwarf_file *file, enum ct_dwarf_section section, uint64_t offset)
{
    if (!file)
        return NULL;
    struct ct_cursor cursor = ct_dwarf_section_at(&file->sections, section, offset);
    return ct_cursor_left(&cursor) || ct_dwarf_damaged(&file->sections, section) ? (const char *)cursor.at
                                                                                 : NULL;
}

const char *ct_dwarf_value_text(const struct ct_dwarf_unit *unit, struct ct_dwarf_value value)
{
    switch (value.form) {
    case DW_FORM_string:
        return value.text;
    case DW_FORM_strp:
        return text_at(unit->file, CT_DEBUG_STR, value.number);
    case DW_FORM_line_strp:
        return text_at(unit->file, CT_DEBUG_LINE_STR, value.number);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return text_at(unit->file->supplement, CT_DEBUG_STR, value.number);
    case DW_FORM_strx:
    case DW_FORM_strx1:
    case DW_FORM_strx2:
    case DW_FORM_strx3:
    case DW_FORM_strx4:
    case DW_FORM_GNU_str_index:
        return text_at(unit->file, CT_DEBUG_STR,
                       ct_dwarf_item(&unit->file->sections, CT_DEBUG_STR_OFFSETS, unit->strings_base,
                                     value.number, unit->format.offset_size));
    default:
        return NULL;
    }
}

const char *ct_dwarf_text(const struct ct_dwarf_entry *entry, enum ct_dwarf_attribute attribute)
{
    return ct_dwarf_has(entry, attribute) ? ct_dwarf_value_text(entry->unit, entry->values[attribute]) : NULL;
}

uint64_t ct_dwarf_indexed_address(const struct ct_dwarf_unit *unit, uint64_t index)
{
    if (unit->skeleton)
        unit = unit->skeleton;
    return ct_dwarf_item(&unit->file->sections, CT_DEBUG_ADDR, unit->addresses_base, index,
                         unit->format.address_size);
}

bool ct_dwarf_address(const struct ct_dwarf_entry *entry, enum ct_dwarf_attribute attribute,
                      uint64_t *address)
{
    uint64_t number = ct_dwarf_number(entry, attribute);
    switch (ct_dwarf_has(entry, attribute) ? entry->values[attribute].form : 0) {
    case DW_FORM_addr:
        *address = number;
        return true;
    case DW_FORM_addrx:
    case DW_FORM_addrx1:
    case DW_FORM_addrx2:
    case DW_FORM_addrx3:
    case DW_FORM_addrx4:
    case DW_FORM_GNU_addr_index:
        *address = ct_dwarf_indexed_address(entry->unit, number);
        return true;
    case CT_FORM_ADDRX_OFFSET:
        *address = ct_dwarf_indexed_address(entry->unit, number >> 32);
        /* An offset from what was discarded must not lead into code. */
        *address += *address >= ct_dwarf_reader_of(entry->unit)->lowest_code ? (uint32_t)number : 0;
        return true;
    default:
        return false;
    }
}

bool ct_dwarf_follow(const struct ct_dwarf_entry *entry, enum ct_dwarf_attribute attribute,
                     struct ct_dwarf_entry *target)
{
    if (!ct_dwarf_has(entry, attribute))
        return false;
    struct ct_dwarf_value value = entry->values[attribute];
    struct ct_dwarf_unit *unit = entry->unit;
    struct ct_dwarf_file *file = unit->file;
    if (is_within_unit(value.form)) {
        value.number += unit->start;
    } else {
        if (value.form == DW_FORM_GNU_ref_alt || value.form == DW_FORM_ref_sup4 ||
            value.form == DW_FORM_ref_sup8)
            file = file->supplement;
        else if (value.form != DW_FORM_ref_addr)
            return false;
        if (!file ||
            !(unit = (struct ct_dwarf_unit *)CT_SPAN_AT(file->units.items, file->units.count, value.number)))
            return false;
    }
    struct ct_dwarf_walk walk = ct_dwarf_walk_from(unit, value.number);
    const struct ct_abbreviation *abbreviation = ct_dwarf_next(&walk);
    if (abbreviation)
        ct_dwarf_read(&walk, abbreviation, target);
    return (abbreviation && !walk.cursor.overrun) || ct_dwarf_damaged(&file->sections, CT_DEBUG_INFO);
}

static struct ct_shared_abbreviations *abbreviations_at(struct ct_dwarf_file *file, struct table_key key)
{
    struct known_table *known = ct_table_add(&file->abbreviations, &key, NULL);
    if (known && !known->shared && (known->shared = calloc(1, sizeof *known->shared)))
        known->shared->bytes = ct_dwarf_section_at(&file->sections, CT_DEBUG_ABBREV, key.offset);
    return ct_dwarf_allocated(file->sections.reader, known && known->shared) ? known->shared : NULL;
}

/* False for a unit that is of no use. The cursor overruns if that is through damage. */
static bool take_header(struct ct_cursor *cursor, struct ct_dwarf_unit *unit)
{
    struct ct_dwarf_format *format = &unit->format;
    format->version = ct_take_u16(cursor);
    uint8_t type = format->version >= 5 ? ct_take_u8(cursor) : DW_UT_compile;
    if (format->version >= 5)
        format->address_size = ct_take_u8(cursor);
    uint64_t abbreviations = ct_take_number(cursor, format->offset_size);
    if (format->version < 5)
        format->address_size = ct_take_u8(cursor);
    if (type == DW_UT_skeleton || type == DW_UT_split_compile)
        unit->split_id = ct_take_u64(cursor);
    if (format->version < 2 || format->version > 5 ||
        (format->address_size != 4 && format->address_size != 8))
        ct_take(cursor, UINT64_MAX);
    unit->root = unit->end - ct_cursor_left(cursor);
    return !cursor->overrun && type != DW_UT_type && type != DW_UT_split_type &&
           (unit->abbreviations =
                abbreviations_at(unit->file, (struct table_key){abbreviations, *format, 0}));
}

static bool read_root(struct ct_dwarf_unit *unit, struct ct_dwarf_entry *root)
{
    struct ct_abbreviations table = {0};
    struct ct_dwarf_walk walk = start_walk(unit, unit->root, &table);
    struct ct_cursor ahead = walk.cursor;
    uint64_t code = ct_take_uleb(&ahead);
    if (!code ||
        !ct_dwarf_allocated(ct_dwarf_reader_of(unit),
                            ct_abbreviations_read(&table, unit->abbreviations->bytes, unit->format, code))) {
        ct_abbreviations_clear(&table);
        return false;
    }
    const struct ct_abbreviation *abbreviation = ct_dwarf_next(&walk);
    if (abbreviation)
        ct_dwarf_read(&walk, abbreviation, root);
    ct_abbreviations_clear(&table);
    return (abbreviation && !walk.cursor.overrun) || ct_dwarf_damaged(&unit->file->sections, CT_DEBUG_INFO);
}

static void describe_unit(struct ct_dwarf_unit *unit, const struct ct_dwarf_entry *root)
{
    /* In a split file the tables start right after their headers. */
    bool has_headers = unit->file->is_split && unit->format.version >= 5;
    uint64_t length_size = unit->format.offset_size == 8 ? 12 : 4;
    unit->strings_base = has_headers ? length_size + 4 : ct_dwarf_number(root, CT_AT_STR_OFFSETS_BASE);
    unit->range_lists_base = has_headers ? length_size + 8 : ct_dwarf_number(root, CT_AT_RNGLISTS_BASE);
    unit->addresses_base = ct_dwarf_number(root, CT_AT_ADDR_BASE);
    unit->split_ranges_base = ct_dwarf_number(root, CT_AT_GNU_RANGES_BASE);
    unit->lines = ct_dwarf_has(root, CT_AT_STMT_LIST) && !unit->file->is_split
                      ? ct_dwarf_number(root, CT_AT_STMT_LIST)
                      : UINT64_MAX;
    unit->folder = ct_dwarf_text(root, CT_AT_COMP_DIR);
    unit->producer = ct_dwarf_text(root, CT_AT_PRODUCER);
    unit->split_name = ct_dwarf_text(root, CT_AT_DWO_NAME);
    if (ct_dwarf_has(root, CT_AT_DWO_ID))
        unit->split_id = ct_dwarf_number(root, CT_AT_DWO_ID);
    if (!unit->file->is_split)
        ct_dwarf_address(root, CT_AT_LOW_PC, &unit->base_address);
}

void ct_dwarf_list_units(struct ct_dwarf_file *file,
                         void (*visit)(void *context, const struct ct_dwarf_entry *root), void *context)
{
    file->abbreviations = CT_TABLE(struct table_key, struct known_table);
    struct ct_cursor cursor = file->sections.bytes[CT_DEBUG_INFO];
    size_t size = ct_cursor_left(&cursor);
    while (ct_cursor_left(&cursor)) {
        struct ct_dwarf_unit unit = {.start = size - ct_cursor_left(&cursor), .file = file};
        struct ct_cursor bytes = ct_dwarf_take_contribution(&cursor, &unit.format);
        unit.end = size - ct_cursor_left(&cursor);
        struct ct_dwarf_entry root = {0};
        if (ct_cursor_left(&bytes) && take_header(&bytes, &unit) && read_root(&unit, &root)) {
            describe_unit(&unit, &root);
            if (!ct_dwarf_allocated(file->sections.reader, CT_RESERVE(file->units, 1)))
                return;
            if (visit)
                visit(context, &root);
            file->units.items[file->units.count++] = unit;
        }
        if (bytes.overrun)
            ct_dwarf_damaged(&file->sections, CT_DEBUG_INFO);
    }
}

void ct_dwarf_file_clear(struct ct_dwarf_file *file)
{
    CT_EACH (unit, file->units)
        free(unit->paths.items);
    for (size_t i = 0; i < file->abbreviations.count; i++) {
        struct known_table *known = ct_table_at(&file->abbreviations, i);
        if (known->shared)
            ct_abbreviations_clear(&known->shared->table);
        free(known->shared);
    }
    free(file->units.items);
    ct_table_clear(&file->abbreviations);
    ct_dwarf_sections_clear(&file->sections);
    *file = (struct ct_dwarf_file){0};
}
