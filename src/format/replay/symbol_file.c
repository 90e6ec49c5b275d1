#include "format/replay/symbol_file.h"

#include "base/table.h"
#include "base/writer.h"
#include "image/layout.h"
#include "symbols/dwarf/units.h"

const struct ct_file *ct_file_for_gdb(struct ct_binary *binary)
{
    const struct ct_binary_state *state = ct_binary_located(binary);
    if (!ct_file_is_elf(&state->file) || state->file.header.e_type == ET_REL || !state->segments.count)
        return NULL;
    ct_binary_debug_path(binary);
    return ct_file_is_elf(&state->debug_file) ? &state->debug_file : &state->file;
}

static size_t size_of(const struct ct_writer *writer)
{
    return (size_t)(writer->at - writer->memory);
}

/* Most functions place their variables from the frame's address, which is only a label. From a register,
 * any register, they are unavailable, and so are pointers to them. */
static void replace_frame_bases(struct ct_dwarf_unit *unit, char *info)
{
    struct ct_dwarf_walk walk = ct_dwarf_walk_from(unit, unit->root);
    while (ct_cursor_left(&walk.cursor)) {
        const struct ct_abbreviation *abbreviation = ct_dwarf_next(&walk);
        if (abbreviation && !(abbreviation->attributes >> CT_AT_FRAME_BASE & 1)) {
            ct_dwarf_skip(&walk, abbreviation);
            continue;
        }
        for (uint32_t i = 0; abbreviation && i < abbreviation->field_count; i++) {
            const struct ct_dwarf_field *field =
                &walk.abbreviations->fields.items[abbreviation->first_field + i];
            const uint8_t *start = walk.cursor.at;
            if (field->size == CT_DWARF_VARIES)
                ct_dwarf_take_value(&walk.cursor, unit->format, field->form);
            else
                ct_take(&walk.cursor, field->size);
            if (field->attribute == CT_AT_FRAME_BASE && walk.cursor.at - start == 2 &&
                start[1] == DW_OP_call_frame_cfa)
                info[ct_dwarf_walk_offset(&walk) - 1] = DW_OP_reg2;
        }
    }
}

static void write_uleb(struct ct_writer *writer, uint64_t number)
{
    do
        ct_write(writer, &(uint8_t){(uint8_t)(number > 0x7f ? number | 0x80 : number)}, 1);
    while (number >>= 7);
}

/* gdb takes a register that is unavailable for 0 when it reads what a function returned. It reads none of a
 * function that follows no calling convention. It would read split DWARF unchanged, so skeletons become whole
 * units, which have only their lines. */
static void copy_abbreviations(struct ct_writer *writer, struct ct_cursor table)
{
    static const uint8_t convention[] = {DW_AT_calling_convention, DW_FORM_implicit_const, DW_CC_nocall};
    for (uint64_t code; write_uleb(writer, code = ct_take_uleb(&table)), code;) {
        uint64_t tag = ct_take_uleb(&table);
        write_uleb(writer, tag == DW_TAG_skeleton_unit ? DW_TAG_compile_unit : tag);
        write_uleb(writer, ct_take_uleb(&table));
        ct_write(writer, convention, tag == DW_TAG_subprogram ? sizeof convention : 0);
        for (uint64_t name = 1, form = 0; name || form;) {
            name = ct_take_uleb(&table);
            write_uleb(writer, name == DW_AT_dwo_name || name == DW_AT_GNU_dwo_name ? DW_AT_hi_user : name);
            const uint8_t *rest = table.at;
            if ((form = ct_take_uleb(&table)) == DW_FORM_implicit_const)
                ct_take_sleb(&table);
            ct_write(writer, rest, (size_t)(table.at - rest));
        }
    }
}

/* Writes .debug_info, and then .debug_abbrev. The old tables stay, for units of types. */
static bool write_dwarf(struct ct_writer *writer, struct ct_dwarf_file *dwarf)
{
    struct ct_cursor info = dwarf->sections.bytes[CT_DEBUG_INFO],
                     old = dwarf->sections.bytes[CT_DEBUG_ABBREV];
    ct_write(writer, info.at, ct_cursor_left(&info));
    ct_write(writer, old.at, ct_cursor_left(&old));
    struct ct_table copies = CT_TABLE(uint64_t, uint64_t[2]);
    bool done = !writer->failed;
    for (size_t i = 0; done && i < dwarf->units.count; i++) {
        struct ct_dwarf_unit *unit = &dwarf->units.items[i];
        size_t size = unit->format.offset_size;
        uint64_t field = unit->start + (size == 8 ? 12 : 4) + (unit->format.version >= 5 ? 4 : 2);
        uint64_t offset = ct_load(info.at + field, size), *copy;
        bool added;
        if ((copy = ct_table_add(&copies, &offset, &added)) && added) {
            copy[1] = size_of(writer) - ct_cursor_left(&info);
            copy_abbreviations(writer, ct_dwarf_section_at(&dwarf->sections, CT_DEBUG_ABBREV, offset));
        }
        if ((done = copy && !writer->failed)) {
            memcpy(writer->memory + field, &copy[1], size);
            replace_frame_bases(unit, writer->memory);
        }
    }
    ct_table_clear(&copies);
    return done;
}

/* The new DWARF is END bytes, and 0 if the old stays. */
static void write_section_headers(FILE *output, const struct ct_file *original, size_t info_size, size_t end)
{

    size_t word = original->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    struct ct_section section;
    for (size_t index = 0; ct_file_section_at(original, index, &section); index++) {
        GElf_Shdr header = section.header;
        const char *name = section.name + (strncmp(section.name, ".z", 2) == 0 ? 2 : section.name[0] == '.');
        bool is_info = strcmp(name, "debug_info") == 0;
        if (end && (is_info || strcmp(name, "debug_abbrev") == 0)) {
            header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
            header.sh_offset = original->size + (is_info ? 0 : info_size);
            header.sh_size = is_info ? info_size : end - info_size;
        }
        /* In .plt gdb would unwind by the stack pointer, and a debug file that it found would be unchanged.
         */
        if (!end && header.sh_type == SHT_NOTE)
            header.sh_type = SHT_PROGBITS;
        header.sh_name += strcmp(section.name, ".plt") == 0 || strcmp(section.name, ".gnu_debuglink") == 0;
        const uint64_t fields[][2] = {{header.sh_name, 4},         {header.sh_type, 4},
                                      {header.sh_flags, word},     {header.sh_addr, word},
                                      {header.sh_offset, word},    {header.sh_size, word},
                                      {header.sh_link, 4},         {header.sh_info, 4},
                                      {header.sh_addralign, word}, {header.sh_entsize, word}};
        for (size_t i = 0; i < CT_LENGTH(fields); i++)
            fwrite(&fields[i][0], 1, fields[i][1], output);
    }
}

static void write_copy(FILE *output, const struct ct_file *original, const struct ct_writer *dwarf,
                       size_t info_size)
{
    size_t word = original->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4, field = 24 + 2 * word;
    uint64_t headers = original->header.e_shoff ? original->size + size_of(dwarf) : 0;
    fwrite(original->bytes, 1, field, output);
    fwrite(&headers, 1, word, output);
    fwrite(original->bytes + field + word, 1, original->size - field - word, output);
    fwrite(dwarf->memory, 1, size_of(dwarf), output);
    write_section_headers(output, original, info_size, size_of(dwarf));
}

bool ct_write_symbol_file(FILE *output, struct ct_binary *binary)
{
    const struct ct_file *original = ct_file_for_gdb(binary);
    struct ct_dwarf_reader reader = {ct_state_of(binary), .lock = PTHREAD_MUTEX_INITIALIZER};
    struct ct_dwarf_file dwarf = {0};
    ct_dwarf_sections_load(&dwarf.sections, &reader, original, false);
    ct_dwarf_list_units(&dwarf, NULL, NULL);
    struct ct_writer *changed = ct_writer_open_memory();
    bool done = changed && (!dwarf.units.count || write_dwarf(changed, &dwarf));
    if (done)
        write_copy(output, original, changed, ct_cursor_left(&dwarf.sections.bytes[CT_DEBUG_INFO]));
    ct_writer_free_memory(changed);
    ct_dwarf_file_clear(&dwarf);
    ct_names_clear(&reader.texts);
    return done;
}
