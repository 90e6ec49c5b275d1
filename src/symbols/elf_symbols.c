/* Which entries of an ELF file's symbol tables name code or data. */
#include "symbols/candidates.h"

#include "image/module.h"

#include <string.h>

struct section_use {
    bool holds_symbols, holds_labels;
    uint64_t base; /* what the values of its symbols count from */
};

typedef CT_VEC(struct section_use) section_uses;

static bool survey_sections(const struct ct_binary_state *state, const struct ct_file *file,
                            section_uses *uses)
{
    if (!CT_PUSH(*uses, (struct section_use){0}))
        return false;
    for (struct ct_section section = {0}; ct_file_next_section(file, &section);) {
        struct section_use use = {.holds_symbols = section.header.sh_flags & SHF_ALLOC};
        if (state->module)
            use.holds_symbols = ct_module_section_address(state->module, uses->count, &use.base);
        use.holds_labels =
            use.holds_symbols && (strstr(section.name, "text") || strstr(section.name, "data"));
        if (!CT_PUSH(*uses, use))
            return false;
    }
    return true;
}

/* Assemblers mark changes between code and data with symbols, and for RISC-V keep their local labels. */
static bool is_assembler_mark(const char *name, uint16_t machine)
{
    if (machine == EM_RISCV)
        return (name[0] == '$' && (name[1] == 'x' || name[1] == 'd')) || (name[0] == '.' && name[1] == 'L');
    return (machine == EM_AARCH64 || machine == EM_ARM) && name[0] == '$' && name[1] &&
           strchr("adtx", name[1]) && (!name[2] || name[2] == '.');
}

static bool is_wanted(const struct ct_elf_symbol *symbol, const struct section_use *use, uint16_t machine)
{
    unsigned visibility = GELF_ST_VISIBILITY(symbol->entry.st_other);
    switch (symbol->entry.st_name ? GELF_ST_TYPE(symbol->entry.st_info) : STT_FILE) {
    case STT_FUNC:
    case STT_GNU_IFUNC:
    case STT_OBJECT:
        return use->holds_symbols;
    case STT_NOTYPE:
        return use->holds_labels && visibility != STV_HIDDEN && visibility != STV_INTERNAL &&
               !is_assembler_mark(symbol->name, machine);
    default:
        return false;
    }
}

static bool add_table(struct ct_candidates *candidates, const struct ct_binary_state *state,
                      const struct ct_file *file, uint32_t type)
{
    struct ct_elf_symbols table = ct_file_symbols(file, type);
    if (!table.count)
        return true;
    section_uses uses = {0};
    bool enough_memory = survey_sections(state, file, &uses) && CT_RESERVE(candidates->symbols, table.count);
    uint16_t machine = file->header.e_machine;
    struct ct_elf_symbol symbol;
    for (size_t i = 0; enough_memory && ct_elf_symbol_at(&table, i, &symbol); i++) {
        if (symbol.section >= uses.count || !is_wanted(&symbol, &uses.items[symbol.section], machine))
            continue;
        unsigned kind = GELF_ST_TYPE(symbol.entry.st_info);
        bool is_function = kind == STT_FUNC || kind == STT_GNU_IFUNC;
        bool is_thumb = machine == EM_ARM && is_function && symbol.entry.st_value & 1;
        uint64_t start = uses.items[symbol.section].base + symbol.entry.st_value - is_thumb;
        candidates->symbols.items[candidates->symbols.count++] = (struct ct_symbol){
            .start = start,
            .end = start + CT_MIN(symbol.entry.st_size, ~start),
            .raw_name = symbol.name,
            .is_function = is_function,
            .is_thumb = is_thumb,
            .info = symbol.entry.st_info,
        };
    }
    free(uses.items);
    return enough_memory && ct_candidates_settle(candidates);
}

bool ct_add_elf_symbols(struct ct_candidates *candidates, struct ct_binary_state *state)
{
    const struct ct_file *file = &state->file;
    if (ct_file_has_symbols(file))
        return add_table(candidates, state, file, SHT_SYMTAB) &&
               add_table(candidates, state, file, SHT_DYNSYM);
    ct_binary_debug_path(&state->binary);
    if (ct_file_has_symbols(&state->debug_file))
        return add_table(candidates, state, &state->debug_file, SHT_SYMTAB);
    if (ct_is_kernel_code(&state->binary))
        return true;
    /* Fedora and Android keep the functions that are not exported in a compressed ELF file inside. */
    struct ct_section packed;
    Elf_Data *data =
        ct_file_section(file, ".gnu_debugdata", &packed) ? elf_rawdata(packed.handle, NULL) : NULL;
    if (data && !ct_file_unpack(&candidates->mini_debug, data->d_buf, data->d_size, file->path))
        ct_binaries_note_failure(state->owner, file->path);
    if (!add_table(candidates, state, &candidates->mini_debug, SHT_SYMTAB))
        return false;
    return add_table(candidates, state, file, SHT_DYNSYM);
}
