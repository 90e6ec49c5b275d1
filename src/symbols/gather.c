/* Where each kind of binary gets its symbols. */
#include "symbols/candidates.h"

#include "image/kallsyms.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>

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

/* How far the addresses in simpleperf's description are from the binary's own. */
static uint64_t described_shift(const struct ct_binary_state *state, const struct ct_simpleperf_file *file)
{
    if (file->type == CT_SIMPLEPERF_KERNEL)
        return -state->bias;
    if (file->type == CT_SIMPLEPERF_MODULE)
        return state->anchor - state->bias + file->offset - file->address;
    if (file->type != CT_SIMPLEPERF_ELF || state->status == CT_BINARY_FOUND)
        return 0;
    return (file->has_offset ? file->offset : state->code_offset) - file->address;
}

/* simpleperf stores the symbols that were hit, from files that may be at hand only on the device. */
static bool add_described_symbols(struct ct_candidates *candidates, const struct ct_binary_state *state)
{
    const struct ct_simpleperf_file *file = ct_binary_description(state);
    if (!file || (file->type == CT_SIMPLEPERF_MODULE && !file->has_offset))
        return true;
    uint64_t shift = described_shift(state, file);
    CT_EACH (symbol, file->symbols) {
        uint64_t start = symbol->address + shift;
        if (!CT_PUSH(candidates->symbols, (struct ct_symbol){start, start + CT_MIN(symbol->size, ~start),
                                                             symbol->name, .is_function = true}))
            return false;
    }
    return ct_candidates_settle(candidates);
}

static bool add_jit_symbols(struct ct_candidates *candidates, const struct ct_binary_state *state)
{
    CT_EACH (function, state->jitdump.functions)
        if (!CT_PUSH(candidates->symbols,
                     (struct ct_symbol){function->start, function->end, function->name, .is_function = true}))
            return false;
    return candidates->symbols.count || add_symbol_map(candidates, state);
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
    if (!candidates->symbols.count && !add_kallsyms(candidates, state))
        return false;
    return candidates->symbols.count || add_described_symbols(candidates, state);
}

bool ct_gather_symbols(struct ct_candidates *candidates, struct ct_binary_state *state)
{
    if (state->binary.kind == CT_BINARY_ANONYMOUS)
        return add_jit_symbols(candidates, state);
    if (ct_is_kernel_code(&state->binary))
        return add_kernel_symbols(candidates, state);
    return ct_add_elf_symbols(candidates, state) && add_described_symbols(candidates, state) &&
           ct_add_plt_symbols(candidates, &state->file);
}
