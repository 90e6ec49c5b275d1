/* Attributes instruction counts to source lines. For LLVM the rules are those of llvm-profgen. */
#include "analysis/source/source_counts.h"

#include "base/search.h"
#include "base/text.h"
#include "image/binaries.h"
#include "symbols/source.h"
#include "symbols/symbols.h"

enum { DEEPEST_INLINING = 1024 }; /* bounds the recursion here and in the writers */

enum {
    FIRST_GCC_WITH_DISCRIMINATORS = 13, /* earlier ones write some, and read none */
    FIRST_GCC_WITH_COPIES = 16,
    GCC_VERSIONS = 100,
};

struct known_function {
    const struct ct_source_function *function;
    size_t first;         /* of its scopes' indices */
    unsigned gcc_version; /* that built it, or 0 */
    bool is_counted;
};

/* GCC's copies of one line add up. */
struct line_copy {
    struct copy_of_line {
        const struct ct_scope *scope;
        uint32_t line, discriminator;
    } key;
    uint64_t count;
};

struct known_name {
    const char *raw, *name;
};

struct builder {
    struct ct_source_counts *result;
    const struct ct_binary_counts *counts;
    struct ct_source *source;
    enum ct_compiler compiler;
    struct ct_source_marks *marks;
    ct_instruction_counts instructions;
    struct ct_table known;    /* of known_function */
    CT_VEC(uint32_t) indices; /* for each scope of those, its index in the result plus one, or 0 */
    struct ct_table names;    /* of known_name */
    CT_VEC(char) text;
    unsigned wanted_gcc;
    uint64_t by_gcc[GCC_VERSIONS]; /* instructions that ran, by the version that built them */
    struct ct_table copies;        /* of line_copy, in the current function */
};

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

/* From version 16 it has 8 bits for the statement, 7 for COPIES, and then a number for each copy of the code.
 */
static uint32_t gcc_discriminator(const struct builder *builder, const struct known_function *known,
                                  uint32_t packed, uint32_t *copies)
{
    if (known->gcc_version >= FIRST_GCC_WITH_COPIES) {
        *copies = CT_MAX(packed >> 8 & 0x7f, 1);
        packed &= 0xff;
    }
    unsigned oldest =
        builder->wanted_gcc ? CT_MIN(builder->wanted_gcc, known->gcc_version) : known->gcc_version;
    return oldest >= FIRST_GCC_WITH_DISCRIMINATORS ? packed & 0xffff : 0;
}

/* Where LOCATION is in SCOPE, whose function is FUNCTION. COPIES gets how many passes of a loop the compiler
 * made one pass of this code stand for. */
static struct ct_position position_of(const struct builder *builder, const struct known_function *known,
                                      uint32_t function, const struct ct_scope *scope,
                                      struct ct_source_location location, uint32_t *copies)
{
    bool for_gcc = builder->compiler == CT_FOR_GCC;
    uint32_t declared = for_gcc && !scope->declared.line ? scope->class_line : scope->declared.line;
    struct ct_position at = {function, (location.line - declared) & 0xffff, 0, 0};
    *copies = 1;
    if (for_gcc) {
        at.discriminator = gcc_discriminator(builder, known, location.discriminator, copies);
        return at;
    }
    at.discriminator = location.discriminator;
    if (builder->result->is_flow_sensitive)
        return at;
    at.discriminator = unpack(&location.discriminator);
    uint32_t factor = unpack(&location.discriminator);
    *copies = CT_MAX(factor, 1);
    return at;
}

/* From a producer such as "GNU C17 12.2.0 -O2". */
static unsigned gcc_version_of(const char *producer)
{
    const char *space = strncmp(producer, "GNU ", 4) == 0 && strncmp(producer, "GNU AS ", 7) != 0
                            ? strchr(producer + 4, ' ')
                            : NULL;
    unsigned long version = space ? strtoul(space, NULL, 10) : 0;
    return version < GCC_VERSIONS ? (unsigned)version : 0;
}

/* Adding one may move the others. NULL when memory runs out. */
static struct known_function *know(struct builder *builder, const struct ct_source_function *function)
{
    bool is_new;
    struct known_function *known = ct_table_add(&builder->known, &function, &is_new);
    if (!known || !is_new)
        return known;
    known->first = builder->indices.count;
    known->gcc_version = gcc_version_of(function->producer);
    return CT_REACH(builder->indices, known->first + function->scope_count - 1) ? known : NULL;
}

/* The index of SCOPE's function, which is added with its callers. CT_NO_FUNCTION when memory runs out. */
static uint32_t function_of(struct builder *builder, const struct known_function *known,
                            const struct ct_scope *scope)
{
    if (!known)
        return CT_NO_FUNCTION;
    uint32_t *index = &builder->indices.items[known->first + (size_t)(scope - known->function->scopes)];
    if (*index)
        return *index - 1;
    struct ct_position at = {.function = CT_NO_FUNCTION};
    if (scope->caller) {
        uint32_t caller = function_of(builder, known, scope->caller), copies;
        if (caller == CT_NO_FUNCTION)
            return CT_NO_FUNCTION;
        at = position_of(builder, known, caller, scope->caller, scope->call, &copies);
    }
    const char *name = name_of(builder, scope);
    *index = name ? ct_source_counts_function(builder->result, at, name) + 1 : 0;
    return *index - 1;
}

/* Instructions in a row that have no source line, in one symbol or in none. */
struct bare_code {
    const struct ct_symbol *symbol;
    uint64_t address, count;
};

static void note_bare(struct builder *builder, struct bare_code *bare,
                      const struct ct_instruction_count *instruction)
{
    struct ct_source_counts *result = builder->result;
    const struct ct_symbol *symbol = ct_binary_symbol(builder->counts->binary, instruction->address);
    if (!bare->count || symbol != bare->symbol)
        *bare = (struct bare_code){symbol, instruction->address, 0};
    bare->count = ct_saturating_add(bare->count, instruction->count);
    if (bare->count > result->hottest_bare.count) {
        result->hottest_bare.address = bare->address;
        result->hottest_bare.count = bare->count;
    }
}

/* How far a pass over a function's code has got. */
struct progress {
    const struct known_function *known;
    uint64_t address;
    const struct ct_line *row;
    size_t instruction;
};

/* A line has the count of its most frequent instruction. For GCC that goes for each copy, and the copies add
 * up. */
static bool raise_line(struct builder *builder, const struct progress *progress, struct ct_line_count *line,
                       struct copy_of_line key, uint64_t count)
{
    if (builder->compiler == CT_FOR_LLVM) {
        line->count = CT_MAX(line->count, count);
        return true;
    }
    /* Two statements of a line are not copies, even where they count as one. */
    key.discriminator =
        line->at.discriminator |
        (progress->known->gcc_version >= FIRST_GCC_WITH_COPIES ? key.discriminator >> 15 << 16 : 0);
    struct line_copy *copy = ct_table_add(&builder->copies, &key, NULL);
    if (copy && count > copy->count) {
        line->count = ct_saturating_add(line->count, count - copy->count);
        copy->count = count;
    }
    return copy != NULL;
}

static bool count_span(struct builder *builder, const struct ct_scope_span *span, struct progress *progress)
{
    struct ct_source_counts *result = builder->result;
    uint32_t index = function_of(builder, progress->known, span->scope), copies;
    if (index == CT_NO_FUNCTION)
        return false;
    struct ct_function_count *function = ct_table_at(&result->functions, index);
    const struct ct_instruction_count *ran = builder->instructions.items;
    size_t next = progress->instruction, count = builder->instructions.count;
    if (span->start != progress->address)
        next = span->start ? ct_count_up_to(ran, count, sizeof *ran, span->start - 1) : 0;
    for (uint64_t address = span->start; address < span->end;) {
        const struct ct_line *row = ct_source_line_after(builder->source, progress->row, address);
        progress->row = row;
        /* Code without a row counts as line 0. */
        uint64_t end = row ? row->end : ct_source_next_rows(builder->source, address);
        address = CT_MIN(end, span->end);
        struct ct_source_location location = row ? row->location : (struct ct_source_location){0};
        struct ct_position at = position_of(builder, progress->known, index, span->scope, location, &copies);
        struct ct_line_count *line = ct_table_add(&result->lines, &at, NULL);
        if (!line)
            return false;
        uint64_t most = 0;
        for (; next < count && ran[next].address < address; next++) {
            uint64_t times = ran[next].count;
            if (!ct_source_mark(builder->marks,
                                (struct ct_source_mark){ran[next].address, at, copies, false}))
                return false;
            most = CT_MAX(most, ct_saturating_multiply(times, copies));
            function->total =
                ct_saturating_add(function->total, ct_saturating_multiply(times, ran[next].size));
            result->attributed = ct_saturating_add(result->attributed, times);
        }
        if (most > 0 &&
            !raise_line(builder, progress, line,
                        (struct copy_of_line){span->scope, location.line, location.discriminator}, most))
            return false;
    }
    progress->instruction = next;
    progress->address = span->end;
    return true;
}

/* Counts all its code: a zero tells the compiler that a line is cold. */
static bool count_function(struct builder *builder, const struct ct_source_function *function)
{
    struct known_function *known = know(builder, function);
    if (!known || known->is_counted)
        return known;
    known->is_counted = true;
    uint64_t before = builder->result->attributed;
    struct progress progress = {.known = known};
    for (const struct ct_scope_span *span = function->spans; span < function->spans + function->span_count;
         span++)
        if (span->scope->depth <= DEEPEST_INLINING && !count_span(builder, span, &progress))
            return false;
    builder->by_gcc[known->gcc_version] += builder->result->attributed - before;
    ct_table_clear(&builder->copies);
    return true;
}

/* The function at ADDRESS, if it has lines. */
static const struct ct_source_function *function_at(const struct builder *builder, uint64_t address)
{
    const struct ct_source_function *function = ct_source_function_at(builder->source, address);
    return function && ct_source_line(builder->source, function->scopes->entry) ? function : NULL;
}

static bool count_instructions(struct builder *builder)
{
    struct bare_code bare = {0};
    const struct ct_source_function *function = NULL;
    uint64_t end = 0;
    CT_EACH (instruction, builder->instructions) {
        builder->result->instructions = ct_saturating_add(builder->result->instructions, instruction->count);
        if (instruction->address >= end) {
            function = function_at(builder, instruction->address);
            end = ct_source_function_end(builder->source, instruction->address);
            if (function && !count_function(builder, function))
                return false;
        }
        if (!function)
            note_bare(builder, &bare, instruction);
    }
    return true;
}

/* Whether a jump from FROM to CALLEE's first instruction stays within one call of the source's function. */
static bool is_internal(const struct builder *builder, const struct ct_count *edge,
                        const struct ct_source_function *from, const struct ct_source_function *callee)
{
    return builder->compiler == CT_FOR_GCC && from == callee && !(edge->flags & CT_IS_CALL) &&
           builder->instructions.items[0].isa != CT_ISA_OTHER;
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
    const struct ct_source_function *callee = ct_source_function_at(builder->source, edge->to);
    if (!callee || callee->scopes->entry != edge->to)
        return true;
    const struct ct_source_function *caller = ct_source_function_at(builder->source, edge->from);
    if (is_internal(builder, edge, caller, callee))
        return true;
    uint32_t index = function_of(builder, know(builder, callee), callee->scopes), copies;
    if (index == CT_NO_FUNCTION || !ct_source_mark_call(builder->marks, edge, index))
        return false;
    struct ct_function_count *function = ct_table_at(&result->functions, index);
    function->entries = ct_saturating_add(function->entries, edge->count);
    const char *name = function->name;
    const struct ct_scope *from = ct_source_scope(builder->source, edge->from, NULL);
    if (!from || from->depth > DEEPEST_INLINING || !is_listed(builder, edge))
        return true;

    const struct ct_line *row = ct_source_line(builder->source, edge->from);
    const struct known_function *known = know(builder, caller);
    if (!known)
        return false;
    struct ct_position at = position_of(builder, known, function_of(builder, known, from), from,
                                        row ? row->location : (struct ct_source_location){0}, &copies);
    return at.function != CT_NO_FUNCTION && ct_source_counts_add_call(result, at, name, edge->count);
}

static bool count_all(struct builder *builder)
{
    if (!count_instructions(builder))
        return false;
    CT_EACH (edge, builder->counts->edges) {
        if (builder->result->attributed && !count_call(builder, edge))
            return false;
    }
    unsigned busiest = 0;
    for (unsigned version = 1; version < GCC_VERSIONS; version++)
        if (builder->by_gcc[version] > (busiest ? builder->by_gcc[busiest] : 0))
            busiest = version;
    builder->result->gcc_version = builder->wanted_gcc ? builder->wanted_gcc : busiest;
    return ct_source_counts_link(builder->result, builder->compiler);
}

/* This looks in the file's own table, which is quicker than loading its symbols. */
static bool defines_flow_marker(const struct ct_file *file, uint32_t table)
{
    struct ct_elf_symbols symbols = ct_file_symbols(file, table);
    struct ct_elf_symbol symbol;
    for (size_t i = 0; ct_elf_symbol_at(&symbols, i, &symbol); i++)
        if (GELF_ST_TYPE(symbol.entry.st_info) == STT_OBJECT &&
            strcmp(symbol.name, "__llvm_fs_discriminator__") == 0)
            return true;
    return false;
}

static bool is_flow_sensitive(struct ct_binary *binary)
{
    const struct ct_binary_state *state = ct_binary_located(binary);
    return defines_flow_marker(&state->file, SHT_SYMTAB) ||
           defines_flow_marker(&state->debug_file, SHT_SYMTAB) ||
           defines_flow_marker(&state->file, SHT_DYNSYM);
}

static bool build(struct ct_source_counts *result, const struct ct_binary_counts *counts,
                  enum ct_compiler compiler, unsigned gcc_version, struct ct_source_marks *marks,
                  struct ct_error *error)
{
    if (!ct_source_counts_start(result))
        return ct_fail_memory(error);
    struct builder builder = {result,
                              counts,
                              ct_binary_source(counts->binary),
                              compiler,
                              marks,
                              .wanted_gcc = gcc_version,
                              .copies = CT_TABLE(struct copy_of_line, struct line_copy),
                              .known = CT_TABLE(void *, struct known_function),
                              .names = CT_TABLE(void *, struct known_name)};
    if (!builder.source)
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "%s has no debug information; build it with -g and record again, or name the unstripped "
            "file with `binary`",
            counts->path);
    result->is_flow_sensitive = compiler == CT_FOR_LLVM && is_flow_sensitive(counts->binary);
    struct ct_source_reading reading = {builder.source, counts->runs.items, counts->runs.count,
                                        .item_size = sizeof *counts->runs.items};
    ct_source_read_ahead(&reading);
    bool done = ct_counts_expand(counts, &builder.instructions, error) &&
                (count_all(&builder) || ct_fail_memory(error));
    ct_helpers_stop(&reading.helpers);
    done = done && ct_source_check(builder.source, error);
    free(builder.instructions.items);
    free(builder.text.items);
    ct_table_clear(&builder.copies);
    free(builder.indices.items);
    ct_table_clear(&builder.known);
    ct_table_clear(&builder.names);
    if (done && !result->attributed)
        return ct_fail(error, CT_ERROR_EMPTY,
                       "none of the code that ran in %s has debug information; build all of it with -g",
                       counts->path);
    return done;
}

bool ct_source_counts_build(struct ct_source_counts *result, const struct ct_binary_counts *counts,
                            enum ct_compiler compiler, struct ct_source_marks *marks, struct ct_error *error)
{
    return build(result, counts, compiler, 0, marks, error);
}

bool ct_gcc_counts_build(struct ct_source_counts *result, const struct ct_binary_counts *counts,
                         unsigned version, struct ct_error *error)
{
    return build(result, counts, CT_FOR_GCC, version, NULL, error);
}
