/* A binary's table of symbols, and their printed names. */
#include "symbols/candidates.h"

#include "base/search.h"
#include "base/text.h"
#include "image/kallsyms.h"
#include "symbols/demangle.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>

struct ct_symbol_table {
    struct ct_candidates chosen;
    uint32_t *enclosing; /* for each symbol, one more than the index of the nearest that covers its start */
    _Atomic(const char *) *printed;
    pthread_mutex_t names_lock;
};

/* A runtime lists the code that it made in lines of "START SIZE NAME". */
static bool add_symbol_map(struct ct_candidates *candidates, const struct ct_binary_state *state)
{
    const char *const roots[] = {state->owner->bundle, state->owner->options->symfs, ""};
    bool found = false;
    for (size_t i = 0; i < CT_LENGTH(roots) && !found; i++) {
        char path[PATH_MAX];
        found = roots[i] &&
                snprintf(path, sizeof path, "%s%s", roots[i], state->binary.recorded_path) < PATH_MAX &&
                ct_binaries_read_text(state->owner, path, &candidates->text);
    }
    for (char *rest = found ? candidates->text.items : NULL, *at; (at = strsep(&rest, "\n"));) {
        uint64_t start = strtoull(at, &at, 16), size = strtoull(at, &at, 16);
        if (*at++ == ' ' && size &&
            !CT_PUSH(candidates->symbols, (struct ct_symbol){start, start + CT_MIN(size, ~start),
                                                             strsep(&at, "\r"), .is_function = true}))
            return false;
    }
    return ct_candidates_settle(candidates);
}

static bool add_kallsyms(struct ct_candidates *candidates, struct ct_binary_state *state)
{
    size_t count = 0;
    const struct ct_kallsym *symbols = state->binary.is_guest ? NULL : ct_kallsyms(state->owner, &count);
    for (size_t i = 0; i < count; i++) {
        const struct ct_kallsym *symbol = &symbols[i];
        /* The kernel takes them all, for the sake of code that no module's mapping covers. */
        if (state->binary.kind == CT_BINARY_MODULE &&
            (!symbol->module || strcmp(symbol->module, state->binary.name) != 0))
            continue;
        bool is_function = strchr("TtWw", symbol->type);
        int binding = symbol->type == 'W' ? STB_WEAK : isupper(symbol->type) ? STB_GLOBAL : STB_LOCAL;
        uint64_t start = symbol->address - state->bias;
        struct ct_symbol candidate = {
            start, start, symbol->name, .is_function = is_function,
            .info = (uint8_t)GELF_ST_INFO(binding, is_function ? STT_FUNC : STT_OBJECT)};
        if (!CT_PUSH(candidates->symbols, candidate))
            return false;
    }
    return ct_candidates_settle(candidates);
}

static bool add_kernel_symbols(struct ct_candidates *candidates, struct ct_binary_state *state)
{
    if (state->generated_size)
        return CT_PUSH(
            candidates->symbols,
            (struct ct_symbol){0, state->generated_size, state->binary.recorded_path, .is_function = true});
    bool prefers_kallsyms = state == state->owner->kernel && state->owner->options->kallsyms;
    if (!prefers_kallsyms && !ct_add_elf_symbols(candidates, state))
        return false;
    return candidates->symbols.count || add_kallsyms(candidates, state);
}

static bool gather(struct ct_candidates *candidates, struct ct_binary_state *state)
{
    if (state->binary.kind == CT_BINARY_ANONYMOUS)
        return add_symbol_map(candidates, state);
    if (ct_is_kernel_code(&state->binary))
        return add_kernel_symbols(candidates, state);
    return ct_add_elf_symbols(candidates, state) && ct_add_plt_symbols(candidates, &state->file);
}

static bool index_symbols(struct ct_symbol_table *table)
{
    const struct ct_symbol *symbols = table->chosen.symbols.items;
    size_t count = table->chosen.symbols.count;
    table->enclosing = calloc(count + 1, sizeof *table->enclosing);
    table->printed = calloc(count + 1, sizeof *table->printed);
    if (!table->enclosing || !table->printed || count > UINT32_MAX)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t outer = i;
        while (outer && symbols[outer - 1].end <= symbols[i].start)
            outer = table->enclosing[outer - 1];
        table->enclosing[i] = outer;
    }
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
    free(table->enclosing);
    free(table->printed);
    free(table);
}

static struct ct_symbol_table *load_table(struct ct_binary_state *state)
{
    struct ct_symbol_table *table = calloc(1, sizeof *table);
    if (table) {
        table->chosen.demangles = !state->owner->options->no_demangle && !ct_is_kernel_code(&state->binary);
        if (gather(&table->chosen, state) && index_symbols(table))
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

const struct ct_symbol *ct_binary_symbol(struct ct_binary *binary, uint64_t address)
{
    const struct ct_symbol_table *table = table_of(binary);
    if (!table)
        return NULL;
    const struct ct_symbol *symbols = table->chosen.symbols.items;
    size_t place = ct_count_up_to(symbols, table->chosen.symbols.count, sizeof *symbols, address);
    while (place && symbols[place - 1].end <= address)
        place = table->enclosing[place - 1];
    return place ? &symbols[place - 1] : NULL;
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

static void print_name(const struct ct_symbol_table *table, const char *raw_name, bool is_plt,
                       char text[CT_SYMBOL_NAME_SIZE])
{
    char stem[CT_SYMBOL_NAME_SIZE];
    const char *suffix = is_plt ? "@plt" : "";
    size_t room = sizeof stem - sizeof "@plt";
    *(char *)mempcpy(stem, raw_name, CT_MIN(strlen(raw_name) - strlen(suffix), room)) = '\0';
    const char *name = table->chosen.demangles ? ct_demangle(stem, text) : stem;
    size_t length = strnlen(name, room);
    memmove(text, name, length);
    memcpy(text + length, suffix, strlen(suffix) + 1);
    ct_make_printable(text);
}

static const char *keep_name(struct ct_binary *binary, struct ct_symbol_table *table, const char *raw_name,
                             bool is_plt)
{
    char text[CT_SYMBOL_NAME_SIZE];
    const char *name = NULL;
    if (table) {
        print_name(table, raw_name, is_plt, text);
        pthread_mutex_lock(&table->names_lock);
        name = ct_names_add(&table->chosen.names, text, strlen(text));
        pthread_mutex_unlock(&table->names_lock);
    }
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

const struct ct_symbol *ct_binary_symbol_named(struct ct_binary *binary, const char *name,
                                               const struct ct_symbol *after)
{
    size_t count;
    const struct ct_symbol *symbols = ct_binary_symbols(binary, &count);
    for (size_t i = after ? (size_t)(after - symbols) + 1 : 0; i < count; i++) {
        char text[CT_SYMBOL_NAME_SIZE];
        print_name(table_of(binary), symbols[i].raw_name, symbols[i].is_plt, text);
        if (strcmp(symbols[i].raw_name, name) == 0 || strcmp(text, name) == 0)
            return &symbols[i];
    }
    return NULL;
}
