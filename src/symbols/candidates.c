#include "symbols/candidates.h"

#include "symbols/demangle.h"

#include <string.h>

enum { FEW = 24, PAGE = 4096 };

unsigned ct_bucket_bits(uint64_t span, size_t count)
{
    unsigned bits = 0;
    while (bits < 63 && span >> bits > count)
        bits++;
    return bits;
}

static void insertion_sort(struct ct_symbol *symbols, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): deal() has filled them all
        if (symbols[i - 1].start <= symbols[i].start)
            continue;
        struct ct_symbol moved = symbols[i];
        size_t place = i;
        for (; place && symbols[place - 1].start > moved.start; place--)
            symbols[place] = symbols[place - 1];
        symbols[place] = moved;
    }
}

/* A large binary has half a million symbols in no order, but their addresses are spread evenly, so one pass
 * deals them into small buckets. Each level of crowded buckets narrows the span at least twelvefold. The
 * result is in TO, and FROM is overwritten. */
static bool deal(struct ct_symbol *from, struct ct_symbol *to, size_t count)
{
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (size_t i = 0; i < count; i++) {
        lowest = CT_MIN(lowest, from[i].start);
        highest = CT_MAX(highest, from[i].start);
    }
    unsigned bits = ct_bucket_bits(highest - lowest, count);
    size_t buckets = (size_t)((highest - lowest) >> bits) + 1;
    uint32_t *ends = count <= UINT32_MAX ? calloc(buckets + 1, sizeof *ends) : NULL;
    if (!ends)
        return false;
    for (size_t i = 0; i < count; i++)
        ends[((from[i].start - lowest) >> bits) + 1]++;
    for (size_t bucket = 1; bucket < buckets; bucket++)
        ends[bucket] += ends[bucket - 1];
    for (size_t i = 0; i < count; i++)
        to[ends[(from[i].start - lowest) >> bits]++] = from[i];
    bool dealt = true;
    for (size_t bucket = 0, first = 0; bits && dealt && bucket < buckets; first = ends[bucket++]) {
        size_t size = ends[bucket] - first;
        if (size > FEW)
            dealt = deal(memcpy(from + first, to + first, size * sizeof *to), to + first, size);
    }
    free(ends);
    return dealt;
}

bool ct_symbols_sort(ct_symbols *symbols)
{
    size_t count = symbols->count, ordered = 1;
    while (ordered < count && symbols->items[ordered - 1].start <= symbols->items[ordered].start)
        ordered++;
    if (ordered >= count)
        return true;
    struct ct_symbol *sorted = malloc(symbols->capacity * sizeof *sorted);
    if (!sorted || !deal(symbols->items, sorted, count)) {
        free(sorted);
        return false;
    }
    insertion_sort(sorted, count);
    free(symbols->items);
    symbols->items = sorted;
    return true;
}

/* Variants of one constructor or destructor differ in a digit and print alike. Most ties are those. */
static bool print_alike(const char *a, const char *b)
{
    size_t same = 0;
    if (strcmp(a, b) == 0)
        return true;
    while (a[same] == b[same])
        same++;
    return a[same] && b[same] && same > 2 && a[1] == 'Z' && strchr("CD", a[same - 1]) &&
           strchr("012", a[same]) && strchr("012", b[same]) && strcmp(a + same + 1, b + same + 1) == 0;
}

/* What decides between two names, which may take demangling to find. */
struct merit {
    const char *raw_name;
    size_t underscores, length;
    bool is_call_alias; /* old kernels have one for each system call */
};

static struct merit merit_of(const struct ct_candidates *candidates, const char *raw_name)
{
    char text[CT_SYMBOL_NAME_SIZE];
    const char *name = candidates->demangles ? ct_demangle(raw_name, text) : raw_name;
    return (struct merit){raw_name, strspn(name, "_"), strlen(name),
                          strncmp(name, "SyS", 3) == 0 || strncmp(name, "compat_SyS", 10) == 0};
}

/* BEST remembers the winner's merit, since folding identical code can give one address hundreds of names. */
static bool has_better_name(const struct ct_candidates *candidates, const char *challenger,
                            const char *holder, struct merit *best)
{
    if (print_alike(challenger, holder))
        return false;
    if (best->raw_name != holder)
        *best = merit_of(candidates, holder);
    struct merit other = merit_of(candidates, challenger);
    int order = CT_COMPARE(best->underscores, other.underscores);
    order = order ? order : CT_COMPARE(other.length, best->length);
    bool is_better = order ? order > 0 : best->is_call_alias;
    if (is_better)
        *best = other;
    return is_better;
}

static int rank(const struct ct_symbol *symbol)
{
    unsigned binding = GELF_ST_BIND(symbol->info);
    return (symbol->end != symbol->start) << 3 | (GELF_ST_TYPE(symbol->info) != STT_NOTYPE) << 2 |
           (binding != STB_WEAK) << 1 | (binding == STB_GLOBAL);
}

bool ct_candidates_settle(struct ct_candidates *candidates)
{
    if (!ct_symbols_sort(&candidates->symbols))
        return false;
    struct ct_symbol *symbols = candidates->symbols.items;
    size_t count = candidates->symbols.count, kept = 0;
    struct merit best = {0};
    for (size_t i = 0; i < count; i++) {
        struct ct_symbol symbol = symbols[i], *holder = kept ? &symbols[kept - 1] : NULL;
        if (symbol.end == symbol.start)
            symbol.end = i + 1 < count ? symbols[i + 1].start : (symbol.start + 2 * PAGE - 1) / PAGE * PAGE;
        if (!holder || holder->start != symbol.start) {
            symbols[kept++] = symbol;
            continue;
        }
        int order = rank(&symbol) - rank(holder);
        if (order ? order > 0 : has_better_name(candidates, symbol.raw_name, holder->raw_name, &best))
            *holder = symbol;
    }
    candidates->symbols.count = kept;
    return true;
}
