#include "image/module_code.h"

#include "base/search.h"
#include "image/addresses.h"
#include "image/kallsyms.h"
#include "image/layout.h"
#include "image/module.h"

enum { INSTRUCTION_SIZE = 4 };

/* The run-time address of a symbol that STATE defines. */
static uint64_t defined_address(const struct ct_binary_state *state, const struct ct_elf_symbol *symbol)
{
    uint64_t base = 0;
    if (!symbol->section ||
        (state->module && !ct_module_section_address(state->module, symbol->section, &base)))
        return CT_UNPLACED;
    return state->bias + base + symbol->entry.st_value;
}

static bool add_exports_of(struct ct_table *exports, struct ct_binary *binary)
{
    const struct ct_binary_state *state = ct_binary_located(binary);
    struct ct_elf_symbol symbol;
    for (size_t i = 0; ct_elf_symbol_at(&state->symtab, i, &symbol); i++)
        if (symbol.section && GELF_ST_BIND(symbol.entry.st_info) != STB_LOCAL &&
            !ct_add_address(exports, symbol.name, defined_address(state, &symbol)))
            return false;
    return true;
}

/* kallsyms knows them all. Without it they come from the files of the kernel and of every module. */
static bool gather_exports(struct ct_binaries *binaries)
{
    size_t count;
    const struct ct_kallsym *listed = ct_kallsyms(binaries, &count);
    bool added = true, lists_modules = false;
    binaries->exports = ct_address_table();
    for (size_t i = 0; i < count && added; i++) {
        lists_modules |= listed[i].module != NULL;
        /* A module's exported functions may be listed as local. */
        if (strchr("TW", listed[i].type) ||
            (listed[i].module && listed[i].type == 't' &&
             ct_find_address(&binaries->exports, listed[i].name) == CT_UNPLACED))
            added = ct_add_address(&binaries->exports, listed[i].name, listed[i].address);
    }
    CT_EACH (other, binaries->all) {
        struct ct_binary *binary = &(*other)->binary;
        bool is_needed =
            binary->kind == CT_BINARY_KERNEL ? !count : binary->kind == CT_BINARY_MODULE && !lists_modules;
        if (added && is_needed && !binary->is_guest)
            added = add_exports_of(&binaries->exports, binary);
    }
    return added;
}

static uint64_t target_address(struct ct_binary_state *state, const GElf_Rela *relocation)
{
    struct ct_binaries *binaries = state->owner;
    struct ct_elf_symbol symbol;
    if (!ct_elf_symbol_at(&state->symtab, GELF_R_SYM(relocation->r_info), &symbol))
        return CT_UNPLACED;
    if (symbol.section || state->binary.is_guest)
        return defined_address(state, &symbol);
    if (ct_once_begin(&binaries->exports_gathered)) {
        if (!gather_exports(binaries))
            binaries->out_of_memory = true;
        ct_once_end(&binaries->exports_gathered);
    }
    return ct_find_address(&binaries->exports, symbol.name);
}

struct branch_field {
    int shift, bits; /* of the offset in instructions; no bits for a branch that is not linked here */
};

static bool is_branch(uint16_t machine, uint64_t type, struct branch_field *field)
{
    *field = (struct branch_field){0};
    if (machine == EM_ARM)
        return type == R_ARM_PC24 || type == R_ARM_CALL || type == R_ARM_JUMP24 || type == R_ARM_THM_PC22 ||
               type == R_ARM_THM_JUMP24 || type == R_ARM_THM_JUMP19;
    if (type == R_AARCH64_CALL26 || type == R_AARCH64_JUMP26)
        *field = (struct branch_field){0, 26};
    else if (type == R_AARCH64_CONDBR19)
        *field = (struct branch_field){5, 19};
    else if (type == R_AARCH64_TSTBR14)
        *field = (struct branch_field){5, 14};
    return machine == EM_AARCH64 && field->bits;
}

/* False if the target is unknown, or so far away that the kernel went through a veneer. */
static bool link_branch(struct ct_binary_state *state, const GElf_Rela *relocation, uint64_t address,
                        struct branch_field field)
{
    uint64_t target = field.bits ? target_address(state, relocation) : CT_UNPLACED;
    if (target == CT_UNPLACED)
        return false;
    int64_t distance =
        (int64_t)(target + (uint64_t)relocation->r_addend - state->bias - address) / INSTRUCTION_SIZE;
    int64_t reach = INT64_C(1) << (field.bits - 1);
    if (distance < -reach || distance >= reach)
        return false;
    uint32_t mask = ((1U << field.bits) - 1) << field.shift;
    uint32_t word = (uint32_t)ct_load(state->module->code + address, sizeof word);
    word = (word & ~mask) | ((uint32_t)distance << field.shift & mask);
    memcpy(state->module->code + address, &word, sizeof word);
    return true;
}

static bool link_section(struct ct_binary_state *state, const struct ct_section *relocations,
                         uint64_t code_size)
{
    uint64_t base;
    if ((relocations->header.sh_type != SHT_RELA && relocations->header.sh_type != SHT_REL) ||
        !ct_module_section_address(state->module, relocations->header.sh_info, &base))
        return true;
    GElf_Rela relocation;
    for (size_t i = 0; ct_section_relocation(relocations, i, &relocation); i++) {
        struct branch_field field;
        uint64_t address = base + relocation.r_offset;
        if (address < code_size &&
            is_branch(state->file.header.e_machine, GELF_R_TYPE(relocation.r_info), &field) &&
            !link_branch(state, &relocation, address, field) && !CT_PUSH(state->module->holes, address))
            return false;
    }
    return true;
}

static bool link_module(struct ct_binary_state *state)
{
    struct ct_module *module = state->module;
    uint64_t size = 0;
    CT_EACH (segment, state->segments)
        size = CT_MAX(size, segment->address + segment->file_size);
    module->code = calloc(size + INSTRUCTION_SIZE, 1);
    if (!module->code)
        return false;
    CT_EACH (segment, state->segments)
        memcpy(module->code + segment->address, state->file.bytes + segment->file_offset, segment->file_size);
    bool linked = true;
    for (struct ct_section section = {0}; linked && ct_file_next_section(&state->file, &section);)
        linked = link_section(state, &section, size);
    CT_SORT(module->holes, ct_compare_addresses);
    return linked;
}

const uint8_t *ct_module_code(struct ct_binary_state *state, uint64_t address, size_t *available)
{
    struct ct_module *module = state->module;
    if (ct_once_begin(&module->linked)) {
        if (!link_module(state)) {
            state->owner->out_of_memory = true;
            free(module->code);
            module->code = NULL;
        }
        ct_once_end(&module->linked);
    }
    *available = 0;
    if (!module->code || !ct_segment_bytes(&state->file, &state->segments, address, available))
        return NULL;
    size_t passed = ct_count_up_to(module->holes.items, module->holes.count, sizeof(uint64_t), address);
    if (passed && address - module->holes.items[passed - 1] < INSTRUCTION_SIZE)
        *available = 0;
    else if (passed < module->holes.count)
        *available = (size_t)CT_MIN(*available, module->holes.items[passed] - address);
    return *available ? module->code + address : NULL;
}
