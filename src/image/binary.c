/* A found binary's addresses and code. */
#include "image/locate.h"

#include <string.h>

/* Where the linker put the symbol whose run-time address the recording gives. */
static bool linked_anchor(const struct ct_binary_state *state, uint64_t *address)
{
    struct ct_elf_symbols symbols = ct_file_symbols(&state->file, SHT_SYMTAB);
    struct ct_elf_symbol symbol;
    for (size_t i = symbols.count; ct_elf_symbol_at(&symbols, i - 1, &symbol); i--) {
        *address = symbol.entry.st_value;
        if (strcmp(symbol.name, state->anchor_symbol) == 0)
            return true;
    }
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
        if (segment->executable)
            return state->anchor - segment->address;
    return state->anchor;
}

/* The files of `perf inject --jit` may have no program headers; their sections say where the code is. */
static bool add_sections_as_segments(struct ct_binary_state *state)
{
    for (struct ct_section section = {0}; ct_file_next_section(&state->file, &section);) {
        const GElf_Shdr *header = &section.header;
        if (!(header->sh_flags & SHF_EXECINSTR) || header->sh_offset > state->file.size)
            continue;
        uint64_t size = CT_MIN(header->sh_size, state->file.size - header->sh_offset);
        return CT_PUSH(state->segments, (struct ct_segment){header->sh_addr, header->sh_offset, size,
                                                            header->sh_addralign, true});
    }
    return true;
}

struct ct_binary_state *ct_binary_located(struct ct_binary *binary)
{
    struct ct_binary_state *state = ct_state_of(binary);
    if (!ct_once_begin(&state->located))
        return state;
    ct_locate_binary(state);
    if (!ct_file_segments(&state->file, &state->segments) ||
        (!state->segments.count && !add_sections_as_segments(state))) {
        state->status = CT_BINARY_NOT_FOUND;
        state->segments.count = 0;
        ct_file_close(&state->file);
    }
    if (ct_is_kernel_code(binary))
        state->bias = find_bias(state);
    ct_once_end(&state->located);
    return state;
}

enum ct_binary_status ct_binary_status(struct ct_binary *binary)
{
    return ct_binary_located(binary)->status;
}

const char *ct_binary_local_path(struct ct_binary *binary)
{
    const struct ct_binary_state *state = ct_binary_located(binary);
    return state->file.path ? state->file.path : state->refused_path;
}

const struct ct_build_id *ct_binary_build_id(struct ct_binary *binary)
{
    return binary->build_id.size ? &binary->build_id : &ct_binary_located(binary)->file.build_id;
}

Elf *ct_binary_elf(struct ct_binary *binary)
{
    const struct ct_file *file = &ct_binary_located(binary)->file;
    return ct_file_is_elf(file) ? file->elf : NULL;
}

uint16_t ct_binary_machine(struct ct_binary *binary)
{
    return ct_binary_located(binary)->file.header.e_machine;
}

const char *ct_binary_debug_path(struct ct_binary *binary)
{
    struct ct_binary_state *state = ct_binary_located(binary);
    if (ct_once_begin(&state->debug_located)) {
        ct_locate_debug_file(state);
        state->dwarf_path = ct_file_has_dwarf(&state->file)         ? state->file.path
                            : ct_file_has_dwarf(&state->debug_file) ? state->debug_file.path
                                                                    : NULL;
        ct_once_end(&state->debug_located);
    }
    return state->dwarf_path;
}

const struct ct_segment *ct_binary_segments(struct ct_binary *binary, size_t *count)
{
    const struct ct_binary_state *state = ct_binary_located(binary);
    *count = state->segments.count;
    return state->segments.items;
}

uint64_t ct_binary_address(struct ct_binary *binary, uint64_t file_offset)
{
    CT_EACH (segment, ct_binary_located(binary)->segments)
        if (file_offset - segment->file_offset < segment->file_size)
            return file_offset - segment->file_offset + segment->address;
    return file_offset;
}

uint64_t ct_binary_file_offset(struct ct_binary *binary, uint64_t address)
{
    const struct ct_segment *segment = ct_segment_at(&ct_binary_located(binary)->segments, address);
    return segment ? address - segment->address + segment->file_offset : address;
}

static const uint8_t *file_bytes(const struct ct_file *file, uint64_t offset, size_t *available)
{
    *available = offset < file->size ? (size_t)(file->size - offset) : 0;
    return *available ? file->bytes + offset : NULL;
}

const uint8_t *ct_binary_code(struct ct_binary *binary, uint64_t address, size_t *available)
{
    struct ct_binary_state *state = ct_binary_located(binary);
    if (!ct_file_is_elf(&state->file))
        return file_bytes(&state->file, address, available);
    return ct_segment_bytes(&state->file, &state->segments, address, available);
}

uint64_t ct_mapping_offset(const struct ct_mapping *mapping, uint64_t address)
{
    return address - mapping->start + mapping->file_offset;
}

uint64_t ct_mapping_address(const struct ct_mapping *mapping, uint64_t address)
{
    if (ct_is_kernel_code(mapping->binary))
        return address - ct_binary_located(mapping->binary)->bias;
    return ct_binary_address(mapping->binary, ct_mapping_offset(mapping, address));
}

const uint8_t *ct_mapping_code(const struct ct_mapping *mapping, uint64_t address, size_t *available)
{
    *available = 0;
    if (address < mapping->start || address >= mapping->end)
        return NULL;
    const uint8_t *code =
        ct_is_kernel_code(mapping->binary)
            ? ct_binary_code(mapping->binary, ct_mapping_address(mapping, address), available)
            : file_bytes(&ct_binary_located(mapping->binary)->file, ct_mapping_offset(mapping, address),
                         available);
    *available = (size_t)CT_MIN(*available, mapping->end - address);
    return code;
}
