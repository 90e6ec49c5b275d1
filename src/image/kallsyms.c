#include "image/kallsyms.h"

#include "image/host.h"
#include "image/locate.h"

#include <stdio.h>
#include <string.h>

struct ct_kallsyms {
    ct_text text;
    CT_VEC(struct ct_kallsym) symbols;
    bool is_from_another_boot;
};

/* A line is "ADDRESS TYPE NAME", and for a module a tab and "[MODULE]". Hidden addresses read as zero. */
static bool parse_text(struct ct_kallsyms *kallsyms)
{
    for (char *rest = kallsyms->text.items, *line, *at; (line = strsep(&rest, "\n"));) {
        struct ct_kallsym symbol = {.address = strtoull(line, &at, 16)};
        if (!symbol.address || at[0] != ' ' || !at[1] || !strchr("TtWwDdBb", at[1]) || at[2] != ' ' ||
            at[3] == '$')
            continue;
        symbol.type = at[1];
        at += 3;
        symbol.name = strsep(&at, "\t \r");
        symbol.module = at && *at == '[' ? strsep(&at, "\r") : NULL;
        if (!CT_PUSH(kallsyms->symbols, symbol))
            return false;
    }
    return true;
}

/* A copy from another boot has the kernel at another random address, and says nothing of the modules. */
static void move_to_recording(struct ct_kallsyms *kallsyms, const struct ct_binary_state *kernel)
{
    uint64_t shift = 0;
    CT_EACH (symbol, kallsyms->symbols) {
        if (kernel->anchor && !symbol->module && strcmp(symbol->name, kernel->anchor_symbol) == 0) {
            shift = kernel->anchor - symbol->address;
            break;
        }
    }
    if (!shift)
        return;
    kallsyms->is_from_another_boot = true;
    size_t kept = 0;
    CT_EACH (symbol, kallsyms->symbols) {
        symbol->address += shift;
        if (!symbol->module)
            kallsyms->symbols.items[kept++] = *symbol;
    }
    kallsyms->symbols.count = kept;
}

bool ct_read_kallsyms(struct ct_binaries *binaries, ct_text *text)
{
    char path[PATH_MAX];
    const struct ct_build_id *id = &binaries->kernel->binary.build_id;
    if (binaries->options->kallsyms)
        return ct_binaries_read_text(binaries, binaries->options->kallsyms, text);
    bool found = binaries->kcore_dir &&
                 snprintf(path, sizeof path, "%s/kallsyms", binaries->kcore_dir) < PATH_MAX &&
                 ct_binaries_read_text(binaries, path, text);
    for (size_t i = 0; !found && ct_cache_entry(binaries, i, id, "/kallsyms", path); i++)
        found = ct_binaries_read_text(binaries, path, text);
    return found || (ct_running_kernel(binaries, id) == CT_KERNEL_SAME &&
                     ct_binaries_read_text(binaries, "/proc/kallsyms", text));
}

void ct_kallsyms_destroy(struct ct_kallsyms *kallsyms)
{
    if (!kallsyms)
        return;
    free(kallsyms->text.items);
    free(kallsyms->symbols.items);
    free(kallsyms);
}

static struct ct_kallsyms *load_kallsyms(struct ct_binaries *binaries)
{
    struct ct_kallsyms *kallsyms = calloc(1, sizeof *kallsyms);
    bool found = kallsyms && binaries->kernel && ct_read_kallsyms(binaries, &kallsyms->text);
    if (found && parse_text(kallsyms)) {
        move_to_recording(kallsyms, binaries->kernel);
        return kallsyms;
    }
    if (found || !kallsyms)
        binaries->out_of_memory = true;
    ct_kallsyms_destroy(kallsyms);
    return NULL;
}

const struct ct_kallsym *ct_kallsyms(struct ct_binaries *binaries, size_t *count)
{
    if (ct_once_begin(&binaries->kallsyms_loaded)) {
        binaries->kallsyms = load_kallsyms(binaries);
        ct_once_end(&binaries->kallsyms_loaded);
    }
    *count = binaries->kallsyms ? binaries->kallsyms->symbols.count : 0;
    return binaries->kallsyms ? binaries->kallsyms->symbols.items : NULL;
}

static void open_kcore(struct ct_binaries *binaries)
{
    char path[PATH_MAX];
    const char *kallsyms = binaries->options->kallsyms;
    if (binaries->kcore_dir)
        snprintf(path, sizeof path, "%s/kcore", binaries->kcore_dir);
    else if (kallsyms)
        snprintf(path, sizeof path, "%.*skcore", (int)(ct_last_part(kallsyms) - kallsyms), kallsyms);
    else
        return;
    if (!ct_file_open(&binaries->kcore, path, false)) {
        ct_binaries_note_failure(binaries, path);
        return;
    }
    size_t count;
    if (!binaries->kcore_dir && (!ct_kallsyms(binaries, &count) || binaries->kallsyms->is_from_another_boot))
        return;
    if (!ct_file_segments(&binaries->kcore, &binaries->kcore_segments))
        binaries->out_of_memory = true;
}

bool ct_has_kcore(struct ct_binaries *binaries)
{
    if (ct_once_begin(&binaries->kcore_located)) {
        open_kcore(binaries);
        ct_once_end(&binaries->kcore_located);
    }
    return binaries->kcore_segments.count;
}

const uint8_t *ct_kcore_bytes(struct ct_binaries *binaries, uint64_t address, size_t *available)
{
    *available = 0;
    return ct_has_kcore(binaries)
               ? ct_segment_bytes(&binaries->kcore, &binaries->kcore_segments, address, available)
               : NULL;
}
