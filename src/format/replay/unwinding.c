#include "format/replay/unwinding.h"

#include <dwarf.h>

enum { FRAME_POINTER = 29, LINK = 30, STACK_POINTER = 31, ROOM_FOR_LOCALS = 1 << 20 };
static const uint64_t stack_top = 0xdead000000000;

struct unwind_table {
    const struct ct_binary *binary;
    Dwarf_CFI *cfi; /* or NULL */
};

/* The frame's address is a register plus `size`. The others are from there, and 0 for what is not saved. */
struct frame_layout {
    uint64_t size, frame_pointer_at, link_at;
    bool uses_frame_pointer;
};

bool ct_tape_mapping(const struct ct_tape *tape, uint64_t address, struct ct_mapping *mapping)
{
    for (size_t i = tape->code.count; i--;) {
        const struct ct_loaded_code *code = ct_table_at(&tape->code, i);
        if (address - code->bias < ct_region_size(code->region)) {
            *mapping = code->region->mapping;
            mapping->start = code->bias;
            mapping->end = code->bias + ct_region_size(code->region);
            return true;
        }
    }
    return false;
}

static uint64_t saved_at(Dwarf_Frame *frame, int number)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    return dwarf_frame_register(frame, number, room, &ops, &count) == 0 && count == 2 &&
                   ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst
               ? ops[1].number
               : 0;
}

/* Code with no unwind table, such as the PLT, is taken to have no frame. */
static bool find_layout(struct ct_unwinding *unwinding, const struct ct_tape *tape, uint64_t address,
                        struct frame_layout *layout)
{
    struct ct_mapping mapping;
    *layout = (struct frame_layout){0};
    if (!ct_tape_mapping(tape, address, &mapping) || !ct_binary_elf(mapping.binary))
        return true;
    bool added;
    struct unwind_table *table = ct_table_add(&unwinding->tables, &mapping.binary, &added);
    if (!table)
        return false;
    if (added)
        table->cfi = dwarf_getcfi_elf(ct_binary_elf(mapping.binary));
    Dwarf_Frame *frame;
    if (!table->cfi || dwarf_cfi_addrframe(table->cfi, ct_mapping_address(&mapping, address), &frame) != 0)
        return true;
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_cfa(frame, &ops, &count) == 0 && count == 1 && ops->atom == DW_OP_bregx &&
        (ops->number == FRAME_POINTER || ops->number == STACK_POINTER))
        *layout = (struct frame_layout){ops->number2, saved_at(frame, FRAME_POINTER), saved_at(frame, LINK),
                                        ops->number == FRAME_POINTER};
    free(frame);
    return true;
}

static bool save(struct ct_unwinding *unwinding, uint64_t offset, uint64_t value)
{
    return !offset || !value ||
           CT_PUSH(unwinding->words, (struct ct_saved_word){unwinding->sp + offset, value});
}

bool ct_unwinding_set(struct ct_unwinding *unwinding, struct ct_tape *tape, uint64_t point)
{
    if (!unwinding->tables.key_size)
        unwinding->tables = CT_TABLE(const struct ct_binary *, struct unwind_table);
    unwinding->words.count = unwinding->returns.count = 0;
    unwinding->pc = ct_tape_address(tape, point);
    unwinding->sp = stack_top;
    unwinding->frame_pointer = unwinding->link = 0;
    struct ct_stack stack = ct_tape_stack(tape, point);
    for (const struct ct_branch *call; (call = ct_stack_pop(&stack));)
        if (!CT_PUSH(unwinding->returns, ct_return_address(call)))
            return false;
    for (size_t level = unwinding->returns.count + 1; level--;) {
        uint64_t link = level < unwinding->returns.count ? unwinding->returns.items[level] : 0;
        struct frame_layout layout;
        if (!find_layout(unwinding, tape, level ? unwinding->returns.items[level - 1] - 1 : unwinding->pc,
                         &layout) ||
            !save(unwinding, layout.frame_pointer_at, unwinding->frame_pointer) ||
            !save(unwinding, layout.link_at, link))
            return false;
        unwinding->link = layout.link_at ? 0 : link;
        unwinding->sp -= layout.size;
        if (layout.uses_frame_pointer) {
            unwinding->frame_pointer = unwinding->sp;
            unwinding->sp -= ROOM_FOR_LOCALS;
        }
    }
    return !stack.failed;
}

void ct_unwinding_clear(struct ct_unwinding *unwinding)
{
    for (size_t i = 0; i < unwinding->tables.count; i++)
        dwarf_cfi_end(((struct unwind_table *)ct_table_at(&unwinding->tables, i))->cfi);
    ct_table_clear(&unwinding->tables);
    free(unwinding->words.items);
    free(unwinding->returns.items);
}
