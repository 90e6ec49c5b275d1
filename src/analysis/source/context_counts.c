/* The flat profile says what each address counts towards. This sorts those counts by context, with the rules
 * of llvm-profgen. */
#include "analysis/source/context_counts.h"

#include "analysis/source/probe_counts.h"
#include "base/search.h"
#include "symbols/probes.h"

enum { DEEPEST_CHAIN = 1024 }; /* of source functions; it bounds the recursion of the writers */

/* All that was called from one place in one context. The first is for what has no known caller. */
struct callees {
    struct ct_position call;
    struct ct_count_list runs, edges;
    struct ct_count_list entries; /* the edges that led to them */
};

/* The result's function for one of the flat profile's, among the callees that were last counted. */
struct mapped_function {
    uint32_t callees; /* their index plus one */
    uint32_t function;
    bool has_zeros;
};

struct context_counter {
    struct ct_source_counts *result, flat;
    struct ct_source_marks marks;
    const struct ct_binary_counts *counts;
    bool *is_kept;                  /* by context */
    struct ct_table callees;        /* by their call */
    struct mapped_function *mapped; /* by function of the flat profile */
    CT_VEC(uint32_t) depths;        /* by function of the result */
    ct_instruction_counts instructions;
};

static int hottest_first(const void *left, const void *right)
{
    const struct ct_count *a = left, *b = right;
    return a->count != b->count ? CT_COMPARE(b->count, a->count) : CT_COMPARE(a->from, b->from);
}

/* A context is as hot as the bytes of code that ran in and below it, so a kept one's callers are kept. */
static bool choose_contexts(struct context_counter *counter, size_t most, size_t *trimmed)
{
    const struct ct_context_tree *tree = &counter->counts->contexts;
    size_t count = tree->table.count;
    struct ct_count *heat = calloc(count + 1, sizeof *heat);
    counter->is_kept = calloc(count + 1, sizeof *counter->is_kept);
    for (size_t i = count; heat && i-- > 0;) {
        const struct ct_context_counts *context = ct_context_at(tree, i);
        heat[i].from = i;
        CT_EACH (run, context->runs)
            heat[i].count =
                ct_saturating_add(heat[i].count, ct_saturating_multiply(run->count, run->to - run->from + 1));
        heat[context->key.parent].count = ct_saturating_add(heat[context->key.parent].count, heat[i].count);
    }
    *trimmed = count > most + 1 ? count - most - 1 : 0;
    bool done = heat && counter->is_kept;
    if (done && *trimmed)
        qsort(heat, count, sizeof *heat, hottest_first);
    for (size_t i = 0; done && i < count - *trimmed; i++)
        counter->is_kept[heat[i].from] = true;
    free(heat);
    return done;
}

static bool add_all(struct ct_count_list *list, const struct ct_count_list *more)
{
    CT_EACH (item, *more)
        if (!ct_count_list_add(list, *item))
            return false;
    return true;
}

/* A call that only a sample's call chain shows never ran in the trace, yet it needs a mark. */
static bool add_unseen_calls(struct context_counter *counter, struct ct_count_list *runs,
                             struct ct_error *error)
{
    const struct ct_binary_counts *counts = counter->counts;
    if (!ct_counts_expand(counts, &counter->instructions, error))
        return false;
    bool done = add_all(runs, &counts->runs);
    for (size_t i = 1; done && i < counts->contexts.table.count; i++) {
        uint64_t site = ct_context_at(&counts->contexts, i)->key.site;
        if (counter->is_kept[i] && !ct_instruction_count_at(&counter->instructions, site))
            done = ct_count_list_add(runs, (struct ct_count){site, site, 1, counts->runs.items[0].isa, 0});
    }
    return (done && ct_count_list_settle(runs)) || ct_fail_memory(error);
}

static int compare_marks(const void *left, const void *right)
{
    const struct ct_source_mark *a = left, *b = right;
    return a->address != b->address ? CT_COMPARE(a->address, b->address) : CT_COMPARE(b->is_call, a->is_call);
}

static bool build_flat(struct context_counter *counter, struct ct_error *error)
{
    struct ct_binary_counts counts = *counter->counts;
    counts.runs = (struct ct_count_list){0};
    bool done = add_unseen_calls(counter, &counts.runs, error) &&
                (ct_has_probes(counts.binary)
                     ? ct_probe_counts_build(&counter->flat, &counts, &counter->marks, error)
                     : ct_source_counts_build(&counter->flat, &counts, CT_FOR_LLVM, &counter->marks, error));
    free(counts.runs.items);
    CT_SORT(counter->marks.places, compare_marks);
    return done;
}

/* The index of the first mark at or after ADDRESS. A call probe comes before the others at its address. */
static size_t search_marks(const struct context_counter *counter, uint64_t address)
{
    const struct ct_source_mark *marks = counter->marks.places.items;
    return address ? ct_count_up_to(marks, counter->marks.places.count, sizeof *marks, address - 1) : 0;
}

/* The mark of the call at ADDRESS, or NULL. */
static const struct ct_source_mark *call_at(const struct context_counter *counter, uint64_t address)
{
    size_t index = search_marks(counter, address);
    const struct ct_source_mark *mark =
        index < counter->marks.places.count ? &counter->marks.places.items[index] : NULL;
    return mark && mark->address == address && (mark->is_call || !counter->flat.has_probes) ? mark : NULL;
}

/* The function of the flat profile that EDGE enters, or CT_NO_FUNCTION. */
static uint32_t callee_of(const struct context_counter *counter, const struct ct_count *edge)
{
    const struct ct_marked_call *call =
        ct_table_find(&counter->marks.calls, (uint64_t[]){edge->from, edge->to});
    return call ? call->callee : CT_NO_FUNCTION;
}

static struct callees *callees_at(const struct context_counter *counter, uint32_t index)
{
    return ct_table_at(&counter->callees, index);
}

/* Those that return an index give CT_NO_FUNCTION when memory runs out. */

static uint32_t add_function(struct context_counter *counter, struct ct_position call,
                             const struct ct_function_count *flat)
{
    uint32_t depth = call.function == CT_NO_FUNCTION ? 0 : counter->depths.items[call.function] + 1;
    if (depth > DEEPEST_CHAIN)
        return add_function(counter, (struct ct_position){.function = CT_NO_FUNCTION}, flat);
    const char *name = ct_names_add(&counter->result->names, flat->name, strlen(flat->name));
    uint32_t index = name ? ct_source_counts_function(counter->result, call, name) : CT_NO_FUNCTION;
    if (index == CT_NO_FUNCTION || !CT_REACH(counter->depths, index))
        return CT_NO_FUNCTION;
    counter->depths.items[index] = depth;
    ct_source_function(counter->result, index)->checksum = flat->checksum;
    return index;
}

/* As among addresses, a call that is on the chain already leads back. One call of the source may have several
 * addresses, and clang crashes on a chain that repeats itself. */
static struct ct_position fold_recursion(const struct ct_source_counts *result, struct ct_position call)
{
    for (uint32_t index = call.function; index != CT_NO_FUNCTION;) {
        struct ct_position at = ct_source_function(result, index)->at;
        index = at.function;
        if (index != CT_NO_FUNCTION && at.offset == call.offset && at.discriminator == call.discriminator &&
            ct_source_function(result, index)->name == ct_source_function(result, call.function)->name)
            return (struct ct_position){index, at.offset, at.discriminator, 0};
    }
    return call;
}

/* Moves a position of the flat profile into the context of some callees. */
static struct ct_position place(struct context_counter *counter, uint32_t callees, struct ct_position at)
{
    struct mapped_function *mapped = &counter->mapped[at.function];
    if (mapped->callees != callees + 1) {
        const struct ct_function_count *flat = ct_source_function(&counter->flat, at.function);
        bool is_inlined = flat->at.function != CT_NO_FUNCTION;
        struct ct_position call = is_inlined
                                      ? fold_recursion(counter->result, place(counter, callees, flat->at))
                                      : callees_at(counter, callees)->call;
        bool failed = is_inlined && call.function == CT_NO_FUNCTION;
        *mapped = (struct mapped_function){
            callees + 1, failed ? CT_NO_FUNCTION : add_function(counter, call, flat), false};
    }
    return (struct ct_position){mapped->function, at.offset, at.discriminator, 0};
}

/* Entries go where the callee's instructions went, be its context trimmed or recursive. Probes count their
 * own. */
static bool group_entries(struct context_counter *counter, const uint32_t *groups)
{
    const struct ct_context_tree *tree = &counter->counts->contexts;
    for (uint32_t i = 0; i < tree->table.count && !counter->flat.has_probes; i++) {
        CT_EACH (edge, ct_context_at(tree, i)->edges) {
            if (callee_of(counter, edge) == CT_NO_FUNCTION)
                continue;
            uint32_t entered = ct_context_find(tree, i, edge->from);
            if (!ct_count_list_add(
                    &callees_at(counter, groups[entered == CT_NO_CONTEXT ? i : entered])->entries, *edge))
                return false;
        }
    }
    return true;
}

/* Several chains of call sites may be one in the source. A chain starts anew at a call without a mark. */
static bool group_contexts(struct context_counter *counter)
{
    const struct ct_context_tree *tree = &counter->counts->contexts;
    uint32_t *groups = calloc(tree->table.count + 1, sizeof *groups);
    bool done =
        groups && ct_table_add(&counter->callees, &(struct ct_position){.function = CT_NO_FUNCTION}, NULL);
    for (size_t i = 0; done && i < tree->table.count; i++) {
        const struct ct_context_counts *context = ct_context_at(tree, i);
        const struct ct_source_mark *mark =
            i && counter->is_kept[i] ? call_at(counter, context->key.site) : NULL;
        struct callees *callees = callees_at(counter, 0);
        if (mark) {
            struct ct_position call =
                fold_recursion(counter->result, place(counter, groups[context->key.parent], mark->at));
            callees = call.function == CT_NO_FUNCTION ? NULL : ct_table_add(&counter->callees, &call, NULL);
        }
        done =
            callees && add_all(&callees->runs, &context->runs) && add_all(&callees->edges, &context->edges);
        groups[i] = done ? (uint32_t)ct_table_index(&counter->callees, callees) : 0;
    }
    done = done && group_entries(counter, groups);
    free(groups);
    return done;
}

static void add_to_total(struct context_counter *counter, struct ct_position at, uint32_t flat_function,
                         uint64_t count)
{
    struct ct_function_count *function = ct_source_function(counter->result, at.function);
    function->total = ct_saturating_add(function->total, count);
    function->was_inlined |= ct_source_function(&counter->flat, flat_function)->at.function != CT_NO_FUNCTION;
}

/* An inlined function shows in its caller as the call that it was. */
static bool add_inlined_call(struct ct_source_counts *result, uint32_t callee, uint64_t count)
{
    const struct ct_function_count *function = ct_source_function(result, callee);
    struct ct_position call = {function->at.function, function->at.offset, function->at.discriminator, 0};
    if (call.function == CT_NO_FUNCTION)
        return true;
    struct ct_function_count *caller = ct_source_function(result, call.function);
    caller->total = ct_saturating_add(caller->total, count);
    return ct_source_counts_add_line(result, call, count) &&
           ct_source_counts_add_call(result, call, function->name, count);
}

static bool count_block_probe(struct context_counter *counter, const struct ct_source_mark *mark,
                              struct ct_position at, uint64_t count)
{
    const struct ct_function_count *flat = ct_source_function(&counter->flat, mark->at.function);
    struct mapped_function *mapped = &counter->mapped[mark->at.function];
    /* A zero tells a cold block from one whose probe was optimised away. */
    for (size_t i = 0; !mapped->has_zeros && i < flat->line_count; i++) {
        struct ct_position cold = {at.function, flat->lines[i].at.offset, flat->lines[i].at.discriminator, 0};
        if (!ct_source_counts_add_line(counter->result, cold, 0))
            return false;
    }
    mapped->has_zeros = true;
    if (!ct_source_counts_add_line(counter->result, at, count))
        return false;
    if (at.offset != CT_ENTRY_PROBE)
        return true;
    struct ct_function_count *function = ct_source_function(counter->result, at.function);
    function->entries = ct_saturating_add(function->entries, count);
    return flat->at.function == CT_NO_FUNCTION || add_inlined_call(counter->result, at.function, count);
}

static bool count_mark(struct context_counter *counter, uint32_t callees, const struct ct_source_mark *mark,
                       uint64_t count)
{
    struct ct_position at = place(counter, callees, mark->at);
    if (at.function == CT_NO_FUNCTION)
        return false;
    add_to_total(counter, at, mark->at.function, count);
    if (counter->flat.has_probes)
        return count_block_probe(counter, mark, at, count);
    struct ct_line_count *line = ct_table_add(&counter->result->lines, &at, NULL);
    if (line)
        line->count = CT_MAX(line->count, ct_saturating_multiply(count, mark->copies));
    return line != NULL;
}

static bool count_instructions(struct context_counter *counter, uint32_t callees)
{
    const struct ct_source_mark *marks = counter->marks.places.items;
    size_t next = 0, mark_count = counter->marks.places.count;
    CT_EACH (instruction, counter->instructions) {
        if (next < mark_count && marks[next].address < instruction->address)
            next = search_marks(counter, instruction->address);
        for (; next < mark_count && marks[next].address == instruction->address; next++)
            if (!marks[next].is_call && !count_mark(counter, callees, &marks[next], instruction->count))
                return false;
    }
    return true;
}

static bool count_entries(struct context_counter *counter, uint32_t callees, const struct ct_count *edge)
{
    uint32_t index =
        place(counter, callees, (struct ct_position){.function = callee_of(counter, edge)}).function;
    if (index == CT_NO_FUNCTION)
        return false;
    struct ct_function_count *function = ct_source_function(counter->result, index);
    function->entries = ct_saturating_add(function->entries, edge->count);
    return true;
}

static bool count_edge(struct context_counter *counter, uint32_t callees, const struct ct_count *edge)
{
    struct ct_source_counts *result = counter->result;
    uint32_t callee = callee_of(counter, edge);
    const struct ct_source_mark *mark =
        callee != CT_NO_FUNCTION || result->has_probes ? call_at(counter, edge->from) : NULL;
    struct ct_position call =
        mark ? place(counter, callees, mark->at) : (struct ct_position){.function = CT_NO_FUNCTION};
    if (mark && call.function == CT_NO_FUNCTION)
        return false;
    if (mark && result->has_probes) {
        add_to_total(counter, call, mark->at.function, edge->count);
        if (!ct_source_counts_add_line(result, call, edge->count))
            return false;
    }
    if (!mark || callee == CT_NO_FUNCTION)
        return true;
    const char *name = ct_source_function(&counter->flat, callee)->name;
    name = ct_names_add(&result->names, name, strlen(name));
    return name && ct_source_counts_add_call(result, call, name, edge->count);
}

static bool count_callees(struct context_counter *counter, uint32_t index, struct ct_error *error)
{
    struct callees *callees = callees_at(counter, index);
    if (!ct_count_list_settle(&callees->runs) || !ct_count_list_settle(&callees->edges))
        return ct_fail_memory(error);
    counter->instructions.count = 0;
    struct ct_binary_counts counts = {.binary = counter->counts->binary, .runs = callees->runs};
    if (!ct_counts_expand(&counts, &counter->instructions, error))
        return false;
    bool done = count_instructions(counter, index);
    CT_EACH (edge, callees->edges)
        done = done && count_edge(counter, index, edge);
    CT_EACH (edge, callees->entries)
        done = done && count_entries(counter, index, edge);
    return done || ct_fail_memory(error);
}

static bool precedes(const struct ct_position *a, const struct ct_position *b)
{
    return a->offset != b->offset ? a->offset < b->offset : a->discriminator < b->discriminator;
}

/* Without probes, an inlined function is taken to be entered as often as its first line ran. */
static bool infer_inlined_calls(struct ct_source_counts *result)
{
    size_t *first_lines = calloc(result->functions.count + 1, sizeof *first_lines); /* an index plus one */
    bool done = first_lines != NULL;
    for (size_t i = result->functions.count, seen = 0; done && i-- > 0;) {
        const struct ct_line_count *lines = result->lines.entries;
        for (; seen < result->lines.count; seen++) {
            size_t *first = &first_lines[lines[seen].at.function];
            if (!*first || precedes(&lines[seen].at, &lines[*first - 1].at))
                *first = seen + 1;
        }
        const struct ct_function_count *function = ct_source_function(result, (uint32_t)i);
        if (first_lines[i] && !function->entries && function->was_inlined)
            done = add_inlined_call(result, (uint32_t)i, CT_MAX(lines[first_lines[i] - 1].count, 1));
    }
    free(first_lines);
    return done;
}

static bool count_all(struct context_counter *counter, struct ct_error *error)
{
    struct ct_source_counts *result = counter->result;
    const struct ct_source_counts *flat = &counter->flat;
    result->has_contexts = true;
    result->hottest_bare = flat->hottest_bare;
    result->has_probes = flat->has_probes;
    result->is_flow_sensitive = flat->is_flow_sensitive;
    result->instructions = counter->counts->instructions;
    result->attributed =
        result->instructions - CT_MIN(result->instructions, flat->instructions - flat->attributed);
    counter->mapped = calloc(flat->functions.count, sizeof *counter->mapped);
    if (!counter->mapped || !group_contexts(counter))
        return ct_fail_memory(error);
    for (uint32_t i = 0; i < counter->callees.count; i++)
        if (!count_callees(counter, i, error))
            return false;
    if (!result->lines.count)
        return ct_fail(error, CT_ERROR_EMPTY, "the counts of %s have no contexts; merge all the shards",
                       counter->counts->path);
    return ((result->has_probes || infer_inlined_calls(result)) &&
            ct_source_counts_link(result, CT_FOR_LLVM)) ||
           ct_fail_memory(error);
}

bool ct_context_counts_build(struct ct_source_counts *result, const struct ct_binary_counts *counts,
                             size_t most_contexts, size_t *trimmed, struct ct_error *error)
{
    struct context_counter counter = {result, .counts = counts,
                                      .marks.calls = CT_TABLE(uint64_t[2], struct ct_marked_call),
                                      .callees = CT_TABLE(struct ct_position, struct callees)};
    bool done = ((ct_source_counts_start(result) && choose_contexts(&counter, most_contexts, trimmed)) ||
                 ct_fail_memory(error)) &&
                build_flat(&counter, error) && count_all(&counter, error);
    for (uint32_t i = 0; i < counter.callees.count; i++) {
        free(callees_at(&counter, i)->runs.items);
        free(callees_at(&counter, i)->edges.items);
        free(callees_at(&counter, i)->entries.items);
    }
    ct_table_clear(&counter.callees);
    ct_table_clear(&counter.marks.calls);
    ct_source_counts_clear(&counter.flat);
    free(counter.marks.places.items);
    free(counter.is_kept);
    free(counter.mapped);
    free(counter.depths.items);
    free(counter.instructions.items);
    return done;
}
