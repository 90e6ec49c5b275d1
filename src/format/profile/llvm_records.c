#include "format/profile/llvm_records.h"

/* Each source file has its own function of such a name, so their sum would mislead every one of them. */
static bool is_ambiguous(const char *name)
{
    static const char *const prefixes[] = {"__cxx_global_var_init", "__tls_init"};
    for (size_t i = 0; i < CT_LENGTH(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static bool list(const struct ct_function_count *const *functions, size_t count, bool are_contexts,
                 ct_llvm_records *records)
{
    for (size_t i = 0; i < count; i++) {
        const struct ct_function_count *function = functions[i];
        bool has_counts = !are_contexts || function->line_count || function->entries;
        if ((has_counts && !is_ambiguous(function->name) && !CT_PUSH(*records, function)) ||
            (are_contexts && !list(function->inlinees, function->inlinee_count, true, records)))
            return false;
    }
    return true;
}

bool ct_list_llvm_records(const struct ct_source_counts *counts, ct_llvm_records *records)
{
    return list(counts->roots, counts->root_count, counts->has_contexts, records);
}
