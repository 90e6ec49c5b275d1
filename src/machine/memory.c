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

/* Whether the code that SPACE has within a segment, if any, is the same as that. */
static bool agrees_with(const struct ct_space *space, struct ct_binary *binary,
                        const struct ct_segment *segment)
{
    struct ct_mapping own = {segment->address,
                             segment->address + CT_MIN(segment->file_size, ~segment->address),
                             segment->file_offset, binary, false};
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

/* An ELF file that is given beside dumps names their code, and adds what they lack. They are what ran. */
static bool map_given(struct builder *builder, struct ct_space *space, const char *path)
{
    struct ct_binary_state *state =
        ct_binaries_add_kind(builder->binaries, path, NULL, CT_BINARY_MEMORY, false);
    if (!state)
        return false;
    struct ct_binary *binary = &ct_binary_located(&state->binary)->binary;
    binary->has_code = true;
    CT_EACH (segment, state->segments) {
        if (!segment->executable)
            continue;
        if (!agrees_with(space, binary, segment))
            ct_notice(builder->notices, CT_NOTICE_REMARK,
                      "%s differs from the memory at %#llx, and is not used there; give the build that ran",
                      path, (unsigned long long)segment->address);
        else if (!map_part(builder, space, binary, segment->address, segment->file_offset,
                           segment->file_size))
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
        if (selection[i] && !map_image(builder, space, &images[i]))
            return NULL;
    const struct ct_open_options *options = builder->binaries->options;
    for (size_t i = 0; space && i < options->binary_count; i++)
        if (!map_given(builder, space, options->binaries[i]))
            return NULL;
    return space && CT_PUSH(builder->selected, space) ? space : NULL;
}

static bool check_images(struct builder *builder, struct ct_notices *notices, struct ct_error *error)
{
    CT_EACH (image, builder->capture->images) {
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
