#include "image/layout.h"

#include "image/locate.h"
#include "image/module.h"

/* Where the linker put the symbol whose run-time address the recording gives. */
static bool linked_anchor(const struct ct_binary_state *state, uint64_t *address)
{
    if (ct_find_elf_symbol(&state->symtab, state->anchor_symbol, address))
        return true;
    struct ct_section section;
    if (!(strcmp(state->anchor_symbol, "_text") == 0 &&
          ct_file_section(&state->file, ".head.text", &section)) &&
        !ct_file_section(&state->file, ".text", &section))
        return false;
    *address = section.header.sh_addr;
    return true;
}

static uint64_t find_bias(const struct ct_binary_state *state)
{
    uint64_t linked;
    if (state->binary.kind == CT_BINARY_KERNEL)
        return state->anchor && linked_anchor(state, &linked) ? state->anchor - linked : 0;
    CT_EACH (segment, state->segments)
        if (segment->executable && !state->module)
            return state->anchor - segment->address;
    return state->anchor;
}

static bool lay_out(struct ct_binary_state *state)
{
    if (state->binary.kind == CT_BINARY_ANONYMOUS)
        return ct_jitdump_read(&state->jitdump, state->file.bytes, state->file.size);
    if (ct_is_kernel_code(&state->binary))
        state->symtab = ct_file_symbols(&state->file, SHT_SYMTAB);
    if (state->binary.kind == CT_BINARY_MODULE && state->file.header.e_type == ET_REL)
        return ct_module_lay_out(state);
    if (!ct_file_segments(&state->file, &state->segments))
        return false;
    /* Older versions of perf inject --jit write files without program headers. */
    struct ct_section text;
    return state->segments.count || !ct_file_section(&state->file, ".text", &text) ||
           ct_add_section_segment(&state->file, &text, text.header.sh_addr, &state->segments);
}

void ct_locate_and_lay_out(struct ct_binary_state *state)
{
    ct_locate_binary(state);
    if (!lay_out(state))
        state->owner->out_of_memory = true;
    if (ct_is_kernel_code(&state->binary))
        state->bias = find_bias(state);
}
