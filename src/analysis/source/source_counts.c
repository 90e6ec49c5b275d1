/* Attributes instruction counts to source lines. For LLVM the rules are those of llvm-profgen. */
#include "analysis/source/source_counts.h"

#include "base/search.h"
#include "base/text.h"
#include "image/binaries.h"
#include "symbols/source.h"
#include "symbols/symbols.h"

enum { DEEPEST_INLINING = 1024 }; /* bounds the recursion here and in the writers */

struct scope_entry {
    const struct ct_scope *scope;
    uint32_t function;
};

struct known_name {
    const char *raw, *name;
};

struct builder {
    struct ct_source_counts *result;
    const struct ct_binary_counts *counts;
    struct ct_source *source;
    enum ct_compiler compiler;
    ct_instruction_counts instructions;
    struct ct_table units;  /* those that ran */
    struct ct_table scopes; /* of scope_entry */
    struct ct_table names;  /* of known_name */
    CT_VEC(char) text;
};

static const struct ct_scope *scope_at(const struct builder *builder, uint64_t address, uint64_t *end)
{
    const struct ct_scope *scope = ct_source_scope(builder->source, address, end);
    return scope && scope->depth <= DEEPEST_INLINING ? scope : NULL;
}

static const struct ct_scope *root_of(const struct ct_scope *scope)
{
    while (scope->caller)
        scope = scope->caller;
    return scope;
}

static const char *add_name(struct builder *builder, const char *name)
{
    /* GCC looks a clone such as "f.isra.0" up as "f". */
    size_t length = strcspn(name, builder->compiler == CT_FOR_GCC ? "." : "");
    if (!length)
        return ct_names_add(&builder->result->names, "?", 1);
    if (!CT_RESERVE(builder->text, length + 1))
        return NULL;
    char *text = builder->text.items;
    memcpy(text, name, length);
    text[length] = '\0';
    ct_make_printable(text);
    return ct_names_add(&builder->result->names, text, length);
}

static const char *name_of(struct builder *builder, const struct ct_scope *scope)
{
    const char *raw = scope->linkage_name;
    /* GCC gives static C++ functions no linkage name in DWARF, but needs it to promote a call to one. */
    if (builder->compiler == CT_FOR_GCC && !scope->caller && strcmp(raw, scope->name) == 0) {
        const struct ct_symbol *symbol = ct_binary_symbol(builder->counts->binary, scope->entry);
        if (symbol && symbol->start == scope->entry && strncmp(symbol->raw_name, "_Z", 2) == 0)
            raw = symbol->raw_name;
    }
    struct known_name *known = ct_table_add(&builder->names, &raw, NULL);
    if (known && !known->name)
        known->name = add_name(builder, raw);
    return known ? known->name : NULL;
}

/* LLVM packs several numbers into a discriminator, each in 1, 7 or 14 bits. Takes the lowest off. */
static uint32_t unpack(uint32_t *packed)
{
    uint32_t bits = *packed;
    if (bits & 1) {
        *packed >>= 1;
        return 0;
    }
    bool is_long = bits & 0x40;
    *packed >>= is_long ? 14 : 7;
    return (bits >> 1 & 0x1f) | (is_long ? bits >> 2 & 0xfe0 : 0);
}

/* Where LOCATION is in SCOPE, whose function is FUNCTION. COPIES gets how many passes of a loop the compiler
 * made one pass of this code stand for. */
static struct ct_position position_of(const struct builder *builder, uint32_t function,
                                      const struct ct_scope *scope, struct ct_source_location location,
                                      uint32_t *copies)
{
    bool for_gcc = builder->compiler == CT_FOR_GCC;
    uint32_t declared = for_gcc && !scope->declared.line ? scope->class_line : scope->declared.line;
    struct ct_position at = {function, (location.line - declared) & 0xffff, 0, 0};
    *copies = 1;
    if (for_gcc)
        return at;
    at.discriminator = unpack(&location.discriminator);
    uint32_t factor = unpack(&location.discriminator);
    *copies = CT_MAX(factor, 1);
    return at;
}

/* The index of SCOPE's function, which is added with its callers. CT_NO_FUNCTION when memory runs out. */
static uint32_t function_of(struct builder *builder, const struct ct_scope *scope)
{
    struct scope_entry *known = ct_table_find(&builder->scopes, &scope);
    if (known)
        return known->function;
    struct ct_position at = {.function = CT_NO_FUNCTION};
    if (scope->caller) {
        uint32_t caller = function_of(builder, scope->caller), copies;
        if (caller == CT_NO_FUNCTION)
            return CT_NO_FUNCTION;
        at = position_of(builder, caller, scope->caller, scope->call, &copies);
    }
    const char *name = name_of(builder, scope);
    if (!name)
        return CT_NO_FUNCTION;
    at.name = ct_name_number(name);
    struct ct_function_count *function = ct_table_add(&builder->result->functions, &at, NULL);
    if (!function || !(known = ct_table_add(&builder->scopes, &scope, NULL)))
        return CT_NO_FUNCTION;
    function->name = name;
    return known->function = (uint32_t)ct_table_index(&builder->result->functions, function);
}

/* Adds the functions that ran, and notes their units. */
static bool find_functions(struct builder *builder)
{
    uint64_t end = 0;
    CT_EACH (instruction, builder->instructions) {
        builder->result->instructions = ct_saturating_add(builder->result->instructions, instruction->count);
        if (instruction->address < end)
            continue;
        const struct ct_scope *scope = scope_at(builder, instruction->address, &end);
        if (!scope)
            continue;
        const struct ct_source_unit *unit = ct_source_unit_at(builder->source, instruction->address);
        if (unit->line_count &&
            (function_of(builder, scope) == CT_NO_FUNCTION || !ct_table_add(&builder->units, &unit, NULL)))
            return false;
    }
    return true;
}

/* How far a pass over a unit's code has got. */
struct progress {
    const struct ct_line *row, *rows_end;
    size_t instruction;
};

/* ADDRESS does not go backwards from call to call. */
static const struct ct_line *row_at(struct progress *progress, uint64_t address)
{
    while (progress->row < progress->rows_end && progress->row->end <= address)
        progress->row++;
    return progress->row < progress->rows_end && progress->row->start <= address ? progress->row : NULL;
}

static bool count_span(struct builder *builder, const struct ct_scope_span *span, struct progress *progress)
{
    struct ct_source_counts *result = builder->result;
    uint32_t index = function_of(builder, span->scope), copies;
    if (index == CT_NO_FUNCTION)
        return false;
    struct ct_function_count *function = ct_table_at(&result->functions, index);
    const struct ct_instruction_count *ran = builder->instructions.items;
    size_t next = progress->instruction, count = builder->instructions.count;
    if (next < count && ran[next].address < span->start)
        next = ct_count_up_to(ran, count, sizeof *ran, span->start - 1);
    for (uint64_t address = span->start; address < span->end;) {
        const struct ct_line *row = row_at(progress, address);
        if (row)
            address = CT_MIN(row->end, span->end);
        else /* Code without a row counts as line 0, an instruction at a time. */
            address = next < count ? CT_MIN(ran[next].address + 1, span->end) : span->end;
        struct ct_source_location location = row ? row->location : (struct ct_source_location){0};
        struct ct_position at = position_of(builder, index, span->scope, location, &copies);
        struct ct_line_count *line = ct_table_add(&result->lines, &at, NULL);
        if (!line)
            return false;
        for (; next < count && ran[next].address < address; next++) {
            uint64_t times = ran[next].count;
            line->count = CT_MAX(line->count, ct_saturating_multiply(times, copies));
            function->total =
                ct_saturating_add(function->total, ct_saturating_multiply(times, ran[next].size));
            result->attributed = ct_saturating_add(result->attributed, times);
        }
    }
    progress->instruction = next;
    return true;
}

/* Counts all the code of each function that ran: a zero tells the compiler that a line is cold. */
static bool count_unit(struct builder *builder, const struct ct_source_unit *unit)
{
    const struct ct_scope *root = NULL;
    bool root_ran = false;
    struct progress progress = {unit->lines, unit->lines + unit->line_count, 0};
    for (size_t i = 0; i < unit->span_count; i++) {
        const struct ct_scope_span *span = &unit->spans[i];
        if (span->scope->depth > DEEPEST_INLINING)
            continue;
        if (root_of(span->scope) != root) {
            root = root_of(span->scope);
            root_ran = ct_table_find(&builder->scopes, &root);
        }
        if (root_ran && !count_span(builder, span, &progress))
            return false;
    }
    return true;
}

/* Whether a jump from FROM to CALLEE's first instruction stays within one call of the source's function. */
static bool is_internal(const struct builder *builder, const struct ct_count *edge,
                        const struct ct_scope *from, const struct ct_scope *callee)
{
    return builder->compiler == CT_FOR_GCC && from && root_of(from) == callee &&
           !(edge->flags & CT_IS_CALL) && builder->instructions.items[0].isa != CT_ISA_OTHER;
}

/* GCC would take any callee on an indirect call's line for one of its targets. */
static bool is_listed(const struct builder *builder, const struct ct_count *edge)
{
    bool may_be_indirect = edge->flags == CT_IS_BRANCH && builder->instructions.items[0].isa == CT_ISA_OTHER;
    return builder->compiler == CT_FOR_LLVM || (edge->flags & CT_IS_INDIRECT) || may_be_indirect;
}

static bool count_call(struct builder *builder, const struct ct_count *edge)
{
    struct ct_source_counts *result = builder->result;
    const struct ct_scope *callee = scope_at(builder, edge->to, NULL);
    if (!callee || (callee = root_of(callee))->entry != edge->to)
        return true;
    const struct ct_scope *from = scope_at(builder, edge->from, NULL);
    if (is_internal(builder, edge, from, callee))
        return true;
    uint32_t index = function_of(builder, callee), copies;
    if (index == CT_NO_FUNCTION)
        return false;
    struct ct_function_count *function = ct_table_at(&result->functions, index);
    function->entries = ct_saturating_add(function->entries, edge->count);
    const char *name = function->name;
    if (!from || !is_listed(builder, edge))
        return true;

    const struct ct_line *row = ct_source_line(builder->source, edge->from);
    struct ct_position at = position_of(builder, function_of(builder, from), from,
                                        row ? row->location : (struct ct_source_location){0}, &copies);
    if (at.function == CT_NO_FUNCTION || !ct_table_add(&result->lines, &at, NULL))
        return false;
    at.name = ct_name_number(name);
    struct ct_call_count *call = ct_table_add(&result->calls, &at, NULL);
    if (!call)
        return false;
    call->callee = name;
    call->count = ct_saturating_add(call->count, edge->count);
    return true;
}

static bool count_all(struct builder *builder)
{
    if (!ct_names_add(&builder->result->names, "", 0) || !find_functions(builder))
        return false;
    for (size_t i = 0; i < builder->units.count; i++)
        if (!count_unit(builder, *(const struct ct_source_unit **)ct_table_at(&builder->units, i)))
            return false;
    CT_EACH (edge, builder->counts->edges) {
        if (builder->result->attributed && !count_call(builder, edge))
            return false;
    }
    return !ct_source_failed(builder->source) && ct_source_counts_link(builder->result, builder->compiler);
}

static bool has_pseudo_probes(struct ct_binary *binary)
{
    return ct_file_section(&ct_binary_located(binary)->file, ".pseudo_probe_desc", &(struct ct_section){0});
}

/* libdw refuses the line tables of such a build, whose discriminators pass 24 bits. This looks in the file's
 * own table, which is quicker than loading its symbols. */
static bool is_flow_sensitive(struct ct_binary *binary)
{
    struct ct_elf_symbols symbols = ct_file_symbols(&ct_binary_located(binary)->file, SHT_SYMTAB);
    struct ct_elf_symbol symbol;
    for (size_t i = symbols.count; i-- > 0;)
        if (ct_elf_symbol_at(&symbols, i, &symbol) && strcmp(symbol.name, "__llvm_fs_discriminator__") == 0)
            return true;
    return false;
}

bool ct_source_counts_build(struct ct_source_counts *result, const struct ct_binary_counts *counts,
                            enum ct_compiler compiler, struct ct_error *error)
{
    *result = (struct ct_source_counts){.functions = CT_TABLE(struct ct_position, struct ct_function_count),
                                        .lines = CT_TABLE(struct ct_position, struct ct_line_count),
                                        .calls = CT_TABLE(struct ct_position, struct ct_call_count)};
    struct builder builder = {result,
                              counts,
                              ct_binary_source(counts->binary),
                              compiler,
                              .units = CT_TABLE(void *, void *),
                              .scopes = CT_TABLE(void *, struct scope_entry),
                              .names = CT_TABLE(void *, struct known_name)};
    if (!builder.source)
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "%s has no debug information; build it with -g and record again, or name the unstripped "
            "file with --binary",
            counts->path);
    bool has_probes = has_pseudo_probes(counts->binary);
    if (has_probes || is_flow_sensitive(counts->binary))
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "%s was built with %s; write --format=llvm-ranges and pass that to llvm-profgen",
                       counts->path, has_probes ? "pseudo-probes" : "flow-sensitive discriminators");
    bool done = ct_counts_expand(counts, &builder.instructions, error) &&
                (count_all(&builder) || ct_fail_memory(error));
    free(builder.instructions.items);
    free(builder.text.items);
    ct_table_clear(&builder.units);
    ct_table_clear(&builder.scopes);
    ct_table_clear(&builder.names);
    if (done && !result->attributed)
        return ct_fail(
            error, CT_ERROR_EMPTY,
            "none of the code that ran in %s has debug information; build all of it with -g, and keep "
            "any .dwo files where the compiler left them",
            counts->path);
    return done;
}
