#include "image/module.h"

#include "base/search.h"
#include "image/addresses.h"
#include "image/kallsyms.h"

enum { MAX_MODULE_SIZE = 1 << 28 };

bool ct_module_section_address(const struct ct_module *module, size_t index, uint64_t *address)
{
    *address = index < module->addresses.count ? module->addresses.items[index] : CT_UNPLACED;
    return *address != CT_UNPLACED;
}

static bool is_resident_code(const struct ct_section *section)
{
    return (section->header.sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == (SHF_ALLOC | SHF_EXECINSTR) &&
           strncmp(section->name, ".init", strlen(".init")) != 0;
}

/* The kernel puts the code first, in the file's order. It sizes the veneer sections while loading, by rules
 * that depend on the CPU, so nothing can be said of what follows them. */
static bool place_in_order(struct ct_binary_state *state)
{
    uint64_t next = 0;
    if (!CT_PUSH(state->module->addresses, CT_UNPLACED))
        return false;
    for (struct ct_section section = {0}; ct_file_next_section(&state->file, &section);) {
        uint64_t address = CT_UNPLACED, alignment = CT_MAX(section.header.sh_addralign, 1);
        if (state->text_offset && strcmp(section.name, ".text") == 0)
            next = state->text_offset;
        if (is_resident_code(&section) && next != CT_UNPLACED) {
            bool is_known = strcmp(section.name, ".plt") != 0 &&
                            strcmp(section.name, ".text.ftrace_trampoline") != 0 &&
                            (section.header.sh_size | alignment | next) < MAX_MODULE_SIZE;
            address = is_known ? (next + alignment - 1) / alignment * alignment : CT_UNPLACED;
            next = is_known ? address + section.header.sh_size : CT_UNPLACED;
        }
        if (!CT_PUSH(state->module->addresses, address))
            return false;
    }
    return true;
}

/* Where kallsyms lists a function, that fixes its section's place. */
static bool place_by_kallsyms(struct ct_binary_state *state)
{
    size_t count = 0;
    const struct ct_kallsym *listed = state->binary.is_guest ? NULL : ct_kallsyms(state->owner, &count);
    struct ct_table names = ct_address_table();
    bool added = true;
    for (size_t i = 0; i < count && added; i++)
        if (listed[i].module && strcmp(listed[i].module, state->binary.name) == 0)
            added = ct_add_address(&names, listed[i].name, listed[i].address);
    struct ct_elf_symbol symbol;
    struct ct_section section;
    for (size_t i = 0; names.count && ct_elf_symbol_at(&state->symtab, i, &symbol); i++) {
        uint64_t address = GELF_ST_TYPE(symbol.entry.st_info) == STT_FUNC
                               ? ct_find_address(&names, symbol.name)
                               : CT_UNPLACED;
        if (address == CT_UNPLACED || symbol.section >= state->module->addresses.count ||
            !ct_file_section_at(&state->file, symbol.section, &section) || !is_resident_code(&section))
            continue;
        uint64_t start = address - symbol.entry.st_value - state->anchor;
        if (start < MAX_MODULE_SIZE)
            state->module->addresses.items[symbol.section] = start;
    }
    ct_table_clear(&names);
    return added;
}

bool ct_module_lay_out(struct ct_binary_state *state)
{
    state->module = calloc(1, sizeof *state->module);
    if (!state->module || !place_in_order(state) || !place_by_kallsyms(state))
        return false;
    for (struct ct_section section = {0}; ct_file_next_section(&state->file, &section);) {
        uint64_t address;
        if (ct_module_section_address(state->module, elf_ndxscn(section.handle), &address) &&
            !ct_add_section_segment(&state->file, &section, address, &state->segments))
            return false;
    }
    CT_SORT(state->segments, ct_compare_addresses);
    return true;
}

void ct_module_destroy(struct ct_module *module)
{
    if (!module)
        return;
    free(module->addresses.items);
    free(module->code);
    free(module->holes.items);
    free(module);
}
