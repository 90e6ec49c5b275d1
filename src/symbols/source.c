/* Opens a binary's DWARF, and goes from an address to its unit and on to its function and its row. */
#include "symbols/source.h"

#include "symbols/dwarf/companions.h"
#include "symbols/dwarf/lines.h"
#include "symbols/dwarf/scopes.h"

/* What has been read of a unit. It stays zeroed if the unit has no code. */
struct unit_index {
    struct ct_once split_opened, functions_opened;
    struct ct_line_table lines;
    struct ct_function_table functions;
    struct ct_companion split;
    struct ct_dwarf_unit *split_unit;
};

struct ct_source {
    struct ct_dwarf_reader reader;
    const struct ct_file *file;
    struct ct_dwarf_file dwarf;
    struct ct_companion supplement;
    struct ct_packages packages;
    ct_claims claims;           /* of the units */
    struct unit_index *indexes; /* one for each unit */
};

static uint64_t lowest_code_address(const struct ct_file *file)
{
    uint64_t lowest = UINT64_MAX;
    for (struct ct_section section = {0}; ct_file_next_section(file, &section);)
        if (section.header.sh_flags & SHF_EXECINSTR)
            lowest = CT_MIN(lowest, section.header.sh_addr);
    return lowest == UINT64_MAX ? 0 : lowest;
}

/* .debug_aranges would be quicker, but clang does not write it. */
static void claim_unit(void *context, const struct ct_dwarf_entry *root)
{
    struct ct_source *source = context;
    ct_claim_entry(&source->claims, root, source->dwarf.units.count);
}

static struct ct_source *open_source(struct ct_binary_state *state)
{
    struct ct_source *source = calloc(1, sizeof *source);
    if (!source) {
        state->owner->out_of_memory = true;
        return NULL;
    }
    source->reader.binary = state;
    source->reader.lowest_code = lowest_code_address(&state->file);
    source->file = state->dwarf_path == state->file.path ? &state->file : &state->debug_file;
    ct_dwarf_sections_load(&source->dwarf.sections, &source->reader, source->file, false);
    if (ct_open_supplement(&source->supplement, &source->reader, source->file))
        source->dwarf.supplement = &source->supplement.dwarf;
    ct_dwarf_list_units(&source->dwarf, claim_unit, source);
    ct_claims_settle(&source->claims, &source->reader);
    source->indexes = calloc(source->dwarf.units.count + 1, sizeof *source->indexes);
    if (!ct_dwarf_allocated(&source->reader, source->indexes))
        source->claims.count = 0;
    CT_EACH (claim, source->claims)
        source->indexes[claim->owner].lines = (struct ct_line_table){
            &source->dwarf.units.items[claim->owner], .code = {&source->claims, .owner = claim->owner}};
    return source;
}

static void destroy_source(struct ct_source *source)
{
    if (!source)
        return;
    for (size_t i = 0; source->indexes && i < source->dwarf.units.count; i++) {
        ct_line_table_clear(&source->indexes[i].lines);
        ct_function_table_clear(&source->indexes[i].functions);
        ct_companion_close(&source->indexes[i].split);
    }
    free(source->indexes);
    free(source->claims.items);
    ct_packages_close(&source->packages);
    ct_companion_close(&source->supplement);
    ct_dwarf_file_clear(&source->dwarf);
    ct_names_clear(&source->reader.texts);
    free(source);
}

struct ct_source *ct_binary_source(struct ct_binary *binary)
{
    struct ct_binary_state *state = ct_state_of(binary);
    if (ct_once_begin(&state->source_opened)) {
        state->destroy_source = destroy_source;
        state->source = ct_binary_debug_path(binary) ? open_source(state) : NULL;
        ct_once_end(&state->source_opened);
    }
    return state->source;
}

bool ct_source_failed(const struct ct_source *source)
{
    return source->reader.binary->owner->out_of_memory;
}

void ct_source_report_lack(struct ct_binary *binary, struct ct_notices *notices)
{
    const struct ct_binary_state *state = ct_state_of(binary);
    const char *lack = state->source_opened.done && state->source ? state->source->reader.lack : NULL;
    if (lack)
        ct_notice_loss(notices, CT_LOSS_DEBUG_INFO, binary->path, lack);
}

bool ct_source_check(const struct ct_source *source, struct ct_error *error)
{
    return ct_binaries_check(source->reader.binary->owner, error) &&
           (!source->reader.lack || ct_fail(error, CT_ERROR_FORMAT, "%s", source->reader.lack));
}

/* With split DWARF the lines stay in the binary and the functions are elsewhere. NULL if they are not. */
static struct ct_dwarf_unit *split_unit_of(struct ct_source *source, size_t unit)
{
    struct unit_index *index = &source->indexes[unit];
    struct ct_dwarf_unit *skeleton = &source->dwarf.units.items[unit];
    if (skeleton->split_name && ct_once_begin(&index->split_opened)) {
        index->split_unit = ct_open_split_unit(&index->split, skeleton, &source->packages);
        ct_once_end(&index->split_opened);
    }
    return index->split_unit;
}

static struct ct_function_table *functions_of(struct ct_source *source, size_t unit)
{
    struct unit_index *index = &source->indexes[unit];
    if (ct_once_begin(&index->functions_opened)) {
        struct ct_dwarf_unit *split = split_unit_of(source, unit);
        ct_function_table_open(&index->functions, split ? split : &source->dwarf.units.items[unit],
                               &index->lines);
        ct_once_end(&index->functions_opened);
    }
    return &index->functions;
}

const struct ct_line *ct_source_line(struct ct_source *source, uint64_t address)
{
    const struct ct_claim *unit = ct_claim_at(&source->claims, address);
    return unit ? ct_line_table_at(&source->indexes[unit->owner].lines, address) : NULL;
}

const struct ct_line *ct_source_line_after(struct ct_source *source, const struct ct_line *near,
                                           uint64_t address)
{
    enum { MOST_STEPS = 32 };
    for (size_t i = 0; near && i < MOST_STEPS && near->start <= address && address < UINT64_MAX; i++, near++)
        if (address < near->end)
            return near;
    return ct_source_line(source, address);
}

uint64_t ct_source_next_rows(struct ct_source *source, uint64_t address)
{
    const struct ct_claim *unit = ct_claim_at(&source->claims, address);
    return unit ? ct_next_claim(ct_line_table_claims(&source->indexes[unit->owner].lines), address)
                : UINT64_MAX;
}

/* END gets the address up to which the answer holds. */
static const struct ct_source_function *function_at(struct ct_source *source, uint64_t address, uint64_t *end)
{
    const struct ct_claim *unit = ct_claim_at(&source->claims, address);
    if (!unit) {
        *end = ct_next_claim(&source->claims, address);
        return NULL;
    }
    struct ct_function_table *table = functions_of(source, unit->owner);
    const struct ct_claim *function = ct_claim_at(&table->claims, address);
    *end = function ? function->end : CT_MIN(unit->end, ct_next_claim(&table->claims, address));
    return function ? ct_function_table_at(table, function->owner) : NULL;
}

const struct ct_source_function *ct_source_function_at(struct ct_source *source, uint64_t address)
{
    const struct ct_source_function *function = function_at(source, address, &(uint64_t){0});
    return function && function->scope_count ? function : NULL;
}

uint64_t ct_source_function_end(struct ct_source *source, uint64_t address)
{
    uint64_t end;
    function_at(source, address, &end);
    return end;
}

const struct ct_scope *ct_source_scope(struct ct_source *source, uint64_t address, uint64_t *end)
{
    uint64_t limit;
    const struct ct_source_function *function = function_at(source, address, &limit);
    const struct ct_scope_span *span =
        function ? CT_SPAN_AT(function->spans, function->span_count, address) : NULL;
    if (end)
        *end = span ? span->end : function ? address + 1 : limit;
    return span ? span->scope : NULL;
}

/* A task is some items, or so many bytes of code. */
enum { ITEMS_IN_TASK = 512, BYTES_IN_TASK = 1 << 14 };

/* Returns the next address that could need more to be read. */
static uint64_t read_at(struct ct_source *source, uint64_t address)
{
    uint64_t end = ct_source_function_end(source, address);
    ct_source_line(source, address);
    return end;
}

static void read_items(void *context, size_t task)
{
    const struct ct_source_reading *reading = context;
    uint64_t next = 0;
    for (size_t i = task * ITEMS_IN_TASK; i < CT_MIN((task + 1) * ITEMS_IN_TASK, reading->count); i++) {
        uint64_t address = ct_load((const char *)reading->items + i * reading->item_size, sizeof address);
        if (address >= next)
            next = read_at(reading->source, address);
    }
}

static void read_bytes(void *context, size_t task)
{
    const struct ct_source_reading *reading = context;
    uint64_t start = reading->source->claims.items[0].start + (uint64_t)task * BYTES_IN_TASK;
    for (uint64_t address = start; address - start < BYTES_IN_TASK && address != UINT64_MAX;)
        address = read_at(reading->source, address);
}

void ct_source_read_ahead(struct ct_source_reading *reading)
{
    const struct ct_source *source = reading->source;
    const struct ct_claim *first = source->claims.items;
    uint64_t bytes = source->claims.count ? first[source->claims.count - 1].end - first->start : 0;
    /* What is left over, or small, is quicker read by the caller. */
    reading->helpers = (struct ct_helpers){reading->items ? read_items : read_bytes, reading,
                                           .task_count = reading->items ? reading->count / ITEMS_IN_TASK
                                                                        : bytes / BYTES_IN_TASK};
    ct_helpers_start(&reading->helpers, source->reader.binary->owner->options->jobs);
}

static bool visit_unit(struct ct_source *source, size_t unit, const struct ct_source_visitor *visitor)
{
    char name[PATH_MAX];
    const struct ct_companion *split = &source->indexes[unit].split;
    const struct ct_dwarf_unit *split_unit = visitor->companion ? split_unit_of(source, unit) : NULL;
    if (split_unit && !visitor->companion(visitor->context, split->dwarf.sections.path,
                                          ct_split_cache_name(split, split_unit, name)))
        return false;
    struct ct_function_table *functions = visitor->function ? functions_of(source, unit) : NULL;
    for (size_t i = 0; functions && i < functions->functions.count; i++)
        if (!visitor->function(visitor->context, ct_function_table_at(functions, i)))
            return false;
    struct ct_line_table *lines = &source->indexes[unit].lines;
    for (size_t i = 0, count; visitor->lines && i < ct_line_table_claims(lines)->count; i++) {
        const struct ct_line *rows = ct_line_table_rows(lines, &lines->claims.items[i], &count);
        if (count && !visitor->lines(visitor->context, rows, count))
            return false;
    }
    return true;
}

bool ct_source_visit(struct ct_source *source, const struct ct_source_visitor *visitor)
{
    char name[PATH_MAX];
    if (visitor->companion && source->dwarf.supplement &&
        !visitor->companion(visitor->context, source->supplement.file.path,
                            ct_supplement_cache_name(source->file, name)))
        return false;
    for (size_t i = 0; source->indexes && i < source->dwarf.units.count; i++)
        if (source->indexes[i].lines.unit && !visit_unit(source, i, visitor))
            return false;
    return true;
}
