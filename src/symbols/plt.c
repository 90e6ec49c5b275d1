/* Names for the entries of a procedure linkage table, which has no symbols of its own. */
#include "symbols/candidates.h"

#include "base/search.h"

#include <inttypes.h>
#include <stdio.h>

struct slot {
    uint64_t address;  /* in the global offset table */
    const char *name;  /* or NULL */
    uint64_t resolver; /* of an indirect function that has no name here */
};

typedef CT_VEC(struct slot) slots;

struct layout {
    uint64_t header, entry;
};

struct plt {
    struct ct_candidates *candidates;
    ct_symbols entries;
    const struct ct_file *file;
    bool is_x86;
};

static bool is_tls_descriptor(uint16_t machine, uint64_t type)
{
    return (machine == EM_AARCH64 && type == R_AARCH64_TLSDESC) ||
           (machine == EM_ARM && type == R_ARM_TLS_DESC) ||
           (machine == EM_X86_64 && type == R_X86_64_TLSDESC);
}

/* Entries are in the order of their slots. TLS descriptors are listed among them, but share one trampoline at
 * the end. */
static bool read_slots(const struct ct_file *file, const struct ct_section *relocations, slots *result,
                       bool *has_trampoline)
{
    struct ct_section table;
    if (!relocations->header.sh_link || !ct_file_section_at(file, relocations->header.sh_link, &table))
        return true;
    struct ct_elf_symbols symbols =
        ct_file_symbols(file, table.header.sh_type == SHT_SYMTAB ? SHT_SYMTAB : SHT_DYNSYM);
    GElf_Rela relocation;
    bool is_ordered = true;
    for (size_t i = 0; ct_section_relocation(relocations, i, &relocation); i++) {
        struct ct_elf_symbol symbol;
        bool named = ct_elf_symbol_at(&symbols, GELF_R_SYM(relocation.r_info), &symbol);
        struct slot slot = {relocation.r_offset, named && symbol.entry.st_name ? symbol.name : NULL,
                            (uint64_t)relocation.r_addend};
        is_ordered &= !result->count || result->items[result->count - 1].address <= slot.address;
        if (is_tls_descriptor(file->header.e_machine, GELF_R_TYPE(relocation.r_info)))
            *has_trampoline = true;
        else if (!CT_PUSH(*result, slot))
            return false;
    }
    if (!is_ordered)
        CT_SORT(*result, ct_compare_addresses);
    return true;
}

/* Sizes depend on the linker and on branch protection. The one that fills the section is right. */
static struct layout choose_layout(const struct plt *plt, const GElf_Shdr *section, size_t count,
                                   bool has_trampoline)
{
    uint64_t x86_entry =
        section->sh_entsize == 8 || (section->sh_entsize != 16 && section->sh_addralign == 8) ? 8 : 16;
    struct layout usual = plt->is_x86                             ? (struct layout){x86_entry, x86_entry}
                          : plt->file->header.e_machine == EM_ARM ? (struct layout){20, 12}
                                                                  : (struct layout){32, 16};
    const struct layout layouts[] = {usual, {0, usual.entry}, {32, 16}, {32, 24}, {0, 24}};
    for (size_t i = 0; i < CT_LENGTH(layouts) && count; i++) {
        uint64_t size = layouts[i].header + count * layouts[i].entry;
        if (size == section->sh_size || (has_trampoline && size + usual.header == section->sh_size))
            return layouts[i];
    }
    return usual;
}

static bool add_symbol(struct plt *plt, uint64_t start, uint64_t size, const char *name, bool is_entry)
{
    return CT_PUSH(plt->entries,
                   (struct ct_symbol){start, start + size, name, .is_function = true, .is_plt = is_entry});
}

static bool add_entry(struct plt *plt, const GElf_Shdr *section, uint64_t offset, uint64_t size,
                      const struct slot *slot)
{
    const ct_symbols *others = &plt->candidates->symbols;
    const char *target = slot ? slot->name : NULL;
    const struct ct_symbol *resolver =
        slot && !target && plt->is_x86
            ? bsearch(&slot->resolver, others->items, others->count, sizeof *resolver, ct_compare_addresses)
            : NULL;
    if (resolver)
        target = resolver->raw_name;
    if (!target) {
        char text[32];
        int length = snprintf(text, sizeof text, "offset_%#" PRIx64, section->sh_offset + offset);
        target = ct_names_add(&plt->candidates->names, text, (size_t)length);
    }
    return target && add_symbol(plt, section->sh_addr + offset, size, target, true);
}

/* From the back, in place. An entry takes the place of a symbol at its address, and ends one that has been
 * extended over the table for want of a size, such as _init. */
static bool merge_entries(struct plt *plt)
{
    ct_symbols *symbols = &plt->candidates->symbols;
    if (!ct_symbols_sort(&plt->entries) || !CT_RESERVE(*symbols, plt->entries.count))
        return false;
    struct ct_symbol *first = symbols->items, *other = first + symbols->count,
                     *end = other + plt->entries.count, *out = end;
    for (size_t i = plt->entries.count; i--;) {
        const struct ct_symbol *entry = &plt->entries.items[i];
        while (other > first && other[-1].start > entry->start)
            *--out = *--other;
        if (other > first && other[-1].start == entry->start)
            other--;
        else if (other > first)
            other[-1].end = CT_MIN(other[-1].end, entry->start);
        *--out = *entry;
    }
    if (out != other)
        memmove(other, out, (size_t)(end - out) * sizeof *out);
    symbols->count = (size_t)(other - first) + (size_t)(end - out);
    return true;
}

/* The slot that an x86-64 entry jumps through, after any endbr64 and bnd prefix. */
static uint64_t jump_slot(const uint8_t *code, uint64_t size, uint64_t address)
{
    const uint8_t *jump = memmem(code, size - 4, "\xff\x25", 2);
    return jump ? address + (uint64_t)(jump - code) + 6 + (uint64_t)(int32_t)ct_load(jump + 2, 4) : 0;
}

/* x86 calls a function whose address is also taken through a second table. */
static bool add_got_entries(struct plt *plt)
{
    struct ct_section section, relocations;
    Elf_Data *code =
        ct_file_section(plt->file, ".plt.got", &section) ? elf_rawdata(section.handle, NULL) : NULL;
    if (!code || (section.header.sh_entsize != 8 && section.header.sh_entsize != 16))
        return true;
    slots all = {0};
    bool unused, added = !ct_file_section(plt->file, ".rela.dyn", &relocations) ||
                         read_slots(plt->file, &relocations, &all, &unused);
    for (uint64_t at = 0, size = section.header.sh_entsize; added && at + size <= code->d_size; at += size) {
        struct slot key = {.address =
                               jump_slot((uint8_t *)code->d_buf + at, size, section.header.sh_addr + at)};
        added = add_entry(plt, &section.header, at, size,
                          all.count ? bsearch(&key, all.items, all.count, sizeof key, ct_compare_addresses)
                                    : NULL);
    }
    free(all.items);
    return added;
}

bool ct_add_plt_symbols(struct ct_candidates *candidates, const struct ct_file *file)
{
    uint16_t machine = file->header.e_machine;
    struct plt plt = {candidates, {0}, file, machine == EM_X86_64 || machine == EM_386};
    struct ct_section section, relocations, second;
    if (!candidates->symbols.count || !ct_file_section(file, ".plt", &section))
        return true;
    slots entries = {0};
    bool has_trampoline = false, added = true;
    if (ct_file_section(file, ".rela.plt", &relocations) || ct_file_section(file, ".rel.plt", &relocations))
        added = read_slots(file, &relocations, &entries, &has_trampoline);
    struct layout layout = choose_layout(&plt, &section.header, entries.count, has_trampoline);
    if (ct_file_section(file, ".plt.sec", &second)) {
        added = added && add_symbol(&plt, section.header.sh_addr, section.header.sh_size, ".plt", false);
        section = second;
        layout.header = 0;
    } else if (layout.header) {
        added = added && add_symbol(&plt, section.header.sh_addr, layout.header, ".plt", false);
    }
    uint64_t offset = layout.header;
    for (size_t i = 0; added && i < entries.count && offset < section.header.sh_size;
         i++, offset += layout.entry)
        added = add_entry(&plt, &section.header, offset, layout.entry, &entries.items[i]);
    free(entries.items);
    added = added && (!plt.is_x86 || add_got_entries(&plt)) && merge_entries(&plt);
    free(plt.entries.items);
    return added;
}
