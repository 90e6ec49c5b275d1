#include "image/trampoline.h"

#include "base/cursor.h"
#include "image/kallsyms.h"
#include "image/layout.h"

enum { PAGE = 4096, LARGEST = 1 << 18, EXIT_CODE_SIZE = 1024, SLOTS = 16 };

/* As the kernel's own address, or 0. */
static uint64_t address_of(struct ct_binary_state *kernel, const char *name)
{
    uint64_t address;
    if (ct_find_elf_symbol(&kernel->symtab, name, &address))
        return address;
    size_t count = 0;
    const struct ct_kallsym *listed = kernel->symtab.count ? NULL : ct_kallsyms(kernel->owner, &count);
    for (size_t i = 0; i < count; i++)
        if (!listed[i].module && strcmp(listed[i].name, name) == 0)
            return listed[i].address - kernel->bias;
    return 0;
}

/* The value that a MOVN and the MOVKs after it build, or 0. */
static uint64_t constant_at(const uint8_t *code, size_t size)
{
    const uint32_t opcode = 0xff800000, target = 31, movn = 0x92800000, movk = 0xf2800000;
    uint32_t first = (uint32_t)ct_load(code, 4);
    uint64_t value = ~((uint64_t)(first >> 5 & 0xffff) << (first >> 21 & 3) * 16);
    size_t at = 4;
    for (uint32_t word; at + 4 <= size && ((word = (uint32_t)ct_load(code + at, 4)) & (opcode | target)) ==
                                              (movk | (first & target));
         at += 4) {
        unsigned shift = (word >> 21 & 3) * 16;
        value = (value & ~(UINT64_C(0xffff) << shift)) | (uint64_t)(word >> 5 & 0xffff) << shift;
    }
    return (first & opcode) == movn && at > 4 ? value : 0;
}

/* The way back to user space builds the alias: of the trampoline's start, or since Linux 6.4 of tramp_exit.
 */
static uint64_t alias_in_exit_code(struct ct_binary_state *kernel, uint64_t start)
{
    size_t size = 0;
    uint64_t way_out = address_of(kernel, "ret_to_user");
    const uint8_t *code = way_out ? ct_binary_code(&kernel->binary, way_out, &size) : NULL;
    size = CT_MIN(size, EXIT_CODE_SIZE);
    for (size_t at = 0; code && at + 4 <= size; at += 4) {
        uint64_t value = constant_at(code + at, size - at), exit;
        /* Masks are built in the same way, but have few zeros. */
        if (value >> 48 != 0xffff || value > -(UINT64_C(1) << 22))
            continue;
        value -= (exit = address_of(kernel, "tramp_exit")) ? exit - start : 0;
        if (value % PAGE == 0)
            return value;
    }
    return 0;
}

size_t ct_trampoline_mappings(struct ct_binary *binary, struct ct_mapping mappings[CT_MOST_TRAMPOLINES])
{
    /* The fixmap's first slot below the device tree, with 4 KB pages: since Linux 6.9, 6.4, 5.11 and 5.4, and
     * before. The next few depend on the configuration, and none but the trampoline's holds code. */
    static const uint64_t fixmaps[CT_MOST_TRAMPOLINES / SLOTS] = {
        0xffffffffff5fe000, 0xfffffbfffddfe000, 0xfffffbfffdbff000, 0xfffffdfffe5ff000, 0xffff7dfffe7ff000};
    struct ct_binary_state *kernel = ct_binary_located(binary);
    uint64_t start = address_of(kernel, "__entry_tramp_text_start");
    uint64_t size = start ? address_of(kernel, "__entry_tramp_text_end") - start : 0;
    if (!size || size > LARGEST)
        return 0;
    uint64_t stated = alias_in_exit_code(kernel, start);
    /* Of several pages, the address alone does not say which ran. */
    size_t count = stated ? 1 : size <= PAGE ? CT_MOST_TRAMPOLINES : 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t alias = stated ? stated : fixmaps[i / SLOTS] - i % SLOTS * PAGE;
        mappings[i] = (struct ct_mapping){alias, alias + size, start + kernel->bias, binary, true};
    }
    return count;
}
