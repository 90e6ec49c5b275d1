/* What each format needs to know of a binary, beyond its counts. */
#include "analysis/source/context_counts.h"
#include "analysis/source/probe_counts.h"
#include "format/profile/job.h"

enum { DEFAULT_MOST_CONTEXTS = 10000 };

static bool find_binary(struct ct_profile_job *job, struct ct_binary_counts *entry, struct ct_error *error)
{
    if (entry->binary)
        return true;
    if (!job->binaries && !(job->binaries = ct_binaries_create(&job->open, error)))
        return false;
    struct ct_binary *binary = ct_binaries_add(job->binaries, entry->path, &entry->build_id);
    if (!binary)
        return ct_fail_memory(error);
    if (ct_binary_status(binary) != CT_BINARY_FOUND) {
        char why[sizeof error->message];
        ct_binary_explain_missing(binary, why, sizeof why);
        return ct_fail(error, CT_ERROR_EMPTY, "%s", why);
    }
    entry->binary = binary;
    return true;
}

/* The binary only tells which runs BOLT would refuse. */
bool ct_prepare_bolt(struct ct_profile_job *job, struct ct_draft *draft, struct ct_error *error)
{
    struct ct_error absence;
    return find_binary(job, draft->entry, &absence) || absence.status == CT_ERROR_EMPTY ||
           ct_fail(error, absence.status, "%s", absence.message);
}

bool ct_prepare_autofdo(struct ct_profile_job *job, struct ct_draft *draft, struct ct_error *error)
{
    return draft->entry->code.count || (find_binary(job, draft->entry, error) &&
                                        (ct_counts_find_code(draft->entry) || ct_fail_memory(error)));
}

static bool count_contexts(struct ct_profile_job *job, struct ct_draft *draft, struct ct_error *error)
{
    size_t most = job->options->max_contexts ? job->options->max_contexts : DEFAULT_MOST_CONTEXTS, trimmed;
    if (!ct_context_counts_build(&draft->source, draft->entry, most, &trimmed, error))
        return false;
    if (trimmed)
        ct_notice(&job->notices, CT_NOTICE_REMARK,
                  "%s has %zu calling contexts; those past the hottest %zu count without their callers "
                  "(`max_contexts`)",
                  draft->entry->path, most + trimmed, most);
    return true;
}

bool ct_prepare_source(struct ct_profile_job *job, struct ct_draft *draft, struct ct_error *error)
{
    struct ct_binary_counts *entry = draft->entry;
    enum ct_compiler compiler = job->format->compiler;
    if (!find_binary(job, entry, error))
        return false;
    bool done = job->options->contexts ? count_contexts(job, draft, error)
                : compiler == CT_FOR_GCC
                    ? ct_gcc_counts_build(&draft->source, entry, job->options->gcc_version, error)
                : ct_has_probes(entry->binary)
                    ? ct_probe_counts_build(&draft->source, entry, NULL, error)
                    : ct_source_counts_build(&draft->source, entry, compiler, NULL, error);
    draft->attributed = draft->source.attributed;
    return done;
}

/* Without what LLVM adds to a function's name when it copies it or makes it global. */
static size_t source_name_length(const char *name)
{
    const char *suffix = strstr(name, ".llvm.");
    return suffix ? (size_t)(suffix - name) : strlen(name);
}

/* clang takes a listed function without counts for cold, so one that ran unseen by the profile stays out. */
bool ct_prepare_llvm_binary(struct ct_profile_job *job, struct ct_draft *draft, struct ct_error *error)
{
    ct_function_symbols symbols = {0};
    ct_instruction_counts ran = {0};
    bool done = ct_prepare_source(job, draft, error) && ct_counts_expand(draft->entry, &ran, error) &&
                (ct_list_function_symbols(draft->entry->binary, &symbols) || ct_fail_memory(error));
    CT_EACH (symbol, symbols) {
        size_t length = source_name_length(symbol->name);
        if (done && length && !ct_is_function_part(symbol->name) &&
            (!ct_any_instruction_ran(&ran, symbol->start, symbol->end) ||
             ct_names_find(&draft->source.names, symbol->name, length)))
            done = ct_names_add(&draft->known_functions, symbol->name, length) || ct_fail_memory(error);
    }
    free(symbols.items);
    free(ran.items);
    return done;
}

static bool start_layout(struct ct_profile_job *job, struct ct_draft *draft, struct ct_error *error)
{
    if (!find_binary(job, draft->entry, error) || !ct_layout_start(&draft->layout, draft->entry, error))
        return false;
    draft->attributed = 0;
    CT_EACH (function, draft->layout.functions)
        draft->attributed = ct_saturating_add(draft->attributed, function->instructions);
    return true;
}

bool ct_prepare_order(struct ct_profile_job *job, struct ct_draft *draft, struct ct_error *error)
{
    if (!start_layout(job, draft, error))
        return false;
    if (job->by_startup)
        ct_layout_by_startup(&draft->layout, draft->entry);
    return job->by_startup || ct_layout_by_heat(&draft->layout, draft->entry, error);
}

bool ct_prepare_propeller(struct ct_profile_job *job, struct ct_draft *draft, struct ct_error *error)
{
    if (!start_layout(job, draft, error) || !ct_layout_blocks(&draft->layout, draft->entry, error))
        return false;
    if (draft->layout.namesakes)
        ct_notice(&job->notices, CT_NOTICE_REMARK,
                  "%zu functions of %s keep their order of blocks, because others have their names; build "
                  "with -funique-internal-linkage-names",
                  draft->layout.namesakes, draft->entry->path);
    return ct_layout_by_heat(&draft->layout, draft->entry, error);
}

void ct_draft_clear(struct ct_draft *draft)
{
    ct_source_counts_clear(&draft->source);
    ct_names_clear(&draft->known_functions);
    ct_layout_clear(&draft->layout);
}
