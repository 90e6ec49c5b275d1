/* A function's disassembly and source, with how often each instruction ran and where its branches went. */
#include "analysis/counts/execution.h"
#include "analysis/counts/loops.h"
#include "analysis/source/functions.h"
#include "base/text.h"
#include "format/report/parts.h"
#include "format/report/source_text.h"
#include "isa/instruction.h"
#include "symbols/disassemble.h"
#include "symbols/source.h"

#include <inttypes.h>
#include <stdio.h>

enum { TEXT_COLUMN = 42, TEXT_WIDTH = 36, MOST_TARGETS = 10 };

struct target {
    struct ct_binary *binary; /* NULL if unknown */
    uint64_t address, count;
};

struct listing {
    struct ct_writer *writer;
    const struct ct_report_options *options;
    bool exact;
    struct ct_selected_counts selected;
    uint64_t all_instructions;
    struct ct_disassembler *disassembler;
    struct ct_source_texts texts;
    CT_VEC(struct target) targets;
    size_t matches, listed;
    /* Of the current binary and function: */
    const struct ct_binary_counts *counts;
    ct_instruction_counts all_ran, ran; /* the second is a view of the first */
    uint64_t start, end, total;
    struct ct_loop *loops;
    struct ct_source_location location; /* last shown */
};

static void write_place(struct ct_writer *writer, struct ct_binary *binary, uint64_t address)
{
    const struct ct_symbol *symbol = ct_binary_symbol(binary, address);
    ct_write_text(writer, symbol ? ct_symbol_name(binary, symbol) : binary->name);
    if (!symbol || address != symbol->start)
        ct_writef(writer, "+0x%" PRIx64, symbol ? address - symbol->start : address);
}

static void write_source(struct listing *listing, uint64_t address)
{
    struct ct_binary *binary = listing->counts->binary;
    struct ct_source *source = ct_binary_source(binary);
    const struct ct_line *line = source ? ct_source_line(source, address) : NULL;
    if (!line || !line->location.file || !line->location.line ||
        (line->location.file == listing->location.file && line->location.line == listing->location.line))
        return;
    listing->location = line->location;
    const char *path = line->location.file, *slash = strrchr(path, '/');
    char name[1024];
    snprintf(name, sizeof name, "%s", slash && !listing->options->full_source_path ? slash + 1 : path);
    ct_make_printable(name);
    ct_writef(listing->writer, "%s:%u", name, line->location.line);
    const struct ct_scope *scope = ct_source_scope(source, address, NULL);
    if (scope && scope->caller)
        ct_writef(listing->writer, " (inlined %s)", ct_binary_demangle(binary, scope->linkage_name));
    const char *text = ct_source_text(&listing->texts, path, line->location.line);
    ct_writef(listing->writer, "%s%.200s\n", *text ? "  " : "", text);
}

static int heaviest_first(const void *left, const void *right)
{
    const struct target *a = left, *b = right;
    if (a->count != b->count)
        return CT_COMPARE(b->count, a->count);
    if (a->binary != b->binary)
        return !a->binary ? 1 : !b->binary ? -1 : CT_COMPARE(a->binary->number, b->binary->number);
    return CT_COMPARE(a->address, b->address);
}

/* Adds the targets in other binaries, of which there are COUNT in all. */
static bool gather_crossings(struct listing *listing, uint64_t from, uint64_t count)
{
    const struct ct_table *crossings = &listing->selected.crossings;
    for (size_t i = 0; i < crossings->count; i++) {
        const struct ct_crossing *crossing = ct_table_at(crossings, i);
        if (crossing->key.from != from || crossing->key.source != listing->counts->binary || !crossing->count)
            continue;
        count -= CT_MIN(count, crossing->count);
        if (!CT_PUSH(listing->targets,
                     (struct target){crossing->key.target, crossing->key.to, crossing->count}))
            return false;
    }
    return count == 0 || CT_PUSH(listing->targets, (struct target){.count = count});
}

static bool gather_targets(struct listing *listing, uint64_t from)
{
    const struct ct_count_list *edges = &listing->counts->edges;
    listing->targets.count = 0;
    for (size_t i = ct_count_list_search(edges, from); i < edges->count && edges->items[i].from == from;) {
        struct ct_count edge = ct_count_list_next(edges, &i);
        if (!(edge.to == CT_OUTSIDE
                  ? gather_crossings(listing, from, edge.count)
                  : CT_PUSH(listing->targets, (struct target){listing->counts->binary, edge.to, edge.count})))
            return false;
    }
    CT_SORT(listing->targets, heaviest_first);
    return true;
}

static bool write_targets(struct listing *listing, const struct ct_instruction_count *branch)
{
    struct ct_writer *writer = listing->writer;
    if (!gather_targets(listing, branch->address))
        return false;
    uint64_t total = 0;
    CT_EACH (target, listing->targets)
        total += target->count;
    /* A return's targets only say who called, and there can be very many. */
    size_t shown =
        branch->flags & CT_IS_RETURN ? CT_MIN(listing->targets.count, MOST_TARGETS) : listing->targets.count;
    for (size_t i = 0; i < shown; i++) {
        const struct target *target = &listing->targets.items[i];
        ct_writef(writer, "%*s-> %6.2f%% (%" PRIu64 ") ", TEXT_COLUMN, "", ct_percent(target->count, total),
                  target->count);
        if (target->binary)
            write_place(writer, target->binary, target->address);
        if (target->binary != listing->counts->binary)
            ct_writef(writer, target->binary ? " in %s" : "%s",
                      target->binary ? target->binary->name : "elsewhere");
        ct_write_text(writer, "\n");
    }
    if (shown < listing->targets.count)
        ct_writef(writer, "%*s-> and %zu more\n", TEXT_COLUMN, "", listing->targets.count - shown);
    return true;
}

static void write_loop(const struct listing *listing, const struct ct_instruction_count *first)
{
    const struct ct_loop *loop = &listing->loops[first - listing->ran.items];
    if (!listing->exact || loop->repeats == 0)
        return;
    uint64_t entries = first->count > loop->repeats ? first->count - loop->repeats : 1;
    ct_writef(listing->writer, "%*sloop: %.1f trips on average, entered %" PRIu64 " time%s\n",
              TEXT_COLUMN - 2, "",
              (double)(loop->tests_at_end ? first->count : loop->repeats) / (double)entries, entries,
              entries == 1 ? "" : "s");
}

/* Returns the instruction's size, or 0 when memory runs out. RAN is NULL if it did not. */
static size_t write_instruction(struct listing *listing, uint64_t address, enum ct_isa isa,
                                const struct ct_instruction_count *ran)
{
    struct ct_writer *writer = listing->writer;
    struct ct_binary *binary = listing->counts->binary;
    size_t available = 0;
    const uint8_t *code = ct_binary_code(binary, address, &available);
    char text[CT_DISASSEMBLY_SIZE] = "";
    enum ct_syntax syntax = isa == CT_ISA_OTHER ? CT_SYNTAX_X86_64 : (enum ct_syntax)isa;
    size_t size = code ? ct_disassemble(listing->disassembler, syntax, code, available, address, text) : 0;
    struct ct_instruction decoded = {.size = isa == CT_ISA_OTHER ? 1 : 2};
    bool is_decoded = code && ct_instruction_decode(isa, code, available, address, &decoded);

    write_source(listing, address);
    if (ran) {
        write_loop(listing, ran);
        ct_writef(writer, "%14" PRIu64 " %6.2f%%", ran->count, ct_percent(ran->count, listing->total));
    }
    bool is_direct = is_decoded && (decoded.flags & (CT_IS_BRANCH | CT_IS_INDIRECT)) == CT_IS_BRANCH;
    bool leaves = is_direct && (decoded.target < listing->start || decoded.target >= listing->end ||
                                decoded.flags & CT_IS_CALL);
    bool forks = ran && ((ran->flags & CT_IS_CONDITIONAL) ||
                         (ran->taken && ran->taken < ran->count && !(ran->flags & CT_IS_CALL)));
    ct_writef(writer, "%*" PRIx64 "  %-*s", ran ? 16 : 38, address, leaves || forks ? TEXT_WIDTH : 0,
              size ? text : "(data)");
    if (leaves)
        write_place(writer, binary, decoded.target);
    if (forks)
        ct_writef(writer, "%staken %.2f%% (%" PRIu64 ")", leaves ? ", " : "",
                  ct_percent(ran->taken, ran->count), ran->taken);
    ct_write_text(writer, "\n");
    bool has_targets = ran && ran->taken && !is_direct;
    return has_targets && !write_targets(listing, ran) ? 0 : size ? size : CT_MAX(decoded.size, 1U);
}

static bool write_instructions(struct listing *listing)
{
    const struct ct_instruction_count *next = listing->ran.items, *last = next + listing->ran.count;
    enum ct_isa isa = next->isa;
    for (uint64_t address = listing->start; address < listing->end && !listing->writer->failed;) {
        while (next < last && next->address < address)
            next++;
        const struct ct_instruction_count *ran = next < last && next->address == address ? next : NULL;
        isa = ran ? ran->isa : isa;
        size_t size = write_instruction(listing, address, isa, ran);
        if (size == 0)
            return false;
        address += size;
        /* Data among the code must not hide the start of what ran. */
        if (!ran && next < last)
            address = CT_MIN(address, next->address);
    }
    return true;
}

static bool write_function(struct listing *listing, uint64_t start, uint64_t end, struct ct_error *error)
{
    struct ct_binary *binary = listing->counts->binary;
    listing->matches++;
    if (listing->all_ran.count == 0 && !ct_counts_expand(listing->counts, &listing->all_ran, error))
        return false;
    size_t first = ct_instruction_search(&listing->all_ran, start), available = 0;
    size_t count = ct_instruction_search(&listing->all_ran, end) - first;
    if (count == 0 || !ct_selects_code(&listing->selected, binary, start) ||
        !ct_binary_code(binary, start, &available))
        return true;
    if (!listing->disassembler && !(listing->disassembler = ct_disassembler_open(error)))
        return false;
    listing->ran = (ct_instruction_counts){.items = listing->all_ran.items + first, .count = count};
    listing->start = start;
    listing->end = start + CT_MIN(end - start, available);
    listing->location = (struct ct_source_location){0};
    listing->total = 0;
    CT_EACH (instruction, listing->ran)
        listing->total += instruction->count;

    ct_write_text(listing->writer, listing->listed++ ? "\n# " : "# ");
    write_place(listing->writer, binary, start);
    ct_writef(listing->writer, " in %s", binary->path);
    if (listing->exact)
        ct_writef(listing->writer, ": %" PRIu64 " instructions, %.2f%% of all\n", listing->total,
                  ct_percent(listing->total, listing->all_instructions));
    else
        ct_write_text(listing->writer, ", from sampled branch stacks\n");
    ct_writef(listing->writer, "#\n#%13s %7s%16s  Instruction\n#\n", "Count", "Share", "Address");
    listing->loops = ct_find_loops(&listing->ran, &listing->counts->edges);
    bool ok = listing->loops && write_instructions(listing);
    free(listing->loops);
    return ok || ct_fail_memory(error);
}

/* NAME is a symbol, or "BINARY+0xADDRESS" as a report shows code without one. */
static bool write_matches(struct listing *listing, const char *name, struct ct_error *error)
{
    struct ct_binary *binary = listing->counts->binary;
    for (const struct ct_symbol *symbol = NULL; (symbol = ct_binary_symbol_named(binary, name, symbol));)
        if (!write_function(listing, symbol->start, symbol->end, error))
            return false;
    size_t length = strlen(binary->name);
    if (strncmp(name, binary->name, length) != 0 || strncmp(name + length, "+0x", 3) != 0)
        return true;
    char *rest;
    struct ct_function function = ct_function_at(binary, strtoull(name + length + 1, &rest, 16));
    if (!function.known) {
        /* With no known bounds, show a page from the address on. */
        function.start = function.entry;
        function.end = function.start + CT_MIN(function.end - function.start, 4096);
    }
    return *rest || write_function(listing, function.start, function.end, error);
}

static bool write_listing(struct listing *listing, const char *name, struct ct_error *error)
{
    CT_EACH (counts, listing->selected.counts.binaries)
        listing->all_instructions += (*counts)->instructions;
    CT_EACH (counts, listing->selected.counts.binaries) {
        listing->counts = *counts;
        listing->all_ran.count = 0;
        if (!write_matches(listing, name, error))
            return false;
    }
    if (listing->listed)
        return true;
    if (listing->matches)
        return ct_fail(error, CT_ERROR_EMPTY, "%s did not run%s; if it was inlined, annotate its caller",
                       name, listing->selected.filter ? " within the filters" : "");
    return ct_fail(
        error, CT_ERROR_EMPTY,
        "no binary that ran has a function called %s; `coretrail report` lists their names, and an inlined "
        "one shows in its caller",
        name);
}

bool ct_write_annotation(struct ct_writer *writer, struct ct_trace *trace,
                         const struct ct_report_options *options, struct ct_error *error)
{
    const struct ct_selection *selection = &options->selection;
    if (selection->itrace || selection->no_itrace || selection->weight != CT_WEIGHT_INSTRUCTIONS)
        return ct_fail(error, CT_ERROR_USAGE,
                       "`annotate` shows execution counts, so it takes no `itrace` or `weight`");
    if (options->sort || options->call_graph || options->branch_history ||
        options->children == CT_SWITCH_ON || options->branch_stack == CT_SWITCH_ON)
        return ct_fail(error, CT_ERROR_USAGE,
                       "`annotate` prints no table, so it takes no `sort`, `children`, `call_graph`, "
                       "`branch_stack` or `branch_history`");
    struct listing listing = {.writer = writer,
                              .options = options,
                              .exact = ct_has_trace(trace) && !(trace->stored && trace->stored->is_sampled)};
    bool ok = ct_select_counts(&listing.selected, trace, &selection->filter, error) &&
              write_listing(&listing, options->annotate, error);
    if (listing.disassembler)
        ct_disassembler_close(listing.disassembler);
    ct_selected_counts_clear(&listing.selected);
    ct_source_texts_clear(&listing.texts);
    free(listing.all_ran.items);
    free(listing.targets.items);
    return ok;
}
