#include "symbols/function_symbols.h"

#include "base/search.h"
#include "image/layout.h"

static const struct ct_file *debug_file_of(struct ct_binary *binary)
{
    ct_binary_debug_path(binary);
    return &ct_state_of(binary)->debug_file;
}

static int compare_symbols(const void *left, const void *right)
{
    const struct ct_function_symbol *a = left, *b = right;
    return a->start != b->start ? CT_COMPARE(a->start, b->start) : strcmp(a->name, b->name);
}

/* Some compilers give a function's cold part no type. */
static bool names_function(const struct ct_elf_symbol *symbol)
{
    unsigned type = GELF_ST_TYPE(symbol->entry.st_info);
    return symbol->section && *symbol->name &&
           (type == STT_FUNC || (type == STT_NOTYPE && ct_is_function_part(symbol->name)));
}

/* One without a size is given the rest of its section. */
static uint64_t end_of(const struct ct_file *file, const struct ct_elf_symbol *symbol, uint64_t start)
{
    struct ct_section section;
    if (symbol->entry.st_size || !ct_file_section_at(file, symbol->section, &section))
        return start + symbol->entry.st_size;
    return section.header.sh_addr + section.header.sh_size;
}

/* Each function ends where the next starts, if not before. */
static void cut_overlaps(ct_function_symbols *symbols)
{
    uint64_t next = UINT64_MAX;
    for (size_t i = symbols->count; i-- > 0;) {
        struct ct_function_symbol *symbol = &symbols->items[i];
        symbol->end = CT_MIN(symbol->end, next);
        if (i && symbol[-1].start != symbol->start)
            next = symbol->start;
    }
}

bool ct_list_function_symbols(struct ct_binary *binary, ct_function_symbols *symbols)
{
    const struct ct_file *file = &ct_binary_located(binary)->file;
    if (!ct_file_has_symbols(file))
        file = debug_file_of(binary);
    if (!ct_file_has_symbols(file) || file->header.e_type == ET_REL)
        return true;
    struct ct_elf_symbols table = ct_file_symbols(file, SHT_SYMTAB);
    struct ct_elf_symbol symbol;
    for (size_t i = 0; ct_elf_symbol_at(&table, i, &symbol); i++) {
        uint64_t start =
            symbol.entry.st_value - (file->header.e_machine == EM_ARM && symbol.entry.st_value & 1);
        uint64_t end = names_function(&symbol) ? end_of(file, &symbol, start) : start;
        if (start < end && !CT_PUSH(*symbols, (struct ct_function_symbol){start, end, symbol.name}))
            return false;
    }
    CT_SORT(*symbols, compare_symbols);
    cut_overlaps(symbols);
    return true;
}

const struct ct_function_symbol *ct_function_symbol_at(const ct_function_symbols *symbols, uint64_t address)
{
    const struct ct_function_symbol *symbol = CT_SPAN_AT(symbols->items, symbols->count, address);
    while (symbol && symbol > symbols->items && symbol[-1].start == symbol->start)
        symbol--;
    return symbol;
}

bool ct_is_function_part(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix && (strcmp(suffix, ".cold") == 0 || strcmp(suffix, ".eh") == 0 || strstr(name, ".__part."));
}

bool ct_binary_section(struct ct_binary *binary, const char *name, struct ct_cursor *contents)
{
    struct ct_section section;
    bool found = ct_file_section(&ct_binary_located(binary)->file, name, &section) ||
                 ct_file_section(debug_file_of(binary), name, &section);
    const Elf_Data *data = found ? elf_rawdata(section.handle, NULL) : NULL;
    *contents = data && data->d_buf ? ct_cursor_over(data->d_buf, data->d_size) : ct_cursor_over("", 0);
    return found;
}

size_t ct_binary_address_size(struct ct_binary *binary)
{
    return ct_binary_located(binary)->file.header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
}
