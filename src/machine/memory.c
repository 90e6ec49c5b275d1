#include "machine/memory.h"

struct builder {
    const struct ct_capture *capture;
    struct ct_binaries *binaries;
    struct ct_spaces *spaces;
    struct ct_names selections;               /* each set of images, as a byte for each image */
    CT_VEC(const struct ct_space *) selected; /* the space for each of those */
    char *selection;
    struct ct_notices *notices;
};

static bool map_part(struct builder *builder, struct ct_space *space, struct ct_binary *binary,
                     uint64_t address, uint64_t file_offset, uint64_t size)
{
    struct ct_mapping mapping = {address, address + CT_MIN(size, ~address), file_offset, binary, false};
    return ct_space_map(builder->spaces, space, &mapping, true);
}

static struct ct_mapping mapping_of(struct ct_binary *binary, const struct ct_segment *segment)
{
    return (struct ct_mapping){segment->address,
                               segment->address + CT_MIN(segment->file_size, ~segment->address),
                               segment->file_offset, binary, false};
}

/* Whether the code that SPACE has within a segment, if any, is the same as that. */
static bool agrees_with(const struct ct_space *space, struct ct_mapping own)
{
    const struct ct_mapping *other;
    for (uint64_t at = own.start; at < own.end && (other = ct_space_code_within(space, at, own.end));
         at = other->end) {
        size_t size, other_size;
        const uint8_t *code = ct_mapping_code(&own, CT_MAX(at, other->start), &size);
        const uint8_t *other_code = ct_mapping_code(other, CT_MAX(at, other->start), &other_size);
        if (code && other_code && memcmp(code, other_code, CT_MIN(size, other_size)) != 0)
            return false;
    }
    return true;
}

/* Maps only the parts of OWN where SPACE has code already. */
static bool map_over(struct builder *builder, struct ct_space *space, struct ct_mapping own)
{
    const struct ct_mapping *other;
    for (uint64_t at = own.start; at < own.end && (other = ct_space_code_within(space, at, own.end));) {
        uint64_t start = CT_MAX(at, other->start);
        size_t size;
        at = CT_MIN(other->end, own.end);
        if (!ct_mapping_code(other, start, &size))
            continue;
        own.binary->has_code = true;
        if (!map_part(builder, space, own.binary, start, own.file_offset + (start - own.start), at - start))
            return false;
    }
    return true;
}

/* An ELF file beside dumps names their code and, if the user IS_SURE of it, adds what they lack. They are
 * what ran. */
static bool map_beside(struct builder *builder, struct ct_space *space, const char *path, bool is_sure)
{
    struct ct_binary_state *state =
        ct_binaries_add_kind(builder->binaries, path, NULL, CT_BINARY_MEMORY, false);
    if (!state)
        return false;
    struct ct_binary *binary = &ct_binary_located(&state->binary)->binary;
    binary->has_code |= is_sure;
    CT_EACH (segment, state->segments) {
        if (!segment->executable)
            continue;
        struct ct_mapping own = mapping_of(binary, segment);
        bool agrees = agrees_with(space, own);
        if (!agrees && is_sure)
            ct_notice(builder->notices, CT_NOTICE_REMARK,
                      "%s differs from the memory at %#llx, and is not used there; give the build that ran",
                      path, (unsigned long long)segment->address);
        if (agrees &&
            !(is_sure ? ct_space_map(builder->spaces, space, &own, true) : map_over(builder, space, own)))
            return false;
    }
    return true;
}

static bool is_executable(struct ct_binary *binary)
{
    GElf_Ehdr header;
    return ct_binary_elf(binary) && gelf_getehdr(ct_binary_elf(binary), &header) && header.e_type == ET_EXEC;
}

static bool map_image(struct builder *builder, struct ct_space *space, const struct ct_memory_image *image)
{
    struct ct_binary_state *state =
        ct_binaries_add_kind(builder->binaries, image->path, NULL, CT_BINARY_MEMORY, false);
    if (!state)
        return false;
    struct ct_binary *binary = &ct_binary_located(&state->binary)->binary;
    binary->has_code = true;
    bool is_dump = image->form == CT_IMAGE_DUMP;
    if (is_dump ? image->file_offset || !is_executable(binary) : !ct_binary_elf(binary)) {
        uint64_t rest = state->file.size - CT_MIN(image->file_offset, state->file.size);
        uint64_t size = !image->size ? rest : state->file.size ? CT_MIN(image->size, rest) : image->size;
        return map_part(builder, space, binary, image->address, image->file_offset, size);
    }
    CT_EACH (segment, state->segments)
        if (!map_part(builder, space, binary, segment->address + (is_dump ? 0 : image->address),
                      segment->file_offset, segment->file_size))
            return false;
    return true;
}

static const struct ct_space *space_for(struct builder *builder, int32_t unit, unsigned view)
{
    const struct ct_memory_image *images = builder->capture->images.items;
    size_t count = builder->capture->images.count;
    for (size_t i = 0; i < count; i++)
        builder->selection[i] = (char)((images[i].unit == unit || images[i].unit == CT_NO_UNIT) &&
                                       images[i].visible_from >> view & 1);
    const char *selection = ct_names_add(&builder->selections, builder->selection, count);
    if (!selection)
        return NULL;
    if (ct_name_number(selection) < builder->selected.count)
        return builder->selected.items[ct_name_number(selection)];

    struct ct_space *space = ct_space_create(builder->spaces, NULL);
    /* Backwards, so that the first of two images that overlap wins. */
    for (size_t i = count; space && i--;)
        if (selection[i] && images[i].form != CT_IMAGE_NEARBY && !map_image(builder, space, &images[i]))
            return NULL;
    for (size_t i = count; space && i--;)
        if (images[i].form == CT_IMAGE_NEARBY && !map_beside(builder, space, images[i].path, false))
            return NULL;
    const struct ct_open_options *options = builder->binaries->options;
    for (size_t i = 0; space && i < options->binary_count; i++)
        if (!map_beside(builder, space, options->binaries[i], true))
            return NULL;
    return space && CT_PUSH(builder->selected, space) ? space : NULL;
}

static bool check_images(struct builder *builder, struct ct_notices *notices, struct ct_error *error)
{
    CT_EACH (image, builder->capture->images) {
        if (image->form == CT_IMAGE_NEARBY)
            continue;
        struct ct_binary_state *state =
            ct_binaries_add_kind(builder->binaries, image->path, NULL, CT_BINARY_MEMORY, false);
        if (!state)
            return ct_fail_memory(error);
        if (image->form == CT_IMAGE_ELF
                ? !ct_binary_elf(&state->binary)
                : image->form == CT_IMAGE_ELF_OR_DUMP && !ct_binary_located(&state->binary)->file.size)
            return ct_fail(error, CT_ERROR_FORMAT,
                           "%s is not a readable ELF file, nor an image given as PATH@ADDRESS", image->path);
        bool is_riscv = builder->capture->machine == EM_RISCV;
        if (image->form != CT_IMAGE_DUMP && ct_binary_elf(&state->binary) &&
            (ct_binary_machine(&state->binary) == EM_RISCV) != is_riscv)
            return ct_fail(error, CT_ERROR_USAGE, "%s is %s RISC-V, and the trace %s; check `raw.protocol`",
                           image->path, is_riscv ? "not for" : "for", is_riscv ? "is" : "is not");
        if (ct_binary_status(&state->binary) != CT_BINARY_FOUND)
            ct_binary_report_missing(&state->binary, notices);
    }
    return true;
}

const struct ct_space **ct_memory_spaces(const struct ct_capture *capture, struct ct_binaries *binaries,
                                         struct ct_spaces *spaces, struct ct_notices *notices,
                                         struct ct_error *error)
{
    struct builder builder = {capture, binaries, spaces, .notices = notices};
    if (!check_images(&builder, notices, error))
        return NULL;
    size_t count = capture->layout.units.count * CT_MEMORY_VIEWS;
    const struct ct_space **result = calloc(count + 1, sizeof *result);
    void *selection = builder.selection = malloc(capture->images.count + 1);
    bool built = result && builder.selection;
    for (size_t i = 0; built && i < count; i++) {
        result[i] = space_for(&builder, (int32_t)(i / CT_MEMORY_VIEWS), i % CT_MEMORY_VIEWS);
        built = result[i];
    }
    free(selection);
    free(builder.selected.items);
    ct_names_clear(&builder.selections);
    if (built)
        return result;
    free(result);
    ct_fail_memory(error);
    return NULL;
}
