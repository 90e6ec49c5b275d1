#include "analysis/source/functions.h"

#include "base/cursor.h"

#include <dwarf.h>
#include <gelf.h>

/* The search table of .eh_frame_hdr: for each function in order, the offsets from `base` of its first
 * instruction and of its FDE. libdw reads it too, but tells only of single rows of unwind rules. */
struct unwind_table {
    uint64_t base;
    const uint8_t *pairs;
    size_t count;
};

static uint64_t unwind_header_address(Elf *elf)
{
    GElf_Phdr header;
    for (int i = 0; elf && gelf_getphdr(elf, i, &header); i++)
        if (header.p_type == PT_GNU_EH_FRAME)
            return header.p_vaddr;
    return 0;
}

static struct ct_cursor cursor_at(struct ct_binary *binary, uint64_t address)
{
    size_t available = 0;
    const uint8_t *bytes = ct_binary_code(binary, address, &available);
    return ct_cursor_over(bytes, bytes ? available : 0);
}

static struct unwind_table find_unwind_table(struct ct_binary *binary)
{
    /* The version, then the encodings that every linker uses. */
    static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    struct unwind_table table = {.base = unwind_header_address(ct_binary_elf(binary))};
    if (!table.base)
        return table;
    struct ct_cursor cursor = cursor_at(binary, table.base);
    const uint8_t *start = ct_take(&cursor, 8);
    uint32_t count = ct_take_u32(&cursor);
    table.pairs = ct_take_array(&cursor, count, 8);
    if (!cursor.overrun && memcmp(start, usual, sizeof usual) == 0)
        table.count = count;
    return table;
}

static uint64_t relative(uint64_t base, uint64_t offset)
{
    return base + (uint64_t)(int32_t)offset;
}

static uint64_t table_entry(const struct unwind_table *table, size_t index)
{
    return relative(table->base, ct_load(table->pairs + 8 * index, 4));
}

/* Where the function ends, if its FDE has the usual encoding, which its start then confirms. */
static uint64_t table_end(struct ct_binary *binary, const struct unwind_table *table, size_t index)
{
    uint64_t start_field = relative(table->base, ct_load(table->pairs + 8 * index + 4, 4)) + 8;
    struct ct_cursor cursor = cursor_at(binary, start_field);
    uint64_t start = relative(start_field, ct_take_u32(&cursor));
    uint32_t size = ct_take_u32(&cursor);
    return !cursor.overrun && start == table_entry(table, index) ? start + size : UINT64_MAX;
}

static void narrow(struct ct_function *function, uint64_t address, uint64_t boundary)
{
    if (boundary <= address)
        function->start = CT_MAX(function->start, boundary);
    else
        function->end = CT_MIN(function->end, boundary);
}

static void narrow_by_unwind_table(struct ct_binary *binary, uint64_t address, struct ct_function *function)
{
    struct unwind_table table = find_unwind_table(binary);
    size_t low = 0, high = table.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (table_entry(&table, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < table.count)
        narrow(function, address, table_entry(&table, low));
    if (low == 0)
        return;
    uint64_t entry = table_entry(&table, low - 1), end = table_end(binary, &table, low - 1);
    narrow(function, address, entry);
    narrow(function, address, end);
    function->known = address < end;
    if (function->known)
        function->entry = entry;
}

static void narrow_by_symbols(struct ct_binary *binary, uint64_t address, struct ct_function *function)
{
    size_t count, low = ct_binary_symbols_up_to(binary, address);
    const struct ct_symbol *symbols = ct_binary_symbols(binary, &count);
    if (low < count)
        narrow(function, address, symbols[low].start);
    if (low > 0) {
        narrow(function, address, symbols[low - 1].start);
        narrow(function, address, symbols[low - 1].end);
    }
}

struct ct_function ct_function_at(struct ct_binary *binary, uint64_t address)
{
    const struct ct_symbol *symbol = ct_binary_symbol(binary, address);
    struct ct_function function = {
        .end = UINT64_MAX,
        .entry = symbol ? symbol->start : address,
        .symbol = symbol,
        .known = symbol != NULL,
    };
    narrow_by_symbols(binary, address, &function);
    if (symbol)
        narrow(&function, address, symbol->end);
    else
        narrow_by_unwind_table(binary, address, &function);
    return function;
}

bool ct_starts_function(const struct ct_space *space, uint64_t address)
{
    const struct ct_mapping *mapping = ct_space_find(space, address);
    if (!mapping)
        return false;
    uint64_t own = ct_mapping_address(mapping, address);
    struct ct_function function = ct_function_at(mapping->binary, own);
    return function.known && function.entry == own;
}

enum ct_isa ct_isa_at(struct ct_binary *binary, uint64_t address)
{
    switch (ct_binary_machine(binary)) {
    case EM_AARCH64:
        return CT_ISA_A64;
    case EM_RISCV:
        return ct_binary_riscv_isa(binary);
    case EM_ARM: {
        const struct ct_symbol *symbol = ct_binary_symbol(binary, address);
        return symbol && symbol->is_thumb ? CT_ISA_T32 : CT_ISA_A32;
    }
    default:
        return CT_ISA_OTHER;
    }
}
