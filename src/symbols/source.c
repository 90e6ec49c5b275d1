/* Opening a binary's DWARF, and finding the unit for an address. */
#include "symbols/units.h"

#include "image/module.h"

/* Far from any module's code, for the sections that have no place. */
#define NOWHERE (UINT64_C(1) << 31)

static int open_dwarf_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                           char **path, Elf **elf)
{
    (void)module, (void)name, (void)base, (void)path;
    struct ct_binary_state *state = *context;
    const struct ct_file *file = state->dwarf_path == state->file.path ? &state->file : &state->debug_file;
    struct ct_file copy;
    /* Relocation writes to the file's image, so libdw gets a private one. */
    if (file->is_unpacked) {
        *elf = ct_file_unpack(&copy, file->bytes, file->size, "") ? copy.elf : NULL;
        free(copy.path);
        return -1;
    }
    return ct_open_regular(file->path);
}

static int find_no_other_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                              const char *path, const char *link, GElf_Word checksum, char **found)
{
    (void)module, (void)context, (void)name, (void)base, (void)path, (void)link, (void)checksum, (void)found;
    return -1;
}

static int place_section(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                         const char *section_name, GElf_Word index, const GElf_Shdr *header,
                         Dwarf_Addr *address)
{
    (void)module, (void)name, (void)base, (void)section_name, (void)header;
    const struct ct_binary_state *state = *context;
    if (!state->module || !ct_module_section_address(state->module, index, address))
        *address = NOWHERE;
    return 0;
}

static Dwarf *open_dwarf(struct ct_source *source)
{
    static const Dwfl_Callbacks callbacks = {open_dwarf_file, find_no_other_file, place_section, NULL};
    source->session = dwfl_begin(&callbacks);
    Dwfl_Module *module = source->session ? dwfl_report_module(source->session, "", 0, NOWHERE) : NULL;
    if (!module)
        return NULL;
    void **context;
    dwfl_module_info(module, &context, NULL, NULL, NULL, NULL, NULL, NULL);
    *context = source->binary;
    Dwarf_Addr bias;
    return dwfl_report_end(source->session, NULL, NULL) == 0 ? dwfl_module_getdwarf(module, &bias) : NULL;
}

/* The linker gives what it discards an address near 0 or -1. In a PIE even 0 is in the code segment, so the
 * lower bound is that of the code sections. */
static bool is_linked_code(const struct ct_source *source, uint64_t lowest, uint64_t address)
{
    const struct ct_segment *segment = ct_segment_at(&source->binary->segments, address);
    return segment && segment->executable && address >= lowest;
}

static uint64_t lowest_code_address(const struct ct_file *file)
{
    uint64_t lowest = UINT64_MAX;
    for (struct ct_section section = {0}; ct_file_next_section(file, &section);)
        if (section.header.sh_flags & SHF_EXECINSTR)
            lowest = CT_MIN(lowest, section.header.sh_addr);
    return lowest == UINT64_MAX ? 0 : lowest;
}

static int compare_ranges(const void *a, const void *b)
{
    const struct ct_unit_range *first = a, *second = b;
    int order = CT_COMPARE(first->start, second->start);
    return order ? order : CT_COMPARE(first->unit, second->unit);
}

/* Each unit that held a copy of an inline function may claim the one that was kept. The first gets it. */
static void separate_ranges(struct ct_source *source)
{
    CT_SORT(source->ranges, compare_ranges);
    size_t kept = 0;
    CT_EACH (range, source->ranges) {
        struct ct_unit_range *last = kept ? &source->ranges.items[kept - 1] : NULL;
        range->start = CT_MAX(range->start, last ? last->end : 0);
        if (range->start >= range->end)
            continue;
        if (last && last->unit == range->unit && last->end == range->start)
            last->end = range->end;
        else
            source->ranges.items[kept++] = *range;
    }
    source->ranges.count = kept;
}

/* .debug_aranges would be quicker, but clang does not write it. */
static bool list_units(struct ct_source *source, Dwarf *dwarf)
{
    uint64_t lowest = lowest_code_address(&source->binary->file);
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
        size_t before = source->ranges.count;
        Dwarf_Addr base, start, end;
        for (ptrdiff_t next = 0; die.addr && (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;)
            if (is_linked_code(source, lowest, start) &&
                !CT_PUSH(source->ranges, (struct ct_unit_range){start, end, source->units.count}))
                return false;
        if (source->ranges.count > before && !CT_PUSH(source->units, (struct ct_dwarf_unit){.die = die}))
            return false;
    }
    separate_ranges(source);
    return true;
}

static void clear_index(struct ct_source_unit *index)
{
    free((void *)index->lines);
    free((void *)index->scopes);
    free((void *)index->spans);
    *index = (struct ct_source_unit){.producer = ""};
}

void ct_source_destroy(struct ct_source *source)
{
    if (!source)
        return;
    CT_EACH (unit, source->units)
        clear_index(&unit->index);
    free(source->units.items);
    free(source->ranges.items);
    ct_names_clear(&source->paths);
    ct_table_clear(&source->paths_by_pointer);
    dwfl_end(source->session);
    free(source);
}

static struct ct_source *open_source(struct ct_binary_state *state)
{
    struct ct_source *source = calloc(1, sizeof *source);
    if (!source) {
        state->owner->out_of_memory = true;
        return NULL;
    }
    source->binary = state;
    Dwarf *dwarf = open_dwarf(source);
    if (!dwarf) {
        ct_source_destroy(source);
        return NULL;
    }
    if (!list_units(source, dwarf)) {
        source->failed = true;
        source->units.count = source->ranges.count = 0;
    }
    return source;
}

struct ct_source *ct_binary_source(struct ct_binary *binary)
{
    struct ct_binary_state *state = ct_state_of(binary);
    if (ct_once_begin(&state->source_opened)) {
        state->destroy_source = ct_source_destroy;
        state->source = ct_binary_debug_path(binary) ? open_source(state) : NULL;
        ct_once_end(&state->source_opened);
    }
    return state->source;
}

bool ct_source_failed(const struct ct_source *source)
{
    return source->failed;
}

size_t ct_source_unit_count(const struct ct_source *source)
{
    return source->units.count;
}

const struct ct_source_unit *ct_source_unit(struct ct_source *source, size_t index)
{
    struct ct_dwarf_unit *unit = &source->units.items[index];
    if (!unit->is_indexed && !ct_index_unit(source, index)) {
        source->failed = true;
        clear_index(&unit->index);
    }
    unit->is_indexed = true;
    return &unit->index;
}

const struct ct_source_unit *ct_source_unit_at(struct ct_source *source, uint64_t address)
{
    const struct ct_unit_range *range = ct_unit_range_at(source, address);
    return range ? ct_source_unit(source, range->unit) : NULL;
}

const struct ct_line *ct_source_line(struct ct_source *source, uint64_t address)
{
    const struct ct_source_unit *unit = ct_source_unit_at(source, address);
    return unit ? CT_SPAN_AT(unit->lines, unit->line_count, address) : NULL;
}

/* The start of the first of ITEMS that starts after ADDRESS. */
static uint64_t next_start(const void *items, size_t count, size_t item_size, uint64_t address)
{
    size_t passed = ct_count_up_to(items, count, item_size, address);
    return passed < count ? ct_load((const char *)items + passed * item_size, sizeof address) : UINT64_MAX;
}

const struct ct_scope *ct_source_scope(struct ct_source *source, uint64_t address, uint64_t *end)
{
    const struct ct_unit_range *range = ct_unit_range_at(source, address);
    const struct ct_source_unit *unit = range ? ct_source_unit(source, range->unit) : NULL;
    const struct ct_scope_span *span = unit ? CT_SPAN_AT(unit->spans, unit->span_count, address) : NULL;
    if (end && span)
        *end = span->end;
    else if (end && unit)
        *end = CT_MIN(range->end, next_start(unit->spans, unit->span_count, sizeof *span, address));
    else if (end)
        *end = next_start(source->ranges.items, source->ranges.count, sizeof *range, address);
    return span ? span->scope : NULL;
}
