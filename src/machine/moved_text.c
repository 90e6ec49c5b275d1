#include "machine/moved_text.h"

#include "image/binaries.h"

enum { HUGE_PAGE = 2 << 20, LARGEST_PAGE = 64 << 10 };

/* Whether a segment of code holds the addresses from START to END, if the file goes on as MAPPING has it. */
static bool is_within_code(const struct ct_mapping *mapping, uint64_t start, uint64_t end)
{
    size_t count;
    const struct ct_segment *segments = ct_binary_segments(mapping->binary, &count);
    uint64_t first = ct_mapping_offset(mapping, start), last = ct_mapping_offset(mapping, end - 1);
    for (const struct ct_segment *segment = segments; count--; segment++) {
        uint64_t segment_last = segment->file_offset + segment->file_size - 1;
        if (segment->executable && first <= CT_MIN(segment_last, last) && last >= segment->file_offset &&
            first / LARGEST_PAGE >= segment->file_offset / LARGEST_PAGE &&
            last / LARGEST_PAGE <= segment_last / LARGEST_PAGE)
            return true;
    }
    return false;
}

static bool is_program(struct ct_binary *binary)
{
    const struct ct_file *file = &ct_binary_located(binary)->file;
    size_t word = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    for (struct ct_cursor tags = ct_file_section_bytes(file, ".dynamic"); ct_cursor_left(&tags);) {
        uint64_t tag = ct_take_number(&tags, word), value = ct_take_number(&tags, word);
        if (tag == DT_FLAGS_1 && value & DF_1_PIE)
            return true;
    }
    return file->header.e_type == ET_EXEC;
}

static struct ct_mapping continued(const struct ct_mapping *mapping, uint64_t start, uint64_t end)
{
    start = start < mapping->start ? mapping->start - CT_MIN(mapping->start - start, mapping->file_offset)
                                   : start;
    return (struct ct_mapping){start, end, ct_mapping_offset(mapping, start), mapping->binary, false};
}

/* Unmapping is not recorded, so anonymous code in a library's place may be a JIT's, after a dlclose. Only
 * huge pages say otherwise. A program is never unloaded. */
static bool replaces_with_copy(const struct ct_mapping *old, const struct ct_side_band *record, uint64_t end)
{
    if (strstr(record->text, "anon_hugepage") || strstr(record->text, "libhugetlbfs"))
        return true;
    if ((record->start | end) % HUGE_PAGE == 0 && record->start >= old->start && end <= old->end)
        return ct_binary_status(old->binary) != CT_BINARY_FOUND || is_within_code(old, record->start, end);
    return (record->executable || record->start == old->start) && is_within_code(old, record->start, end) &&
           is_program(old->binary);
}

bool ct_is_moved_text(const struct ct_space *space, const struct ct_side_band *record, bool is_anonymous,
                      struct ct_mapping *mapping)
{
    uint64_t start = record->start, end = start + CT_MIN(record->size, ~start);
    if (start == end || !(is_anonymous || strstr(record->text, "libhugetlbfs.tmp") ||
                          strncmp(record->text, "/memfd:", 7) == 0))
        return false;
    const struct ct_mapping *replaced = ct_space_code_within(space, start, end);
    /* A recording that starts later lists the rest of the segment next to the copy. */
    const struct ct_mapping *old = replaced             ? replaced
                                   : record->executable ? ct_space_code_within(space, start - 1, start)
                                                        : NULL;
    if (!old || old->binary->kind != CT_BINARY_USER ||
        !(replaced ? replaces_with_copy(old, record, end)
                   : is_within_code(old, start - 1, end) && is_within_code(old, start, end)))
        return false;
    *mapping = continued(old, start, end);
    return true;
}

void ct_cover_moved_text(const struct ct_space *space, struct ct_mapping *mapping)
{
    const struct ct_mapping *below =
        mapping->file_offset ? ct_space_code_within(space, mapping->start - 1, mapping->start) : NULL;
    if (below && below->binary->kind == CT_BINARY_ANONYMOUS && below->end == mapping->start &&
        below->end - below->start <= mapping->file_offset && (below->start | below->end) % HUGE_PAGE == 0 &&
        is_within_code(mapping, below->start, below->end))
        *mapping = continued(mapping, below->start, mapping->end);
}
