#include "symbols/dwarf/forms.h"

/* An attribute that elfutils has no name for. */
enum { GNU_DISCRIMINATOR = 0x2136 };

/* Real entries have a few dozen. Fields can take no room, so without a limit a small file could take long. */
enum { MOST_FIELDS = 256 };

struct ct_cursor ct_dwarf_take_contribution(struct ct_cursor *cursor, struct ct_dwarf_format *format)
{
    uint64_t length = ct_take_u32(cursor);
    format->offset_size = length == UINT32_MAX ? 8 : 4;
    if (length == UINT32_MAX)
        length = ct_take_u64(cursor);
    const uint8_t *start = ct_take(cursor, length);
    return cursor->overrun ? *cursor : ct_cursor_over(start, length);
}

static uint8_t size_of(struct ct_dwarf_format format, uint64_t form)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_flag:
    case DW_FORM_strx1:
    case DW_FORM_addrx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
        return 2;
    case DW_FORM_strx3:
    case DW_FORM_addrx3:
        return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sup8:
    case DW_FORM_ref_sig8:
        return 8;
    case DW_FORM_addr:
        return format.address_size;
    case DW_FORM_ref_addr:
        return format.version == 2 ? format.address_size : format.offset_size;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return format.offset_size;
    default:
        return CT_DWARF_VARIES;
    }
}

struct ct_dwarf_value ct_dwarf_take_value(struct ct_cursor *cursor, struct ct_dwarf_format format,
                                          uint64_t form)
{
    if (form == DW_FORM_indirect)
        form = ct_take_uleb(cursor);
    struct ct_dwarf_value value = {.form = (uint16_t)form};
    switch (form) {
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        value.number = ct_take_uleb(cursor);
        break;
    case DW_FORM_sdata:
        value.number = (uint64_t)ct_take_sleb(cursor);
        break;
    case DW_FORM_string:
        value.text = ct_take_text(cursor);
        break;
    case DW_FORM_exprloc:
    case DW_FORM_block:
        ct_take(cursor, ct_take_uleb(cursor));
        break;
    case DW_FORM_block1:
    case DW_FORM_block2:
    case DW_FORM_block4:
        ct_take(cursor, ct_take_number(cursor, form == DW_FORM_block1 ? 1 : form == DW_FORM_block2 ? 2 : 4));
        break;
    case DW_FORM_data16:
        ct_take(cursor, 16);
        break;
    case CT_FORM_ADDRX_OFFSET:
        value.number = ct_take_uleb(cursor) << 32;
        value.number |= ct_take_u32(cursor);
        break;
    default:
        if (size_of(format, form) == CT_DWARF_VARIES)
            ct_take(cursor, UINT64_MAX);
        else
            value.number = ct_take_number(cursor, size_of(format, form));
    }
    return value;
}

static uint8_t attribute_of(uint64_t name)
{
    static const uint8_t standard[] = {
        [DW_AT_name] = CT_AT_NAME,
        [DW_AT_linkage_name] = CT_AT_LINKAGE_NAME,
        [DW_AT_decl_file] = CT_AT_DECL_FILE,
        [DW_AT_decl_line] = CT_AT_DECL_LINE,
        [DW_AT_call_file] = CT_AT_CALL_FILE,
        [DW_AT_call_line] = CT_AT_CALL_LINE,
        [DW_AT_low_pc] = CT_AT_LOW_PC,
        [DW_AT_high_pc] = CT_AT_HIGH_PC,
        [DW_AT_ranges] = CT_AT_RANGES,
        [DW_AT_entry_pc] = CT_AT_ENTRY_PC,
        [DW_AT_abstract_origin] = CT_AT_ORIGIN,
        [DW_AT_specification] = CT_AT_ORIGIN,
        [DW_AT_object_pointer] = CT_AT_OBJECT_POINTER,
        [DW_AT_type] = CT_AT_TYPE,
        [DW_AT_frame_base] = CT_AT_FRAME_BASE,
        [DW_AT_sibling] = CT_AT_SIBLING,
        [DW_AT_producer] = CT_AT_PRODUCER,
        [DW_AT_comp_dir] = CT_AT_COMP_DIR,
        [DW_AT_stmt_list] = CT_AT_STMT_LIST,
        [DW_AT_dwo_name] = CT_AT_DWO_NAME,
        [DW_AT_addr_base] = CT_AT_ADDR_BASE,
        [DW_AT_str_offsets_base] = CT_AT_STR_OFFSETS_BASE,
        [DW_AT_rnglists_base] = CT_AT_RNGLISTS_BASE,
    };
    static const uint16_t extensions[][2] = {
        {DW_AT_MIPS_linkage_name, CT_AT_LINKAGE_NAME}, {GNU_DISCRIMINATOR, CT_AT_DISCRIMINATOR},
        {DW_AT_GNU_dwo_name, CT_AT_DWO_NAME},          {DW_AT_GNU_dwo_id, CT_AT_DWO_ID},
        {DW_AT_GNU_addr_base, CT_AT_ADDR_BASE},        {DW_AT_GNU_ranges_base, CT_AT_GNU_RANGES_BASE},
    };
    if (name < CT_LENGTH(standard))
        return standard[name];
    for (size_t i = 0; i < CT_LENGTH(extensions); i++)
        if (extensions[i][0] == name)
            return (uint8_t)extensions[i][1];
    return CT_AT_OTHER;
}

/* Fields that are not read become one, as far as their sizes are known. */
static bool add_field(struct ct_abbreviations *table, struct ct_abbreviation *abbreviation,
                      struct ct_dwarf_field field)
{
    abbreviation->attributes |= 1U << field.attribute;
    abbreviation->size = (uint8_t)CT_MIN(abbreviation->size + field.size, CT_DWARF_VARIES);
    struct ct_dwarf_field *last =
        abbreviation->field_count ? &table->fields.items[table->fields.count - 1] : NULL;
    if (last && !last->attribute && !field.attribute && last->size + field.size < CT_DWARF_VARIES) {
        last->size += field.size;
        return true;
    }
    abbreviation->field_count++;
    return CT_PUSH(table->fields, field);
}

bool ct_abbreviations_read(struct ct_abbreviations *table, struct ct_cursor cursor,
                           struct ct_dwarf_format format, uint64_t only)
{
    for (uint64_t code; (code = ct_take_uleb(&cursor)) && !(only && table->list.count);) {
        struct ct_abbreviation abbreviation = {code, .first_field = (uint32_t)table->fields.count};
        abbreviation.tag = (uint16_t)ct_take_uleb(&cursor);
        abbreviation.has_children = ct_take_u8(&cursor);
        bool is_wanted = !only || code == only;
        for (;;) {
            uint64_t name = ct_take_uleb(&cursor), form = ct_take_uleb(&cursor);
            uint64_t constant = form == DW_FORM_implicit_const ? (uint64_t)ct_take_sleb(&cursor) : 0;
            if (!name && !form)
                break;
            if (is_wanted && !add_field(table, &abbreviation,
                                        (struct ct_dwarf_field){constant, (uint16_t)form, attribute_of(name),
                                                                size_of(format, (uint16_t)form)}))
                return false;
        }
        if (is_wanted && !cursor.overrun && abbreviation.field_count <= MOST_FIELDS &&
            !CT_PUSH(table->list, abbreviation))
            return false;
    }
    CT_SORT(table->list, ct_compare_addresses);
    return true;
}

void ct_abbreviations_clear(struct ct_abbreviations *table)
{
    free(table->list.items);
    free(table->fields.items);
    *table = (struct ct_abbreviations){0};
}
