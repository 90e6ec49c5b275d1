#include "machine/memory.h"

struct builder {
    const struct ct_capture *capture;
    struct ct_binaries *binaries;
    struct ct_spaces *spaces;
    struct ct_names selections;               /* each set of images, as a byte for each image */
    CT_VEC(const struct ct_space *) selected; /* the space for each of those */
    char *selection;
};

static bool map_part(struct builder *builder, struct ct_space *space, struct ct_binary *binary,
                     uint64_t address, uint64_t file_offset, uint64_t size)
{
    struct ct_mapping mapping = {address, address + CT_MIN(size, ~address), file_offset, binary, false};
    return ct_space_map(builder->spaces, space, &mapping, true);
}

static bool map_image(struct builder *builder, struct ct_space *space, const struct ct_memory_image *image)
{
    struct ct_binary_state *state =
        ct_binaries_add_kind(builder->binaries, image->path, NULL, CT_BINARY_MEMORY, false);
    if (!state)
        return false;
    struct ct_binary *binary = &ct_binary_located(&state->binary)->binary;
    binary->has_code = true;
    if (!image->is_elf) {
        uint64_t rest = state->file.size - CT_MIN(image->file_offset, state->file.size);
        uint64_t size = !image->size ? rest : state->file.size ? CT_MIN(image->size, rest) : image->size;
        return map_part(builder, space, binary, image->address, image->file_offset, size);
    }
    CT_EACH (segment, state->segments)
        if (!map_part(builder, space, binary, segment->address + image->address, segment->file_offset,
                      segment->file_size))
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
    return space && CT_PUSH(builder->selected, space) ? space : NULL;
}

static bool check_images(struct builder *builder, struct ct_notices *notices, struct ct_error *error)
{
    CT_EACH (image, builder->capture->images) {
        struct ct_binary_state *state =
            ct_binaries_add_kind(builder->binaries, image->path, NULL, CT_BINARY_MEMORY, false);
        if (!state)
            return ct_fail_memory(error);
        if (image->is_elf && !ct_binary_elf(&state->binary))
            return ct_fail(error, CT_ERROR_FORMAT, "%s is not a readable ELF file", image->path);
        bool is_riscv = builder->capture->machine == EM_RISCV;
        if (image->is_elf && (ct_binary_machine(&state->binary) == EM_RISCV) != is_riscv)
            return ct_fail(error, CT_ERROR_USAGE, "%s is %s RISC-V, and the trace %s; check --raw-protocol",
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
    struct builder builder = {capture, binaries, spaces, .selection = NULL};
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
