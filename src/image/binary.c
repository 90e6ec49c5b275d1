/* A found binary's addresses and code. */
#include "image/binary.h"

#include "image/kallsyms.h"
#include "image/layout.h"
#include "image/locate.h"
#include "image/module_code.h"

/* The kernel patches itself, so a copy of its memory is better than any file. */
static const uint8_t *kcore_code(const struct ct_binary_state *state, uint64_t run_time_address,
                                 size_t *available)
{
    if (!ct_is_kernel_code(&state->binary) || state->binary.is_guest)
        return NULL;
    return ct_kcore_bytes(state->owner, run_time_address, available);
}

static bool is_only_in_kcore(const struct ct_binary_state *state)
{
    size_t available;
    return state->status != CT_BINARY_FOUND &&
           (kcore_code(state, state->anchor, &available) ||
            (state == state->owner->kernel && state->owner->kcore_segments.count));
}

enum ct_binary_status ct_binary_status(struct ct_binary *binary)
{
    const struct ct_binary_state *state = ct_binary_located(binary);
    return is_only_in_kcore(state) ? CT_BINARY_FOUND : state->status;
}

const char *ct_binary_local_path(struct ct_binary *binary)
{
    const struct ct_binary_state *state = ct_binary_located(binary);
    if (is_only_in_kcore(state))
        return state->owner->kcore.path;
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
    const struct ct_binary_state *state = ct_binary_located(binary);
    return binary->kind == CT_BINARY_ANONYMOUS ? state->jitdump.machine : state->file.header.e_machine;
}

enum ct_isa ct_binary_riscv_isa(struct ct_binary *binary)
{
    const struct ct_file *file = &ct_binary_located(binary)->file;
    return file->header.e_ident[EI_CLASS] != ELFCLASS32 ? CT_ISA_RISCV
           : file->has_zcmp                             ? CT_ISA_RV32_ZCMP
                                                        : CT_ISA_RV32;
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
    const uint8_t *patched = kcore_code(state, address + state->bias, available);
    if (patched)
        return patched;
    if (state->module)
        return ct_module_code(state, address, available);
    if (binary->kind == CT_BINARY_ANONYMOUS)
        return ct_jitdump_code(&state->jitdump, address, available);
    if (!ct_file_is_elf(&state->file))
        return file_bytes(&state->file, address, available);
    return ct_segment_bytes(state->patched_file ? state->patched_file : &state->file, &state->segments,
                            address, available);
}

uint64_t ct_mapping_offset(const struct ct_mapping *mapping, uint64_t address)
{
    return address - mapping->start + mapping->file_offset;
}

uint64_t ct_mapping_address(const struct ct_mapping *mapping, uint64_t address)
{
    if (mapping->binary->kind == CT_BINARY_KERNEL)
        return ct_mapping_offset(mapping, address) - ct_binary_located(mapping->binary)->bias;
    if (mapping->binary->kind == CT_BINARY_MODULE)
        return address - ct_binary_located(mapping->binary)->bias;
    return ct_binary_address(mapping->binary, ct_mapping_offset(mapping, address));
}

const uint8_t *ct_mapping_code(const struct ct_mapping *mapping, uint64_t address, size_t *available)
{
    *available = 0;
    if (address < mapping->start || address >= mapping->end)
        return NULL;
    const uint8_t *code =
        ct_is_kernel_code(mapping->binary) || mapping->binary->kind == CT_BINARY_ANONYMOUS
            ? ct_binary_code(mapping->binary, ct_mapping_address(mapping, address), available)
            : file_bytes(&ct_binary_located(mapping->binary)->file, ct_mapping_offset(mapping, address),
                         available);
    *available = (size_t)CT_MIN(*available, mapping->end - address);
    return code;
}
