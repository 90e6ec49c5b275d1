#include "symbols/dwarf/sections.h"

#include "image/module.h"
#include "symbols/symbols.h"

#include <zlib.h>
#include <zstd.h>

/* Far from any module's code, for the sections that have no place. */
#define NOWHERE (UINT64_C(1) << 31)

enum {
    ZSTD_SECTION = 2,     /* ELFCOMPRESS_ZSTD, which older C libraries lack */
    GREATEST_RATIO = 2048 /* twice what zlib can reach */
};

static const char *const names[CT_DEBUG_SECTIONS] = {
    "debug_info",   "debug_abbrev", "debug_str",  "debug_str_offsets", "debug_rnglists",
    "debug_ranges", "debug_addr",   "debug_line", "debug_line_str",    "debug_cu_index"};

void ct_dwarf_report_damage(const struct ct_dwarf_sections *sections, enum ct_dwarf_section section)
{
    ct_dwarf_lacks(sections->reader,
                   "the .%s section of %s is damaged, or is not DWARF 2 to 5; get a sound copy of the file",
                   names[section], sections->path);
}

static bool is_named(const char *name, enum ct_dwarf_section which, bool is_split)
{
    size_t prefix = strncmp(name, ".z", 2) == 0 ? 2 : name[0] == '.', length = strlen(names[which]);
    return strncmp(name + prefix, names[which], length) == 0 &&
           strcmp(name + prefix + length, is_split && which != CT_DEBUG_CU_INDEX ? ".dwo" : "") == 0;
}

/* Takes the header off a section's bytes. The result is ELFCOMPRESS_ZLIB or the like, or 0 for plain. */
static uint32_t take_compression(struct ct_cursor *bytes, const struct ct_file *file,
                                 const struct ct_section *section, uint64_t *size)
{
    if (section->header.sh_flags & SHF_COMPRESSED) {
        size_t word = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
        uint32_t method = (uint32_t)ct_take_number(bytes, word);
        *size = ct_take_number(bytes, word);
        ct_take(bytes, word);
        return method ? method : UINT32_MAX;
    }
    if (section->name[1] != 'z' || ct_cursor_left(bytes) < 4 || memcmp(bytes->at, "ZLIB", 4) != 0)
        return 0;
    ct_take(bytes, 4);
    *size = __builtin_bswap64(ct_take_u64(bytes));
    return ELFCOMPRESS_ZLIB;
}

static bool expand(uint32_t method, struct ct_cursor packed, uint8_t *bytes, size_t size)
{
    uLongf made = size;
    if (method == ZSTD_SECTION)
        return ZSTD_decompress(bytes, size, packed.at, ct_cursor_left(&packed)) == size;
    return method == ELFCOMPRESS_ZLIB &&
           uncompress(bytes, &made, packed.at, ct_cursor_left(&packed)) == Z_OK && made == size;
}

static void load(struct ct_dwarf_sections *sections, enum ct_dwarf_section which, const struct ct_file *file,
                 const struct ct_section *section, bool must_copy)
{
    struct ct_cursor whole = ct_cursor_over(file->bytes, file->size);
    ct_take(&whole, section->header.sh_offset);
    const uint8_t *start = ct_take(&whole, section->header.sh_size);
    uint64_t size = start ? section->header.sh_size : 0;
    struct ct_cursor bytes = ct_cursor_over(start, size);
    uint32_t method = take_compression(&bytes, file, section, &size);
    bool is_sound = start && !bytes.overrun && size / GREATEST_RATIO <= ct_cursor_left(&bytes);
    if (is_sound && size && (method || must_copy)) {
        uint8_t *copy = sections->copies[which] = malloc(size);
        if (!ct_dwarf_allocated(sections->reader, copy))
            return;
        is_sound = method ? expand(method, bytes, copy, size) : (memcpy(copy, start, size), true);
        bytes = ct_cursor_over(copy, size);
    }
    bool is_text = which == CT_DEBUG_STR || which == CT_DEBUG_LINE_STR;
    if (!is_sound || (is_text && size && bytes.end[-1]))
        ct_dwarf_damaged(sections, which);
    else if (size)
        sections->bytes[which] = bytes;
}

/* How a relocation changes a field. RISC-V's linker moves code, so even distances are relocated there. */
struct change {
    uint16_t machine, type;
    uint8_t bits; /* 0 for a ULEB128 */
    enum { SET, ADD, SUBTRACT } operation;
};

enum { RISCV_SET_ULEB128 = 60, RISCV_SUB_ULEB128 = 61 };

static const struct change changes[] = {
    {EM_AARCH64, R_AARCH64_ABS32, 32, SET}, {EM_AARCH64, R_AARCH64_ABS64, 64, SET},
    {EM_ARM, R_ARM_ABS32, 32, ADD},         {EM_386, R_386_32, 32, ADD},
    {EM_X86_64, R_X86_64_32, 32, SET},      {EM_X86_64, R_X86_64_64, 64, SET},
    {EM_RISCV, R_RISCV_32, 32, SET},        {EM_RISCV, R_RISCV_64, 64, SET},
    {EM_RISCV, R_RISCV_ADD8, 8, ADD},       {EM_RISCV, R_RISCV_SUB8, 8, SUBTRACT},
    {EM_RISCV, R_RISCV_ADD16, 16, ADD},     {EM_RISCV, R_RISCV_SUB16, 16, SUBTRACT},
    {EM_RISCV, R_RISCV_ADD32, 32, ADD},     {EM_RISCV, R_RISCV_SUB32, 32, SUBTRACT},
    {EM_RISCV, R_RISCV_ADD64, 64, ADD},     {EM_RISCV, R_RISCV_SUB64, 64, SUBTRACT},
    {EM_RISCV, RISCV_SET_ULEB128, 0, SET},  {EM_RISCV, RISCV_SUB_ULEB128, 0, SUBTRACT},
};

static void apply(const struct change *change, uint8_t *field, size_t room, uint64_t operand)
{
    struct ct_cursor cursor = ct_cursor_over(field, room);
    uint64_t value = change->bits ? ct_take_number(&cursor, change->bits / 8) : ct_take_uleb(&cursor);
    value = change->operation == SET ? operand : change->operation == ADD ? value + operand : value - operand;
    for (; !cursor.overrun && field < cursor.at; field++, value >>= change->bits ? 8 : 7)
        *field = (uint8_t)(change->bits ? value : (*field & 0x80) | (value & 0x7f));
}

static uint64_t symbol_address(const struct ct_binary_state *binary, const struct ct_file *file,
                               const struct ct_elf_symbol *symbol)
{
    struct ct_section home;
    uint64_t base = 0;
    if (ct_file_section_at(file, symbol->section, &home) && (home.header.sh_flags & SHF_ALLOC) &&
        !(binary->module && ct_module_section_address(binary->module, symbol->section, &base)))
        base = NOWHERE;
    return base + symbol->entry.st_value;
}

static void relocate(struct ct_dwarf_sections *sections, enum ct_dwarf_section which,
                     const struct ct_file *file, const struct ct_section *relocations)
{
    /* libelf reads a symbol table without a lock, so let the loader of symbols be the first. */
    ct_binary_symbols(&sections->reader->binary->binary, &(size_t){0});
    struct ct_elf_symbols symbols = ct_file_symbols(file, SHT_SYMTAB);
    size_t size = ct_cursor_left(&sections->bytes[which]);
    GElf_Rela relocation;
    struct ct_elf_symbol symbol;
    for (size_t i = 0; ct_section_relocation(relocations, i, &relocation); i++) {
        if (relocation.r_offset >= size ||
            !ct_elf_symbol_at(&symbols, GELF_R_SYM(relocation.r_info), &symbol))
            continue;
        for (const struct change *change = changes; change < changes + CT_LENGTH(changes); change++)
            if (change->machine == file->header.e_machine && change->type == GELF_R_TYPE(relocation.r_info))
                apply(change, sections->copies[which] + relocation.r_offset, size - relocation.r_offset,
                      symbol_address(sections->reader->binary, file, &symbol) +
                          (uint64_t)relocation.r_addend);
    }
}

void ct_dwarf_sections_load(struct ct_dwarf_sections *sections, struct ct_dwarf_reader *reader,
                            const struct ct_file *file, bool is_split)
{
    *sections = (struct ct_dwarf_sections){.reader = reader, .path = file->path};
    if (file->header.e_ident[EI_DATA] != ELFDATA2LSB)
        return;
    /* Where several have one name, those in groups and those before the last hold only types. */
    struct ct_section chosen[CT_DEBUG_SECTIONS] = {0};
    for (struct ct_section section = {0}; ct_file_next_section(file, &section);)
        for (enum ct_dwarf_section which = 0; which < CT_DEBUG_SECTIONS; which++)
            if (section.header.sh_type != SHT_NOBITS && is_named(section.name, which, is_split) &&
                !(chosen[which].handle && (section.header.sh_flags & SHF_GROUP)))
                chosen[which] = section;
    bool is_relocatable = file->header.e_type == ET_REL && !is_split;
    for (enum ct_dwarf_section which = 0; which < CT_DEBUG_SECTIONS; which++) {
        if (!chosen[which].handle || (is_split && which == CT_DEBUG_LINE))
            continue;
        load(sections, which, file, &chosen[which], is_relocatable);
        for (struct ct_section section = {0}; is_relocatable && ct_file_next_section(file, &section);)
            if ((section.header.sh_type == SHT_RELA || section.header.sh_type == SHT_REL) &&
                section.header.sh_info == elf_ndxscn(chosen[which].handle) && which != CT_DEBUG_STR &&
                which != CT_DEBUG_LINE_STR)
                relocate(sections, which, file, &section);
    }
}

void ct_dwarf_sections_clear(struct ct_dwarf_sections *sections)
{
    for (size_t i = 0; i < CT_DEBUG_SECTIONS; i++)
        free(sections->copies[i]);
    *sections = (struct ct_dwarf_sections){0};
}
