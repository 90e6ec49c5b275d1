#include "symbols/candidates.h"

#include "symbols/demangle.h"

#include <string.h>

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS, PAGE = 4096 };

/* A radix sort, because a large binary has half a million symbols in no order. */
bool ct_candidates_sort(struct ct_candidates *candidates)
{
    struct ct_symbol *symbols = candidates->symbols.items;
    size_t count = candidates->symbols.count;
    uint64_t varying = 0;
    bool sorted = true;
    for (size_t i = 1; i < count; i++) {
        varying |= symbols[i].start ^ symbols[0].start;
        sorted &= symbols[i - 1].start <= symbols[i].start;
    }
    if (sorted)
        return true;
    struct ct_symbol *spare = malloc(count * sizeof *spare);
    if (!spare)
        return false;
    while (varying) {
        int shift = __builtin_ctzll(varying);
        varying &= ~((uint64_t)(DIGITS - 1) << shift);
        size_t places[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            places[(symbols[i].start >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            places[digit] += places[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[places[(symbols[i].start >> shift) % DIGITS]++] = symbols[i];
        struct ct_symbol *filled = spare;
        spare = symbols;
        symbols = filled;
    }
    free(spare);
    candidates->symbols.items = symbols;
    candidates->symbols.capacity = count;
    return true;
}

/* Variants of one constructor or destructor differ in a digit and print alike. Most ties are those. */
static bool print_alike(const char *a, const char *b)
{
    size_t same = 0;
    while (a[same] && a[same] == b[same])
        same++;
    if (!a[same] || !b[same])
        return a[same] == b[same];
    return same > 2 && a[1] == 'Z' && strchr("CD", a[same - 1]) && strchr("012", a[same]) &&
           strchr("012", b[same]) && strcmp(a + same + 1, b + same + 1) == 0;
}

static bool has_better_name(const struct ct_candidates *candidates, const char *challenger,
                            const char *holder)
{
    if (print_alike(challenger, holder))
        return false;
    char texts[2][CT_SYMBOL_NAME_SIZE];
    if (candidates->demangles) {
        challenger = ct_demangle(challenger, texts[0]);
        holder = ct_demangle(holder, texts[1]);
    }
    int order = CT_COMPARE(strspn(holder, "_"), strspn(challenger, "_"));
    order = order ? order : CT_COMPARE(strlen(challenger), strlen(holder));
    /* Old kernels have these aliases for each system call. */
    return order ? order > 0 : strncmp(holder, "SyS", 3) == 0 || strncmp(holder, "compat_SyS", 10) == 0;
}

static int rank(const struct ct_symbol *symbol)
{
    unsigned binding = GELF_ST_BIND(symbol->info);
    return (symbol->end != symbol->start) << 3 | (GELF_ST_TYPE(symbol->info) != STT_NOTYPE) << 2 |
           (binding != STB_WEAK) << 1 | (binding == STB_GLOBAL);
}

bool ct_candidates_settle(struct ct_candidates *candidates)
{
    if (!ct_candidates_sort(candidates))
        return false;
    struct ct_symbol *symbols = candidates->symbols.items;
    size_t count = candidates->symbols.count, kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct ct_symbol symbol = symbols[i], *holder = kept ? &symbols[kept - 1] : NULL;
        if (symbol.end == symbol.start)
            symbol.end = i + 1 < count ? symbols[i + 1].start : (symbol.start + 2 * PAGE - 1) / PAGE * PAGE;
        if (!holder || holder->start != symbol.start) {
            symbols[kept++] = symbol;
            continue;
        }
        int order = rank(&symbol) - rank(holder);
        if (order ? order > 0 : has_better_name(candidates, symbol.raw_name, holder->raw_name))
            *holder = symbol;
    }
    candidates->symbols.count = kept;
    return true;
}
