/* A binary's table of symbols, and their printed names. */
#include "symbols/symbols.h"

#include "base/search.h"
#include "base/text.h"
#include "symbols/candidates.h"
#include "symbols/demangle.h"
#include "symbols/name_pool.h"

#define PLT_SUFFIX "@plt"

/* The addresses from the first symbol to the last are cut into equal buckets, about one for each symbol. */
struct ct_symbol_table {
    struct ct_candidates chosen;
    uint64_t lowest, span;
    unsigned bucket_bits;
    uint32_t *before; /* for each bucket, and one past the last, how many symbols start before it */
    _Atomic(const char *) *printed;
    struct ct_name_pool names;
};

static bool index_symbols(struct ct_symbol_table *table)
{
    struct ct_symbol *symbols = table->chosen.symbols.items;
    size_t count = table->chosen.symbols.count;
    if (!count)
        return true;
    table->lowest = symbols[0].start;
    table->span = symbols[count - 1].start - table->lowest;
    table->bucket_bits = ct_bucket_bits(table->span, count);
    size_t buckets = (size_t)(table->span >> table->bucket_bits) + 1;
    table->before = calloc(buckets + 1, sizeof *table->before);
    table->printed = calloc(count, sizeof *table->printed);
    if (!table->before || !table->printed || count > UINT32_MAX)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t outer = i;
        while (outer && symbols[outer - 1].end <= symbols[i].start)
            outer = symbols[outer - 1].enclosing;
        symbols[i].enclosing = outer;
        table->before[((symbols[i].start - table->lowest) >> table->bucket_bits) + 1]++;
    }
    for (size_t bucket = 0; bucket < buckets; bucket++)
        table->before[bucket + 1] += table->before[bucket];
    return true;
}

static void destroy_table(struct ct_symbol_table *table)
{
    if (!table)
        return;
    free(table->chosen.symbols.items);
    ct_names_clear(&table->chosen.names);
    free(table->chosen.text.items);
    ct_file_close(&table->chosen.mini_debug);
    free(table->before);
    free(table->printed);
    ct_name_pool_clear(&table->names);
    free(table);
}

static struct ct_symbol_table *load_table(struct ct_binary_state *state)
{
    struct ct_symbol_table *table = calloc(1, sizeof *table);
    if (table) {
        table->chosen.demangles = !state->owner->options->no_demangle && !ct_is_kernel_code(&state->binary);
        if (ct_gather_symbols(&table->chosen, state) && index_symbols(table))
            return table;
    }
    destroy_table(table);
    state->owner->out_of_memory = true;
    return NULL;
}

static struct ct_symbol_table *table_of(struct ct_binary *binary)
{
    struct ct_binary_state *state = ct_state_of(binary);
    if (ct_once_begin(&state->symbols_loaded)) {
        state->destroy_symbols = destroy_table;
        state->symbols = load_table(ct_binary_located(binary));
        ct_once_end(&state->symbols_loaded);
    }
    return state->symbols;
}

const struct ct_symbol *ct_binary_symbols(struct ct_binary *binary, size_t *count)
{
    const struct ct_symbol_table *table = table_of(binary);
    *count = table ? table->chosen.symbols.count : 0;
    return table ? table->chosen.symbols.items : NULL;
}

static size_t count_up_to(const struct ct_symbol_table *table, uint64_t address)
{
    if (!table || address < table->lowest)
        return 0;
    if (address - table->lowest >= table->span)
        return table->chosen.symbols.count;
    const uint32_t *before = &table->before[(address - table->lowest) >> table->bucket_bits];
    return before[0] + ct_count_up_to(table->chosen.symbols.items + before[0], before[1] - before[0],
                                      sizeof(struct ct_symbol), address);
}

size_t ct_binary_symbols_up_to(struct ct_binary *binary, uint64_t address)
{
    return count_up_to(table_of(binary), address);
}

const struct ct_symbol *ct_binary_symbol(struct ct_binary *binary, uint64_t address)
{
    const struct ct_symbol_table *table = table_of(binary);
    for (size_t place = count_up_to(table, address); place;) {
        const struct ct_symbol *symbol = &table->chosen.symbols.items[place - 1];
        if (address < symbol->end)
            return symbol;
        place = symbol->enclosing;
    }
    return NULL;
}

const struct ct_symbol *ct_mapping_symbol(const struct ct_mapping *mapping, uint64_t address,
                                          uint64_t *offset)
{
    uint64_t own = ct_mapping_address(mapping, address);
    const struct ct_symbol *symbol = ct_binary_symbol(mapping->binary, own);
    if (offset)
        *offset = symbol ? own - symbol->start : 0;
    return symbol;
}

/* Returns the length. */
static size_t print_name(const struct ct_symbol_table *table, const char *raw_name, bool is_plt,
                         char text[CT_SYMBOL_NAME_SIZE])
{
    const char *name = table->chosen.demangles ? ct_demangle(raw_name, text) : raw_name;
    size_t length = strnlen(name, CT_SYMBOL_NAME_SIZE - sizeof PLT_SUFFIX);
    if (name != text)
        memcpy(text, name, length);
    char *end = stpcpy(text + length, is_plt ? PLT_SUFFIX : "");
    ct_make_printable(text);
    return (size_t)(end - text);
}

static const char *keep_name(struct ct_binary *binary, struct ct_symbol_table *table, const char *raw_name,
                             bool is_plt)
{
    char text[CT_SYMBOL_NAME_SIZE];
    const char *name =
        table ? ct_name_pool_add(&table->names, text, print_name(table, raw_name, is_plt, text)) : NULL;
    if (!name)
        ct_state_of(binary)->owner->out_of_memory = true;
    return name ? name : "[unknown]";
}

const char *ct_symbol_name(struct ct_binary *binary, const struct ct_symbol *symbol)
{
    struct ct_symbol_table *table = table_of(binary);
    _Atomic(const char *) *printed = &table->printed[symbol - table->chosen.symbols.items];
    const char *name = atomic_load_explicit(printed, memory_order_acquire);
    if (!name) {
        name = keep_name(binary, table, symbol->raw_name, symbol->is_plt);
        atomic_store_explicit(printed, name, memory_order_release);
    }
    return name;
}

const char *ct_binary_demangle(struct ct_binary *binary, const char *raw_name)
{
    return keep_name(binary, table_of(binary), raw_name, false);
}

static bool is_named(const struct ct_symbol_table *table, const struct ct_symbol *symbol, const char *name,
                     size_t stem_length)
{
    char text[CT_SYMBOL_NAME_SIZE];
    if (symbol->is_plt && !name[stem_length])
        return false;
    if (symbol->is_plt ? strncmp(symbol->raw_name, name, stem_length) == 0 && !symbol->raw_name[stem_length]
                       : strcmp(symbol->raw_name, name) == 0)
        return true;
    if (!ct_may_print_as(symbol->raw_name, name))
        return false;
    print_name(table, symbol->raw_name, symbol->is_plt, text);
    return strcmp(text, name) == 0;
}

const struct ct_symbol *ct_binary_symbol_named(struct ct_binary *binary, const char *name,
                                               const struct ct_symbol *after)
{
    size_t count, stem_length = strlen(name), suffix = strlen(PLT_SUFFIX);
    if (stem_length >= suffix && strcmp(name + stem_length - suffix, PLT_SUFFIX) == 0)
        stem_length -= suffix;
    const struct ct_symbol *symbols = ct_binary_symbols(binary, &count);
    for (size_t i = after ? (size_t)(after - symbols) + 1 : 0; i < count; i++)
        if (is_named(table_of(binary), &symbols[i], name, stem_length))
            return &symbols[i];
    return NULL;
}
