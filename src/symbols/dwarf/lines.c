#include "symbols/dwarf/lines.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>

struct line_header {
    struct ct_dwarf_format format;
    uint8_t address_step, line_range, first_special;
    int8_t line_base;
    bool starts_as_statement;
    const uint8_t *operand_counts;
    struct ct_cursor names, program;
};

static bool read_header(const struct ct_dwarf_unit *unit, struct line_header *header)
{
    if (unit->lines == UINT64_MAX)
        return false;
    struct ct_cursor section = ct_dwarf_section_at(&unit->file->sections, CT_DEBUG_LINE, unit->lines);
    header->format = unit->format;
    header->program = ct_dwarf_take_contribution(&section, &header->format);
    uint16_t version = header->format.version = ct_take_u16(&header->program);
    ct_take(&header->program, version >= 5 ? 2 : 0);
    uint64_t length = ct_take_number(&header->program, header->format.offset_size);
    const uint8_t *start = ct_take(&header->program, length);
    struct ct_cursor fields = ct_cursor_over(start, start ? length : 0);
    header->address_step = ct_take_u8(&fields);
    ct_take(&fields, version >= 4);
    header->starts_as_statement = ct_take_u8(&fields);
    header->line_base = (int8_t)ct_take_u8(&fields);
    header->line_range = ct_take_u8(&fields);
    header->first_special = ct_take_u8(&fields);
    header->operand_counts = ct_take(&fields, (uint64_t)header->first_special - 1);
    header->names = fields;
    return (!fields.overrun && version >= 2 && version <= 5 && header->line_range) ||
           ct_dwarf_damaged(&unit->file->sections, CT_DEBUG_LINE);
}

/* A folder or a file. */
struct listed_name {
    const char *text;
    uint64_t folder;
};

typedef CT_VEC(struct listed_name) name_list;

/* Up to DWARF 4, whose lists leave out number 0. */
static bool take_old_list(struct line_header *header, name_list *list, bool of_files)
{
    for (struct listed_name name = {0};;) {
        if (!CT_PUSH(*list, name))
            return false;
        name.text = ct_take_text(&header->names);
        if (!name.text || !*name.text)
            return true;
        if (of_files) {
            name.folder = ct_take_uleb(&header->names);
            ct_take_uleb(&header->names); /* time */
            ct_take_uleb(&header->names); /* size */
        }
    }
}

static bool take_list(const struct ct_dwarf_unit *unit, struct line_header *header, name_list *list,
                      bool of_files)
{
    if (header->format.version < 5)
        return take_old_list(header, list, of_files);
    struct ct_cursor *cursor = &header->names;
    size_t field_count = ct_take_u8(cursor);
    struct ct_cursor layout = *cursor;
    for (size_t i = 0; i < 2 * field_count; i++)
        ct_take_uleb(cursor);
    uint64_t count = ct_take_uleb(cursor);
    if (count > ct_cursor_left(cursor))
        ct_take(cursor, count);
    for (; count && !cursor->overrun; count--) {
        struct listed_name name = {0};
        struct ct_cursor fields = layout;
        for (size_t i = 0; i < field_count; i++) {
            uint64_t content = ct_take_uleb(&fields);
            struct ct_dwarf_value value = ct_dwarf_take_value(cursor, header->format, ct_take_uleb(&fields));
            if (content == DW_LNCT_path)
                name.text = ct_dwarf_value_text(unit, value);
            else if (content == DW_LNCT_directory_index)
                name.folder = value.number;
        }
        if (!CT_PUSH(*list, name))
            return false;
    }
    return true;
}

/* It starts with a drive or a server. */
static bool is_from_windows(const char *path)
{
    return (isalpha((uint8_t)path[0]) && path[1] == ':' && (path[2] == '\\' || path[2] == '/')) ||
           strncmp(path, "\\\\", 2) == 0;
}

/* What follows FOLDER in PATH, or NULL. Slashes of either kind are alike, and on Windows so is any case. */
static const char *after_folder(const char *path, const char *folder, size_t length)
{
    while (length && strchr("/\\", folder[length - 1]))
        length--;
    bool folds_case = is_from_windows(path);
    for (size_t i = 0; i < length; i++) {
        int own = path[i] == '\\' ? '/' : (uint8_t)path[i],
            given = folder[i] == '\\' ? '/' : (uint8_t)folder[i];
        if (folds_case ? tolower(own) != tolower(given) : own != given)
            return NULL;
    }
    return path[length] && strchr("/\\", path[length]) ? path + length + 1 : NULL;
}

/* By the first of the user's maps that fits. */
static const char *keep_mapped(struct ct_dwarf_reader *reader, const char *path)
{
    const struct ct_open_options *options = reader->binary->owner->options;
    for (size_t i = 0; i < options->source_map_count; i++) {
        const char *map = options->source_maps[i], *equals = strchr(map, '=');
        const char *rest = equals ? after_folder(path, map, (size_t)(equals - map)) : NULL;
        if (!rest)
            continue;
        char mapped[3 * PATH_MAX];
        bool needs_slash = equals[1] && equals[strlen(equals) - 1] != '/';
        int start = snprintf(mapped, PATH_MAX, "%s%s", equals + 1, needs_slash ? "/" : "");
        char *at = mapped + CT_MIN(start, PATH_MAX - 1);
        for (; *rest; rest++)
            *at++ = (char)(*rest == '\\' ? '/' : *rest);
        *at = '\0';
        return ct_dwarf_keep(reader, mapped);
    }
    return ct_dwarf_keep(reader, path);
}

/* Folder 0 is where the compiler ran, and the others may be relative to it. */
static const char *full_path(const struct ct_dwarf_unit *unit, const name_list *folders,
                             struct listed_name file)
{
    const char *own = file.folder < folders->count ? folders->items[file.folder].text : NULL;
    const char *parts[] = {own && !file.folder ? NULL : unit->folder, own, file.text};
    char path[2 * PATH_MAX];
    size_t length = 0;
    for (size_t i = 0; i < CT_LENGTH(parts); i++) {
        if (!parts[i] || !*parts[i])
            continue;
        length = *parts[i] == '/' || is_from_windows(parts[i]) ? 0 : length;
        if (length && length < sizeof path - 1 && !strchr("/\\", path[length - 1]))
            path[length++] = '/';
        size_t size = strnlen(parts[i], sizeof path - 1 - length);
        memcpy(path + length, parts[i], size);
        length += size;
    }
    path[length] = '\0';
    for (char *at = is_from_windows(path) ? path : NULL; at && (at = strchr(at, '\\'));)
        *at = '/';
    return keep_mapped(ct_dwarf_reader_of(unit), path);
}

static void read_paths(struct ct_dwarf_unit *unit)
{
    struct line_header header;
    name_list folders = {0}, files = {0};
    if (read_header(unit, &header) &&
        ct_dwarf_allocated(ct_dwarf_reader_of(unit), take_list(unit, &header, &folders, false) &&
                                                         take_list(unit, &header, &files, true) &&
                                                         CT_RESERVE(unit->paths, files.count))) {
        if (header.names.overrun)
            ct_dwarf_damaged(&unit->file->sections, CT_DEBUG_LINE);
        CT_EACH (file, files)
            unit->paths.items[unit->paths.count++] = file->text ? full_path(unit, &folders, *file) : NULL;
    }
    free(folders.items);
    free(files.items);
}

const char *ct_dwarf_path(struct ct_dwarf_unit *unit, uint64_t number)
{
    if (unit->skeleton)
        unit = unit->skeleton;
    if (ct_once_begin(&unit->paths_read)) {
        read_paths(unit);
        ct_once_end(&unit->paths_read);
    }
    return number < unit->paths.count ? unit->paths.items[number] : NULL;
}

struct registers {
    uint64_t address, file;
    uint32_t line, discriminator;
    uint16_t column;
    bool is_statement, ends_prologue, ends_sequence;
};

static struct registers first_registers(const struct line_header *header)
{
    return (struct registers){.file = 1, .line = 1, .is_statement = header->starts_as_statement};
}

static inline void run_extended(struct ct_cursor *program, struct registers *now)
{
    uint64_t length = ct_take_uleb(program);
    const uint8_t *start = ct_take(program, length);
    struct ct_cursor operands = ct_cursor_over(start, start ? length : 0);
    uint8_t opcode = ct_take_u8(&operands);
    if (opcode == DW_LNE_set_discriminator)
        now->discriminator = (uint32_t)ct_take_uleb(&operands);
    else if (opcode == DW_LNE_set_address)
        now->address = ct_take_number(&operands, CT_MIN(ct_cursor_left(&operands), sizeof now->address));
    now->ends_sequence = opcode == DW_LNE_end_sequence;
}

/* Runs the program up to its next row. False at its end. It is inlined so that the pass that finds sequences
 * keeps only the registers that it needs. */
static inline __attribute__((always_inline)) bool next_row(const struct line_header *header,
                                                           struct ct_cursor *program, struct registers *now)
{
    now->discriminator = 0;
    now->ends_prologue = false;
    while (program->at != program->end) {
        unsigned opcode = *program->at++;
        if (opcode >= header->first_special) {
            unsigned special = opcode - header->first_special;
            now->address += (uint64_t)(special / header->line_range) * header->address_step;
            now->line += (uint32_t)header->line_base + special % header->line_range;
            return true;
        }
        switch (opcode) {
        case 0:
            run_extended(program, now);
            if (now->ends_sequence)
                return true;
            break;
        case DW_LNS_copy:
            return true;
        case DW_LNS_advance_pc:
            now->address += ct_take_uleb(program) * header->address_step;
            break;
        case DW_LNS_advance_line:
            now->line += (uint32_t)ct_take_sleb(program);
            break;
        case DW_LNS_set_file:
            now->file = ct_take_uleb(program);
            break;
        case DW_LNS_set_column:
            now->column = (uint16_t)ct_take_uleb(program);
            break;
        case DW_LNS_negate_stmt:
            now->is_statement = !now->is_statement;
            break;
        case DW_LNS_const_add_pc:
            now->address +=
                (uint64_t)((255U - header->first_special) / header->line_range) * header->address_step;
            break;
        case DW_LNS_fixed_advance_pc:
            now->address += ct_take_u16(program);
            break;
        default:
            now->ends_prologue |= opcode == DW_LNS_set_prologue_end;
            for (size_t i = 0; i < header->operand_counts[opcode - 1]; i++)
                ct_take_uleb(program);
        }
    }
    return false;
}

static void find_sequences(struct ct_line_table *table)
{
    struct ct_dwarf_unit *unit = table->unit;
    struct ct_dwarf_reader *reader = ct_dwarf_reader_of(unit);
    struct line_header header;
    if (!read_header(unit, &header))
        return;
    struct ct_cursor program = header.program;
    while (ct_cursor_left(&program)) {
        struct ct_line_sequence sequence = {.offset = (uint64_t)(program.at - header.program.at)};
        struct registers now = first_registers(&header);
        uint64_t start = 0;
        while (next_row(&header, &program, &now) && !now.ends_sequence)
            start = sequence.count++ ? start : now.address;
        if (program.overrun || (sequence.count && !now.ends_sequence))
            ct_dwarf_damaged(&unit->file->sections, CT_DEBUG_LINE);
        else if (sequence.count && ct_dwarf_allocated(reader, CT_PUSH(table->sequences, sequence)))
            ct_claim(&table->claims, reader,
                     (struct ct_claim){start, now.address, table->sequences.count - 1});
    }
    ct_claims_settle(&table->claims, reader);
}

const ct_claims *ct_line_table_claims(struct ct_line_table *table)
{
    if (ct_once_begin(&table->scanned)) {
        find_sequences(table);
        ct_once_end(&table->scanned);
    }
    return &table->claims;
}

static void expand(const struct ct_line_table *table, const struct ct_claim *claim,
                   struct ct_line_sequence *sequence)
{
    struct line_header header;
    struct ct_line *rows = sequence->rows = reallocarray(NULL, sequence->count + 1, sizeof *rows);
    size_t most = sequence->count, count = sequence->count = 0;
    if (!ct_dwarf_allocated(ct_dwarf_reader_of(table->unit), rows) || !read_header(table->unit, &header))
        return;
    struct ct_cursor program = header.program;
    ct_take(&program, sequence->offset);
    struct ct_holding code = table->code;
    struct registers now = first_registers(&header);
    uint64_t file = now.file, reached = claim->start;
    const char *path = ct_dwarf_path(table->unit, file);
    while (count < most && next_row(&header, &program, &now) && !now.ends_sequence) {
        uint64_t end = claim->end;
        if (now.address < reached || now.address >= end)
            continue;
        reached = now.address;
        if (count)
            rows[count - 1].end = CT_MIN(rows[count - 1].end, reached);
        if (now.file != file)
            path = ct_dwarf_path(table->unit, file = now.file);
        if (ct_holding_clip(&code, reached, &end))
            rows[count++] = (struct ct_line){
                reached,          end, {path, now.line, now.discriminator}, now.column, now.is_statement,
                now.ends_prologue};
    }
    rows[count] = (struct ct_line){.start = UINT64_MAX, .end = UINT64_MAX};
    sequence->count = count;
}

const struct ct_line *ct_line_table_rows(struct ct_line_table *table, const struct ct_claim *claim,
                                         size_t *count)
{
    struct ct_line_sequence *sequence = &table->sequences.items[claim->owner];
    if (ct_once_begin(&sequence->expanded)) {
        expand(table, claim, sequence);
        ct_once_end(&sequence->expanded);
    }
    *count = sequence->count;
    return sequence->rows;
}

const struct ct_line *ct_line_table_at(struct ct_line_table *table, uint64_t address)
{
    const struct ct_claim *sequence = ct_claim_at(ct_line_table_claims(table), address);
    size_t count = 0;
    const struct ct_line *rows = sequence ? ct_line_table_rows(table, sequence, &count) : NULL;
    return CT_SPAN_AT(rows, count, address);
}

void ct_line_table_clear(struct ct_line_table *table)
{
    CT_EACH (sequence, table->sequences)
        free(sequence->rows);
    free(table->sequences.items);
    free(table->claims.items);
}
