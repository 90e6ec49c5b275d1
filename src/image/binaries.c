/* The set of binaries, and the names that perf gives them. */
#include "image/binaries.h"

#include "base/text.h"
#include "image/debuginfod.h"
#include "image/host.h"
#include "image/kallsyms.h"
#include "image/locate.h"
#include "image/module.h"
#include "image/zip.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

struct identity {
    uint32_t path; /* its number among the names */
    uint8_t build_id[20];
    uint16_t kind, is_guest;
};

struct known_binary {
    struct identity identity;
    struct ct_binary_state *state;
};

static bool open_given_files(struct ct_binaries *binaries, struct ct_error *error)
{
    const struct ct_open_options *options = binaries->options;
    for (size_t i = 0; i < options->binary_count; i++) {
        if (!CT_PUSH(binaries->given, (struct ct_file){0}))
            return ct_fail_memory(error);
        struct ct_file *file = &binaries->given.items[i];
        bool opened = ct_file_open(file, options->binaries[i], true);
        if (!opened && !ct_is_fault_of_file(errno))
            return ct_fail_errno(error, "cannot read %s", options->binaries[i]);
        if (!opened || !ct_file_is_elf(file))
            return ct_fail(error, CT_ERROR_FORMAT, "%s is not a readable ELF file", options->binaries[i]);
    }
    const char *const kernel_files[] = {options->vmlinux, options->guest_vmlinux, options->kallsyms};
    for (size_t i = 0; i < CT_LENGTH(kernel_files); i++) {
        struct stat status;
        if (kernel_files[i] && stat(kernel_files[i], &status) != 0)
            return ct_fail_errno(error, "cannot read %s", kernel_files[i]);
    }
    return true;
}

static bool choose_cache(struct ct_binaries *binaries, struct ct_error *error)
{
    const char *folder = binaries->options->buildid_dir, *home = getenv("HOME");
    if (!folder && !home)
        return true;
    if (asprintf(&binaries->cache, "%s%s", folder ? folder : home, folder ? "" : "/.debug") >= 0)
        return true;
    binaries->cache = NULL;
    return ct_fail_memory(error);
}

struct ct_binaries *ct_binaries_create(const struct ct_open_options *options, struct ct_error *error)
{
    struct ct_binaries *binaries = calloc(1, sizeof *binaries);
    if (!binaries) {
        ct_fail_memory(error);
        return NULL;
    }
    elf_version(EV_CURRENT);
    binaries->options = options;
    binaries->by_identity = CT_TABLE(struct identity, struct known_binary);
    if (choose_cache(binaries, error) && open_given_files(binaries, error))
        return binaries;
    ct_binaries_destroy(binaries);
    return NULL;
}

void ct_binaries_use_capture(struct ct_binaries *binaries, const struct ct_capture *capture)
{
    binaries->capture = capture;
    binaries->bundle = capture->bundled_binaries;
    binaries->kcore_dir = capture->kcore_dir;
    binaries->machine =
        capture->machine == EM_NONE && capture->layout.units.count ? EM_AARCH64 : capture->machine;
    binaries->is_from_this_host = ct_is_this_host(capture);
}

bool ct_binaries_check(const struct ct_binaries *binaries, struct ct_error *error)
{
    if (!ct_once_is_done(&binaries->failed))
        return !binaries->out_of_memory || ct_fail_memory(error);
    *error = binaries->failure;
    return false;
}

static void destroy_binary(struct ct_binary_state *state)
{
    if (state->source)
        state->destroy_source(state->source);
    if (state->symbols)
        state->destroy_symbols(state->symbols);
    ct_module_destroy(state->module);
    ct_file_close(&state->file);
    ct_file_close(&state->debug_file);
    if (state->patched_file)
        ct_file_close(state->patched_file);
    free(state->patched_file);
    free(state->patch_sites.items);
    free(state->refused_path);
    for (size_t kind = 0; kind < CT_DOWNLOAD_KINDS; kind++)
        free(state->downloads[kind].path);
    free(state->segments.items);
    free(state->jitdump.functions.items);
    free(state);
}

void ct_binaries_destroy(struct ct_binaries *binaries)
{
    if (!binaries)
        return;
    ct_debuginfod_stop(binaries);
    CT_EACH (state, binaries->all)
        destroy_binary(*state);
    CT_EACH (file, binaries->given)
        ct_file_close(file);
    ct_kallsyms_destroy(binaries->kallsyms);
    ct_simpleperf_files_clear(&binaries->descriptions);
    ct_table_clear(&binaries->exports);
    ct_file_close(&binaries->kcore);
    free(binaries->kcore_segments.items);
    free(binaries->all.items);
    free(binaries->given.items);
    free(binaries->cache);
    ct_table_clear(&binaries->by_identity);
    ct_names_clear(&binaries->names);
    free(binaries);
}

static const char *module_suffix(const char *path)
{
    static const char *const suffixes[] = {".ko", ".ko.gz", ".ko.xz", ".ko.zst"};
    size_t length = strlen(path);
    for (size_t i = 0; i < CT_LENGTH(suffixes); i++) {
        size_t suffix_length = strlen(suffixes[i]);
        if (length > suffix_length && strcmp(path + length - suffix_length, suffixes[i]) == 0)
            return path + length - suffix_length;
    }
    return NULL;
}

bool ct_is_module_path(const char *path)
{
    return module_suffix(path);
}

static const char *add_printable(struct ct_binaries *binaries, char *text)
{
    ct_make_printable(text);
    return ct_names_add(&binaries->names, text, strlen(text));
}

static bool name_binary(struct ct_binaries *binaries, struct ct_binary *binary)
{
    char text[PATH_MAX];
    const char *path = binary->recorded_path, *last = ct_last_part(path), *suffix = module_suffix(last);
    snprintf(text, sizeof text, "%s", path);
    binary->path = add_printable(binaries, text);

    if (binary->kind == CT_BINARY_MODULE && suffix) {
        snprintf(text, sizeof text, "[%.*s]", (int)(suffix - last), last);
        for (char *dash = text; (dash = strchr(dash, '-'));)
            *dash = '_';
    } else if (binary->kind == CT_BINARY_ANONYMOUS) {
        const char *pid = last + strlen("perf-");
        snprintf(text, sizeof text, "[JIT] tid %.*s", (int)strcspn(pid, "."), pid);
    } else {
        snprintf(text, sizeof text, "%s", last);
    }
    binary->name = add_printable(binaries, text);
    return binary->path && binary->name;
}

struct ct_binary_state *ct_binaries_add_kind(struct ct_binaries *binaries, const char *path,
                                             const struct ct_build_id *build_id, enum ct_binary_kind kind,
                                             bool is_guest)
{
    struct ct_binary binary = {.kind = kind, .is_guest = is_guest, .number = (uint32_t)binaries->all.count};
    binary.recorded_path = ct_names_add(&binaries->names, path, strlen(path));
    if (!binary.recorded_path)
        return NULL;
    if (build_id && !ct_build_ids_match(build_id, &binary.build_id)) {
        binary.build_id.size = (uint8_t)CT_MIN(build_id->size, sizeof build_id->bytes);
        memcpy(binary.build_id.bytes, build_id->bytes, binary.build_id.size);
    }
    struct identity identity = {ct_name_number(binary.recorded_path), {0}, (uint16_t)kind, is_guest};
    memcpy(identity.build_id, binary.build_id.bytes, sizeof identity.build_id);
    struct known_binary *known = ct_table_add(&binaries->by_identity, &identity, NULL);
    if (!known || known->state)
        return known ? known->state : NULL;

    struct ct_binary_state *state = calloc(1, sizeof *state);
    if (!state || !name_binary(binaries, &binary) || !CT_PUSH(binaries->all, state)) {
        free(state);
        return NULL;
    }
    state->binary = binary;
    state->owner = binaries;
    if (kind == CT_BINARY_KERNEL && !is_guest && !binaries->kernel)
        binaries->kernel = state;
    return known->state = state;
}

struct ct_binary *ct_binaries_add(struct ct_binaries *binaries, const char *path,
                                  const struct ct_build_id *build_id)
{
    bool is_guest = strncmp(path, "[guest.kernel", strlen("[guest.kernel")) == 0;
    enum ct_binary_kind kind = CT_BINARY_USER;
    if (is_guest || strcmp(path, "[kernel.kallsyms]") == 0)
        kind = CT_BINARY_KERNEL;
    else if (ct_is_module_path(path))
        kind = CT_BINARY_MODULE;
    else if (strncmp(path, "[vdso", strlen("[vdso")) == 0)
        kind = CT_BINARY_VDSO;
    struct ct_binary_state *state = ct_binaries_add_kind(binaries, path, build_id, kind, is_guest);
    return state ? &state->binary : NULL;
}

bool ct_resolve_apk_mapping(struct ct_mapping *mapping)
{
    struct ct_binary_state *apk = ct_state_of(mapping->binary);
    const char *suffix = strrchr(apk->binary.recorded_path, '.');
    struct ct_file file;
    if (!suffix || strcmp(suffix, ".apk") != 0 || !ct_open_apk(apk, &file))
        return true;
    struct ct_zip_entry entry;
    char path[PATH_MAX];
    bool found = false;
    for (struct ct_zip zip = ct_zip_over(file.bytes, file.size); !found && ct_zip_next(&zip, &entry);)
        found = mapping->file_offset - entry.offset < entry.size &&
                snprintf(path, sizeof path, "%s!/%.*s", apk->binary.recorded_path, (int)entry.name_length,
                         entry.name) < PATH_MAX;
    ct_file_close(&file);
    if (!found)
        return true;
    apk->holds_libraries = true;
    mapping->file_offset -= entry.offset;
    mapping->binary = ct_binaries_add(apk->owner, path, NULL);
    return mapping->binary;
}
