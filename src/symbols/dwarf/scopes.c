#include "symbols/dwarf/scopes.h"

#include "symbols/dwarf/companions.h"
#include "symbols/function_symbols.h"
#include "symbols/symbols.h"

#define NO_SCOPE UINT32_MAX

enum { LONGEST_CHAIN = 16 }; /* of references from one entry to another, which may form a circle */

/* Keeps the claims from FIRST on as far as they are in HOLDING. Returns whether any is. */
static bool keep_held(ct_claims *claims, size_t first, struct ct_holding *holding)
{
    size_t kept = first;
    for (size_t i = first; i < claims->count; i++)
        if (ct_holding_clip(holding, claims->items[i].start, &claims->items[i].end))
            claims->items[kept++] = claims->items[i];
    claims->count = kept;
    return kept > first;
}

/* clang's ID for a split unit leaves out sizes and lines, so a later build's file can have the same. Such a
 * file disagrees with the symbols. BOLT gives those sizes of its own. */
static void check_sizes(const struct ct_dwarf_unit *unit, const ct_claims *claims, size_t first)
{
    struct ct_binary_state *binary = ct_dwarf_reader_of(unit)->binary;
    for (size_t i = first; i < claims->count; i++) {
        const struct ct_claim *claim = &claims->items[i];
        const struct ct_symbol *symbol = ct_binary_symbol(&binary->binary, claim->start);
        if (symbol && symbol->is_function && symbol->start == claim->start && symbol->end != claim->end &&
            !ct_file_section(&binary->file, ".note.bolt_info", &(struct ct_section){0}))
            ct_dwarf_stale(unit->skeleton, unit->file->sections.path);
    }
}

void ct_function_table_open(struct ct_function_table *table, struct ct_dwarf_unit *unit,
                            struct ct_line_table *lines)
{
    *table = (struct ct_function_table){.unit = unit, .lines = lines};
    struct ct_holding code = lines->code;
    struct ct_dwarf_reader *reader = ct_dwarf_reader_of(unit);
    struct ct_dwarf_walk walk = ct_dwarf_walk_from(unit, unit->root);
    struct ct_dwarf_entry entry;
    while (ct_cursor_left(&walk.cursor)) {
        uint64_t offset = ct_dwarf_walk_offset(&walk);
        const struct ct_abbreviation *abbreviation = ct_dwarf_next(&walk);
        if (!abbreviation)
            continue;
        if (abbreviation->tag == DW_TAG_subprogram &&
            (abbreviation->attributes & (1U << CT_AT_LOW_PC | 1U << CT_AT_RANGES))) {
            ct_dwarf_read(&walk, abbreviation, &entry);
            if (!ct_dwarf_allocated(reader, CT_RESERVE(table->functions, 1)))
                break;
            size_t first = table->claims.count;
            ct_claim_entry(&table->claims, &entry, table->functions.count);
            if (unit->skeleton)
                check_sizes(unit, &table->claims, first);
            if (keep_held(&table->claims, first, &code))
                table->functions.items[table->functions.count++] =
                    (struct ct_listed_function){.offset = offset};
        } else if (abbreviation->tag == DW_TAG_inlined_subroutine &&
                   (abbreviation->attributes >> CT_AT_SIBLING & 1)) {
            /* Functions are defined inside others, but not inside their inlined copies. */
            ct_dwarf_read(&walk, abbreviation, &entry);
            ct_dwarf_skip_children(&walk, &entry);
        } else {
            ct_dwarf_skip(&walk, abbreviation);
        }
    }
    if (walk.cursor.overrun)
        ct_dwarf_damaged(&unit->file->sections, CT_DEBUG_INFO);
    ct_claims_settle(&table->claims, reader);
}

/* Finds the entry that has ATTRIBUTE: ENTRY, or one that it is a copy or the definition of. */
static bool inherit(struct ct_dwarf_entry *entry, enum ct_dwarf_attribute attribute)
{
    for (size_t i = 0; i < LONGEST_CHAIN && !ct_dwarf_has(entry, attribute); i++)
        if (!ct_dwarf_follow(entry, CT_AT_ORIGIN, entry))
            break;
    return ct_dwarf_has(entry, attribute);
}

static uint32_t line_of_class(struct ct_dwarf_entry entry)
{
    if (!inherit(&entry, CT_AT_OBJECT_POINTER) || !ct_dwarf_follow(&entry, CT_AT_OBJECT_POINTER, &entry) ||
        !inherit(&entry, CT_AT_TYPE))
        return 0;
    for (size_t i = 0; i < LONGEST_CHAIN && ct_dwarf_follow(&entry, CT_AT_TYPE, &entry); i++)
        if (entry.tag == DW_TAG_structure_type || entry.tag == DW_TAG_class_type)
            return inherit(&entry, CT_AT_DECL_LINE) ? (uint32_t)ct_dwarf_number(&entry, CT_AT_DECL_LINE) : 0;
    return 0;
}

/* With link-time optimisation an entry can be another unit's, and its file is in that one's table. */
static const char *file_of(const struct ct_dwarf_entry *entry, enum ct_dwarf_attribute attribute)
{
    return ct_dwarf_has(entry, attribute) ? ct_dwarf_path(entry->unit, ct_dwarf_number(entry, attribute))
                                          : NULL;
}

static void describe(struct ct_scope *scope, const struct ct_dwarf_entry *own)
{
    const struct ct_dwarf_entry *entry = own;
    struct ct_dwarf_entry origin;
    bool has_line = false;
    for (size_t i = 0; i < LONGEST_CHAIN; i++, entry = &origin) {
        if (!scope->name)
            scope->name = ct_dwarf_text(entry, CT_AT_NAME);
        if (!scope->linkage_name)
            scope->linkage_name = ct_dwarf_text(entry, CT_AT_LINKAGE_NAME);
        if (!scope->declared.file)
            scope->declared.file = file_of(entry, CT_AT_DECL_FILE);
        if (!has_line)
            scope->declared.line = (uint32_t)ct_dwarf_number(entry, CT_AT_DECL_LINE);
        has_line |= ct_dwarf_has(entry, CT_AT_DECL_LINE);
        if (!ct_dwarf_follow(entry, CT_AT_ORIGIN, &origin))
            break;
    }
    if (!scope->name)
        scope->name = scope->linkage_name ? scope->linkage_name : "";
    if (!scope->linkage_name)
        scope->linkage_name = scope->name;
    scope->class_line = scope->declared.line ? 0 : line_of_class(*own);
}

/* DWARF does not say which part of a split function it starts in, and clang lists that one last. Without
 * symbols, it is the part in which the prologue ends. */
static uint64_t entry_among(const ct_claims *parts, struct ct_line_table *lines)
{
    if (parts->count == 1)
        return parts->items[0].start;
    CT_EACH (part, *parts) {
        const struct ct_symbol *symbol =
            ct_binary_symbol(&ct_dwarf_reader_of(lines->unit)->binary->binary, part->start);
        if (symbol && symbol->start == part->start && !ct_is_function_part(symbol->raw_name))
            return part->start;
    }
    CT_EACH (part, *parts)
        for (const struct ct_line *row = ct_line_table_at(lines, part->start); row && row->start < part->end;
             row++)
            if (row->ends_prologue)
                return part->start;
    return parts->items[0].start;
}

struct function_reader {
    struct ct_dwarf_reader *reader;
    struct ct_line_table *lines;
    struct ct_holding code; /* the function's */
    CT_VEC(struct ct_scope) scopes;
    CT_VEC(uint32_t) callers; /* of each scope */
    ct_claims ranges;
    CT_VEC(struct ct_scope_span) spans;
};

/* The new scope's index, or NO_SCOPE if it has no code here. CALLER is NO_SCOPE unless it is inlined. */
static uint32_t add_scope(struct function_reader *self, const struct ct_dwarf_entry *entry, bool has_children,
                          uint32_t caller)
{
    size_t index = self->scopes.count, first = self->ranges.count;
    ct_claim_entry(&self->ranges, entry, index);
    bool has_code = keep_held(&self->ranges, first, &self->code);
    /* An inlined copy that was optimised away can still be the caller of one that was not. */
    if (!has_code && (caller == NO_SCOPE || !has_children))
        return NO_SCOPE;
    if (!ct_dwarf_allocated(self->reader, index < NO_SCOPE && CT_RESERVE(self->scopes, 1) &&
                                              CT_PUSH(self->callers, caller))) {
        self->ranges.count = first;
        return NO_SCOPE;
    }
    struct ct_scope *scope = &self->scopes.items[self->scopes.count++];
    *scope = (struct ct_scope){0};
    describe(scope, entry);
    if (!ct_dwarf_address(entry, CT_AT_ENTRY_PC, &scope->entry) && has_code)
        scope->entry =
            caller == NO_SCOPE ? entry_among(&self->ranges, self->lines) : self->ranges.items[first].start;
    if (caller != NO_SCOPE) {
        scope->depth = self->scopes.items[caller].depth + 1;
        scope->call = (struct ct_source_location){file_of(entry, CT_AT_CALL_FILE),
                                                  (uint32_t)ct_dwarf_number(entry, CT_AT_CALL_LINE),
                                                  (uint32_t)ct_dwarf_number(entry, CT_AT_DISCRIMINATOR)};
    }
    return (uint32_t)index;
}

static void read_scopes(struct function_reader *self, struct ct_dwarf_walk walk)
{
    CT_VEC(uint32_t) enclosing = {0};
    uint32_t current = NO_SCOPE;
    struct ct_dwarf_entry entry;
    do {
        const struct ct_abbreviation *abbreviation = ct_dwarf_next(&walk);
        if (!abbreviation) {
            current = enclosing.count ? enclosing.items[--enclosing.count] : NO_SCOPE;
            continue;
        }
        uint32_t inner = abbreviation->tag == DW_TAG_subprogram ? NO_SCOPE : current;
        if (!enclosing.count || (abbreviation->tag == DW_TAG_inlined_subroutine && current != NO_SCOPE)) {
            ct_dwarf_read(&walk, abbreviation, &entry);
            inner = add_scope(self, &entry, abbreviation->has_children, current);
        } else {
            ct_dwarf_skip(&walk, abbreviation);
        }
        if (!abbreviation->has_children)
            continue;
        if (!ct_dwarf_allocated(self->reader, CT_PUSH(enclosing, current)))
            break;
        current = inner;
    } while (enclosing.count && ct_cursor_left(&walk.cursor));
    free(enclosing.items);
}

static void add_span(struct function_reader *self, uint64_t start, uint64_t end, size_t scope)
{
    struct ct_scope_span span = {start, end, &self->scopes.items[scope]};
    struct ct_scope_span *last = self->spans.count ? &self->spans.items[self->spans.count - 1] : NULL;
    if (self->spans.count && last->end == start && last->scope == span.scope)
        last->end = end;
    else
        ct_dwarf_allocated(self->reader, CT_PUSH(self->spans, span));
}

/* Sweeps over the ranges with a stack of those that are open, kept in the part of the array already passed.
 */
static void flatten_ranges(struct function_reader *self)
{
    ct_claims_sort(&self->ranges);
    struct ct_claim *ranges = self->ranges.items;
    size_t open = 0;
    uint64_t done = 0;
    for (size_t i = 0; i <= self->ranges.count; i++) {
        uint64_t limit = i < self->ranges.count ? ranges[i].start : UINT64_MAX;
        while (open && done < limit) {
            const struct ct_claim *innermost = &ranges[open - 1];
            uint64_t end = CT_MIN(innermost->end, limit);
            if (done < end)
                add_span(self, done, end, innermost->owner);
            done = CT_MAX(done, end);
            open -= innermost->end <= done;
        }
        done = limit;
        if (i < self->ranges.count)
            ranges[open++] = ranges[i];
    }
}

static struct ct_source_function read_function(const struct ct_function_table *table, size_t index)
{
    struct ct_dwarf_unit *unit = table->unit;
    struct function_reader self = {ct_dwarf_reader_of(unit), table->lines,
                                   .code = {&table->claims, .owner = index}};
    read_scopes(&self, ct_dwarf_walk_from(unit, table->functions.items[index].offset));
    for (size_t i = 1; i < self.scopes.count; i++)
        self.scopes.items[i].caller = &self.scopes.items[self.callers.items[i]];
    flatten_ranges(&self);
    free(self.callers.items);
    free(self.ranges.items);
    return (struct ct_source_function){self.scopes.items, self.scopes.count, self.spans.items,
                                       self.spans.count, unit->producer ? unit->producer : ""};
}

const struct ct_source_function *ct_function_table_at(struct ct_function_table *table, size_t index)
{
    struct ct_listed_function *listed = &table->functions.items[index];
    if (ct_once_begin(&listed->read)) {
        listed->function = read_function(table, index);
        ct_once_end(&listed->read);
    }
    return &listed->function;
}

void ct_function_table_clear(struct ct_function_table *table)
{
    CT_EACH (listed, table->functions) {
        free((void *)listed->function.scopes);
        free((void *)listed->function.spans);
    }
    free(table->functions.items);
    free(table->claims.items);
}
