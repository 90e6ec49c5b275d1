#include "image/patch_sites.h"

#include "base/search.h"
#include "image/addresses.h"
#include "image/kallsyms.h"
#include "image/layout.h"
#include "image/module.h"
#include "isa/instruction.h"

#define NOP 0xd503201fU
#define BRANCH 0x14000000U
#define CALL 0x94000000U

enum { WORD = 4, JUMP_ENTRY = 16, ALTERNATIVE_ENTRY = 12, IS_CALLBACK = 0x8000 };

/* Entries that refer to things by their distance. In a module, relocations hold those. */
struct table {
    struct ct_binary_state *state;
    const uint8_t *bytes;
    size_t size;
    uint64_t address;
    GElf_Rela *relocations; /* of a module: one for each word, zeroed if it has none */
};

static bool open_module_table(struct table *table, const char *name)
{
    const struct ct_file *file = &table->state->file;
    struct ct_cursor bytes = ct_file_section_bytes(file, name);
    char relocations_name[64];
    struct ct_section section;
    stpcpy(stpcpy(relocations_name, ".rela"), name);
    if (!ct_file_section(file, relocations_name, &section) || section.header.sh_type != SHT_RELA)
        return true;
    if (!(table->relocations = calloc(ct_cursor_left(&bytes) / WORD + 1, sizeof *table->relocations)))
        return false;
    table->bytes = bytes.at;
    table->size = ct_cursor_left(&bytes);
    GElf_Rela relocation;
    for (size_t i = 0; ct_section_relocation(&section, i, &relocation); i++)
        if (relocation.r_offset < table->size)
            table->relocations[relocation.r_offset / WORD] = relocation;
    return true;
}

static void open_kernel_table(struct table *table, const char *first, const char *end)
{
    const struct ct_binary_state *state = table->state;
    uint64_t end_address;
    if (!ct_find_elf_symbol(&state->symtab, first, &table->address) ||
        !ct_find_elf_symbol(&state->symtab, end, &end_address))
        return;
    table->bytes = ct_segment_bytes(&state->file, &state->segments, table->address, &table->size);
    table->size = (size_t)CT_MIN(table->size, end_address - table->address);
}

static bool symbol_at(const struct table *table, size_t offset, struct ct_elf_symbol *symbol)
{
    return ct_elf_symbol_at(&table->state->symtab, GELF_R_SYM(table->relocations[offset / WORD].r_info),
                            symbol);
}

/* The binary's own address of the code that the field at OFFSET refers to, or CT_UNPLACED. */
static uint64_t code_address(const struct table *table, size_t offset)
{
    if (!table->relocations)
        return table->address + offset + (uint64_t)(int32_t)ct_load(table->bytes + offset, WORD);
    struct ct_elf_symbol symbol;
    uint64_t base;
    if (!symbol_at(table, offset, &symbol) ||
        !ct_module_section_address(table->state->module, symbol.section, &base))
        return CT_UNPLACED;
    return base + symbol.entry.st_value + (uint64_t)table->relocations[offset / WORD].r_addend;
}

/* For what a module's field refers to, which may be elsewhere: a number that has its address's low bits. */
static uint64_t number_for(const struct table *table, size_t offset)
{
    const GElf_Rela *relocation = &table->relocations[offset / WORD];
    return (ct_hash_mix(table->state->binary.number + 1ULL, relocation->r_info) << 8) +
           (uint64_t)relocation->r_addend;
}

static bool read_word(struct ct_binary_state *state, uint64_t address, uint32_t *word)
{
    size_t available;
    const uint8_t *code = ct_binary_code(&state->binary, address, &available);
    *word = code && available >= WORD ? (uint32_t)ct_load(code, WORD) : 0;
    return code && available >= WORD;
}

static bool flows_alike(uint32_t first, uint32_t second)
{
    if (first == second || (ct_a64_is_plain(first) && ct_a64_is_plain(second)))
        return true;
    struct ct_instruction forms[2];
    ct_instruction_decode(CT_ISA_A64, (const uint8_t *)&first, WORD, 0, &forms[0]);
    ct_instruction_decode(CT_ISA_A64, (const uint8_t *)&second, WORD, 0, &forms[1]);
    return forms[0].flags == forms[1].flags &&
           (!(forms[0].flags & CT_IS_BRANCH) || forms[0].target == forms[1].target) &&
           (forms[0].class == CT_BARRIER) == (forms[1].class == CT_BARRIER) &&
           (forms[0].class == CT_WAIT) == (forms[1].class == CT_WAIT);
}

static bool add_site(struct ct_binary_state *state, uint64_t address, enum ct_switch_kind kind,
                     uint64_t number, uint32_t off, uint32_t on)
{
    return (kind != CT_SWITCH_UNKNOWN && flows_alike(off, on)) ||
           CT_PUSH(state->patch_sites,
                   (struct ct_patch_site){address, number, {off, on}, (uint8_t)kind, CT_FORM_UNKNOWN});
}

static uint32_t branch_to(uint32_t opcode, uint64_t distance)
{
    return opcode | (uint32_t)(distance / WORD & 0x3ffffff);
}

/* A site, its target and its key. The key's lowest bit says that it branches while the key is off. */
static bool add_static_keys(const struct table *table)
{
    for (size_t at = 0; at + JUMP_ENTRY <= table->size; at += JUMP_ENTRY) {
        uint64_t site = code_address(table, at), target = code_address(table, at + WORD);
        uint64_t key = table->relocations ? number_for(table, at + 8)
                                          : table->address + at + 8 + ct_load(table->bytes + at + 8, 8);
        uint32_t forms[2] = {NOP, branch_to(BRANCH, target - site)};
        if (site != CT_UNPLACED &&
            !add_site(table->state, site, target == CT_UNPLACED ? CT_SWITCH_UNKNOWN : CT_SWITCH_KEY, key / 4,
                      forms[key & 1], forms[~key & 1]))
            return false;
    }
    return true;
}

/* WORD as it is copied DISTANCE bytes on. A branch out of the SIZE bytes of which it is AT keeps its target.
 */
static uint32_t moved(uint32_t word, uint64_t at, uint64_t size, uint64_t distance)
{
    struct ct_instruction instruction;
    ct_instruction_decode(CT_ISA_A64, (const uint8_t *)&word, WORD, at, &instruction);
    if ((instruction.flags & (CT_IS_BRANCH | CT_IS_INDIRECT)) != CT_IS_BRANCH || instruction.target <= size)
        return word;
    bool is_long = (word & 0x7c000000) == BRANCH, tests_bit = (word & 0x7e000000) == 0x36000000;
    uint32_t mask = is_long ? 0x3ffffff : tests_bit ? 0x7ffe0 : 0xffffe0;
    return (word & ~mask) |
           ((uint32_t)((instruction.target - at - distance) / WORD) << (is_long ? 0 : 5) & mask);
}

/* The number that a callback's sites share. All but one callback decide for themselves. */
static uint64_t callback_number(const struct table *table, size_t offset, uint64_t patch_nops)
{
    struct ct_elf_symbol symbol;
    if (!table->relocations)
        return code_address(table, offset) == patch_nops ? 0 : code_address(table, offset) << 16;
    return symbol_at(table, offset, &symbol) && strcmp(symbol.name, "alt_cb_patch_nops") == 0
               ? 0
               : number_for(table, offset) << 16;
}

/* A site, its replacement, a feature, and the two sizes. Where a callback stands for the replacement, those
 * that change the flow do so by writing NOPs. */
static bool add_alternatives(const struct table *table)
{
    struct ct_binary_state *state = table->state;
    uint64_t patch_nops = 0;
    if (table->size && !table->relocations)
        ct_find_elf_symbol(&state->symtab, "alt_cb_patch_nops", &patch_nops);
    for (size_t at = 0; at + ALTERNATIVE_ENTRY <= table->size; at += ALTERNATIVE_ENTRY) {
        uint64_t site = code_address(table, at), size = table->bytes[at + 10];
        bool is_callback = !table->bytes[at + 11];
        uint64_t feature = (ct_load(table->bytes + at + 8, 2) & (IS_CALLBACK - 1)) |
                           (is_callback ? callback_number(table, at + WORD, patch_nops) : 0);
        uint64_t source = code_address(table, at + WORD);
        uint32_t off, on = NOP;
        for (uint64_t i = 0; site != CT_UNPLACED && i < size && read_word(state, site + i, &off); i += WORD) {
            bool is_known = is_callback || (source != CT_UNPLACED && read_word(state, source + i, &on));
            if (!add_site(state, site + i, is_known ? CT_SWITCH_FEATURE : CT_SWITCH_UNKNOWN, feature, off,
                          is_callback ? NOP : moved(on, i, size, site - source)))
                return false;
        }
    }
    return true;
}

/* Where two switches meet, which wrote last is not known. */
static void order_sites(ct_patch_sites *sites)
{
    CT_SORT(*sites, ct_compare_addresses);
    size_t kept = 0;
    CT_EACH (site, *sites) {
        struct ct_patch_site *last = kept ? &sites->items[kept - 1] : NULL;
        if (!last || last->address != site->address)
            sites->items[kept++] = *site;
        else if (last->kind != site->kind || last->number != site->number)
            last->kind = CT_SWITCH_UNKNOWN;
    }
    sites->count = kept;
}

static bool patches_itself(struct ct_binary_state *state)
{
    size_t available;
    return ct_is_kernel_code(&state->binary) && state->file.header.e_machine == EM_AARCH64 &&
           (state->binary.is_guest ||
            !(state->module ? ct_kcore_bytes(state->owner, state->anchor, &available) != NULL
                            : ct_has_kcore(state->owner)));
}

static bool list_sites(struct ct_binary_state *state)
{
    struct table jumps = {.state = state}, alternatives = {.state = state};
    if (!state->module) {
        open_kernel_table(&jumps, "__start___jump_table", "__stop___jump_table");
        open_kernel_table(&alternatives, "__alt_instructions", "__alt_instructions_end");
    }
    bool listed = (!state->module || (open_module_table(&jumps, "__jump_table") &&
                                      open_module_table(&alternatives, ".altinstructions"))) &&
                  add_static_keys(&jumps) && add_alternatives(&alternatives);
    free(jumps.relocations);
    free(alternatives.relocations);
    order_sites(&state->patch_sites);
    return listed;
}

const ct_patch_sites *ct_binary_patch_sites(struct ct_binary *binary)
{
    struct ct_binary_state *state = ct_binary_located(binary);
    if (ct_once_begin(&state->patch_sites_listed)) {
        if (patches_itself(state) && !list_sites(state))
            state->owner->out_of_memory = true;
        ct_once_end(&state->patch_sites_listed);
    }
    return &state->patch_sites;
}

struct ftrace {
    struct ct_binary_state *state;
    const uint64_t *returns;
    size_t return_count;
    uint64_t caller; /* the run-time address of what the sites call, or 0 */
};

/* ENTRY starts a function's NOPs, of which the last is the call. There are two, or four of which two are
 * before the function and any BTI. */
static bool add_ftrace_site(const struct ftrace *ftrace, uint64_t entry)
{
    enum { LONGEST = 5 * WORD };
    struct ct_binary_state *state = ftrace->state;
    size_t reached = ct_count_up_to(ftrace->returns, ftrace->return_count, sizeof(uint64_t),
                                    entry + state->bias + LONGEST);
    if (!reached || ftrace->returns[reached - 1] <= entry + state->bias)
        return true;
    uint32_t words[5];
    for (size_t i = 0; i < CT_LENGTH(words); i++)
        read_word(state, entry + i * WORD, &words[i]);
    bool has_bti = (words[2] & ~0xc0U) == 0xd503241f && words[4] == NOP;
    uint64_t before = has_bti && words[3] == NOP ? 4 : words[2] == NOP && words[3] == NOP ? 3 : 1;
    uint64_t site = entry + before * WORD, back = site + state->bias + WORD;
    uint64_t distance = ftrace->caller - (site + state->bias);
    bool is_near = ftrace->caller && distance + (1 << 27) < 1 << 28;
    return words[1] != NOP ||
           !bsearch(&back, ftrace->returns, ftrace->return_count, sizeof back, ct_compare_addresses) ||
           add_site(state, site, CT_SWITCH_FTRACE, site + state->bias, NOP,
                    is_near ? branch_to(CALL, distance) : 0xd63f0120 /* blr x9 */);
}

/* In a relocatable kernel the table may be zeros, with the addresses in relocations. */
static bool add_kernel_ftrace_sites(const struct ftrace *ftrace)
{
    struct table table = {.state = ftrace->state};
    open_kernel_table(&table, "__start_mcount_loc", "__stop_mcount_loc");
    bool added = true;
    for (size_t at = 0; added && at + 8 <= table.size; at += 8)
        added = !ct_load(table.bytes + at, 8) || add_ftrace_site(ftrace, ct_load(table.bytes + at, 8));
    struct ct_cursor relocations = ct_file_section_bytes(&ftrace->state->file, ".rela.dyn");
    for (const uint8_t *entry; added && table.size && (entry = ct_take(&relocations, sizeof(Elf64_Rela)));)
        added = ct_load(entry, 8) - table.address >= table.size ||
                add_ftrace_site(ftrace, ct_load(entry + offsetof(Elf64_Rela, r_addend), 8));
    return added;
}

static bool add_module_ftrace_sites(const struct ftrace *ftrace)
{
    struct table table = {.state = ftrace->state};
    bool added = open_module_table(&table, "__patchable_function_entries");
    for (size_t at = 0; added && at + 8 <= table.size; at += 8)
        added = code_address(&table, at) == CT_UNPLACED || add_ftrace_site(ftrace, code_address(&table, at));
    free(table.relocations);
    return added;
}

void ct_add_ftrace_sites(struct ct_binary *binary, const uint64_t *addresses, size_t count)
{
    struct ct_binary_state *state = ct_binary_located(binary);
    ct_binary_patch_sites(binary);
    if (!patches_itself(state))
        return;
    struct ftrace ftrace = {state, addresses, count, 0};
    uint64_t address;
    if (!state->module && ct_find_elf_symbol(&state->symtab, "ftrace_caller", &address))
        ftrace.caller = address + state->bias;
    /* Older kernels call the tracer of the moment directly from there. */
    bool added = !ftrace.caller || !ct_find_elf_symbol(&state->symtab, "ftrace_call", &address) ||
                 add_site(state, address, CT_SWITCH_UNKNOWN, 0, 0, 0);
    if (!added || !(state->module ? add_module_ftrace_sites : add_kernel_ftrace_sites)(&ftrace))
        state->owner->out_of_memory = true;
    order_sites(&state->patch_sites);
}

/* A module's code is a copy already. The kernel's file is mapped again, so that its own bytes stay true. */
static bool make_writable(struct ct_binary_state *state)
{
    if (state->module || state->patched_file)
        return true;
    struct ct_file *copy = malloc(sizeof *copy);
    if (!copy || !ct_file_open(copy, state->file.path, true))
        ct_binaries_note_failure(state->owner, state->file.path);
    else if (copy->size == state->file.size && ct_build_ids_match(&copy->build_id, &state->file.build_id))
        return (state->patched_file = copy);
    else
        ct_file_close(copy);
    free(copy);
    return false;
}

void ct_apply_patches(struct ct_binary *binary)
{
    struct ct_binary_state *state = ct_binary_located(binary);
    bool is_writable = state->patch_sites.count && make_writable(state);
    CT_EACH (site, state->patch_sites) {
        uint32_t word;
        size_t available;
        if (!is_writable)
            site->form = CT_FORM_UNKNOWN;
        if (site->form != CT_FORM_UNKNOWN && read_word(state, site->address, &word) &&
            word != site->words[site->form])
            memcpy((uint8_t *)ct_binary_code(binary, site->address, &available), &site->words[site->form],
                   WORD);
    }
}

const struct ct_patch_site *ct_next_patch_site(const struct ct_mapping *mapping, uint64_t address,
                                               uint64_t *distance)
{
    *distance = UINT64_MAX;
    const ct_patch_sites *sites = ct_binary_patch_sites(mapping->binary);
    uint64_t own = ct_mapping_address(mapping, address);
    size_t next = own ? ct_count_up_to(sites->items, sites->count, sizeof *sites->items, own - 1) : 0;
    if (next == sites->count)
        return NULL;
    *distance = sites->items[next].address - own;
    return &sites->items[next];
}
