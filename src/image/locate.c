#include "image/locate.h"

#include "image/debuginfod.h"
#include "image/host.h"

#include <errno.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

struct search {
    struct ct_path_search paths;
    struct ct_binary_state *state;
    const struct ct_build_id *id; /* the one that is wanted; its size is 0 if any will do */
    const char *symfs;            /* never NULL */
    uint32_t checksum;            /* from .gnu_debuglink */
};

static bool offer(struct ct_path_search *search, struct ct_file *file)
{
    bool is_over = search->accept(search, file);
    ct_file_close(file);
    return is_over;
}

bool ct_try_path(struct ct_path_search *search, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    struct ct_file file;
    if (length <= 0 || length >= PATH_MAX)
        return false;
    if (ct_file_open(&file, path, search->unpacks))
        return offer(search, &file);
    if ((errno == EACCES || errno == EPERM) && !*search->forbidden)
        memcpy(search->forbidden, path, (size_t)length + 1);
    return ct_binaries_note_failure(search->binaries, path);
}

bool ct_cache_entry(const struct ct_binaries *binaries, size_t index, const struct ct_build_id *id,
                    const char *suffix, char path[PATH_MAX])
{
    const char *const caches[][2] = {
        {binaries->bundle, ""}, {binaries->cache, ""}, {binaries->options->symfs, "/.debug"}};
    if (index >= CT_LENGTH(caches) || !id->size)
        return false;
    char text[CT_BUILD_ID_TEXT];
    ct_build_id_text(id, text);
    if (!caches[index][0] || snprintf(path, PATH_MAX, "%s%s/.build-id/%.2s/%s%s", caches[index][0],
                                      caches[index][1], text, text + 2, suffix) >= PATH_MAX)
        path[0] = '\0';
    return true;
}

static bool try_caches(struct search *search, const char *suffix)
{
    char path[PATH_MAX];
    /* Old recordings pad an ID of 8 or 16 bytes with zeros, but the cache may not. */
    for (struct ct_build_id id = *search->id; id.size && ct_build_ids_match(&id, search->id);
         id.size = id.size > 16  ? 16
                   : id.size > 8 ? 8
                                 : 0)
        for (size_t i = 0; ct_cache_entry(search->state->owner, i, &id, suffix, path); i++)
            if (ct_try_path(&search->paths, "%s", path))
                return true;
    return false;
}

static bool try_given_files(struct search *search)
{
    const char *name = ct_last_part(search->state->binary.recorded_path);
    CT_EACH (file, search->state->owner->given) {
        bool matches = search->id->size ? ct_build_ids_match(search->id, &file->build_id)
                                        : strcmp(name, ct_last_part(file->path)) == 0;
        if (matches && ct_try_path(&search->paths, "%s", file->path))
            return true;
    }
    return false;
}

static bool try_debuginfod(struct search *search, enum ct_download_kind kind, ct_lack_test *lacks)
{
    const char *path = ct_debuginfod_find(search->state, kind, lacks);
    return path && ct_try_path(&search->paths, "%s", path);
}

static uint16_t machine_family(uint16_t machine)
{
    return machine == EM_ARM ? EM_AARCH64 : machine == EM_386 ? EM_X86_64 : machine;
}

static const char *why_unusable(const struct search *search, const struct ct_file *file)
{
    uint16_t machine = search->state->owner->machine;
    if (!ct_file_is_elf(file))
        return "is not an ELF file";
    if (!search->id->size && machine != EM_NONE &&
        machine_family(machine) != machine_family(file->header.e_machine))
        return "is for another kind of machine";
    return ct_file_has_code(file) ? NULL : "holds debug information but no code";
}

static bool accept_binary(void *context, struct ct_file *file)
{
    struct search *search = context;
    struct ct_binary_state *state = search->state;
    const char *refusal = state->binary.kind == CT_BINARY_MEMORY ? NULL : why_unusable(search, file);
    if (!refusal && (!search->id->size || ct_build_ids_match(search->id, &file->build_id))) {
        state->file = *file;
        *file = (struct ct_file){0};
        state->status = CT_BINARY_FOUND;
        return true;
    }
    /* The first refusal is of the file that the user most likely meant. */
    if (!state->refused_path) {
        state->status = refusal ? CT_BINARY_UNUSABLE : CT_BINARY_WRONG_BUILD_ID;
        state->refusal = refusal;
        state->refused_id = file->build_id;
        state->refused_path = file->path;
        file->path = NULL;
    }
    return false;
}

static int is_system_failure(const char *folder, int error)
{
    (void)folder;
    return !ct_is_fault_of_file(error);
}

/* Where distributions put a vmlinux. The build ID picks among the versions. */
static bool try_installed_kernels(struct search *search)
{
    static const char *const patterns[] = {"/boot/vmlinux*", "/usr/lib/debug/boot/vmlinux*",
                                           "/lib/modules/*/build/vmlinux",
                                           "/usr/lib/debug/lib/modules/*/vmlinux"};
    if (!search->id->size)
        return false;
    bool found = ct_try_path(&search->paths, "vmlinux");
    for (size_t i = 0; i < CT_LENGTH(patterns) && !found; i++) {
        char pattern[PATH_MAX];
        glob_t matches = {0};
        snprintf(pattern, sizeof pattern, "%s%s", search->symfs, patterns[i]);
        int result = glob(pattern, 0, is_system_failure, &matches);
        if (result == GLOB_NOSPACE || result == GLOB_ABORTED)
            ct_binaries_note_failure(search->state->owner, pattern);
        for (size_t match = 0; match < matches.gl_pathc && !found; match++)
            found = ct_try_path(&search->paths, "%s", matches.gl_pathv[match]);
        globfree(&matches);
    }
    return found;
}

static bool try_usual_places(struct search *search)
{
    const struct ct_binary *binary = &search->state->binary;
    const char *path = binary->recorded_path, *symfs = search->symfs, *bundle = search->state->owner->bundle;
    const char *slash = path[0] == '/' ? "" : "/";
    if (!search->id->size && bundle && ct_try_path(&search->paths, "%s%s%s", bundle, slash, path))
        return true;
    if (*symfs && ct_try_path(&search->paths, "%s%s%s", symfs, slash, path))
        return true;
    if (binary->kind == CT_BINARY_KERNEL)
        return (*symfs && !binary->is_guest && ct_try_path(&search->paths, "%s/vmlinux", symfs)) ||
               try_installed_kernels(search);
    /* With a symfs, only a build ID can vouch for a file in another place. */
    if (*symfs && !search->id->size)
        return false;
    if (*symfs && ct_try_path(&search->paths, "%s/%s", symfs, ct_last_part(path)))
        return true;
    return path[0] != '[' && ct_try_path(&search->paths, "%s", path);
}

/* perf gives the vdso no build ID. The kernel patches it for the CPU, so it has to be this very machine's. */
static bool try_running_vdso(struct search *search)
{
    const struct ct_binary *binary = &search->state->binary;
    struct ct_binaries *binaries = search->state->owner;
    struct ct_file file;
    if (binary->kind != CT_BINARY_VDSO)
        return false;
    if (!ct_file_open_own_vdso(&file))
        return ct_binaries_note_failure(binaries, "the vdso");
    bool is_same =
        search->id->size
            ? ct_build_ids_match(search->id, &file.build_id)
            : binaries->is_from_this_host && !binary->is_guest &&
                  strcmp(binary->recorded_path, "[vdso]") == 0 &&
                  !(binaries->kernel &&
                    ct_running_kernel(binaries, &binaries->kernel->binary.build_id) == CT_KERNEL_OTHER);
    if (is_same)
        return offer(&search->paths, &file);
    ct_file_close(&file);
    return false;
}

static struct search start_search(struct ct_binary_state *state, const struct ct_build_id *id,
                                  bool (*accept)(void *, struct ct_file *))
{
    const char *symfs = state->owner->options->symfs;
    return (struct search){{state->owner, accept, .unpacks = ct_is_kernel_code(&state->binary)},
                           state,
                           id,
                           .symfs = symfs ? symfs : ""};
}

static bool find_binary_here(struct search *search)
{
    const struct ct_binary *binary = &search->state->binary;
    const struct ct_open_options *options = search->state->owner->options;
    const char *vmlinux = binary->is_guest ? options->guest_vmlinux : options->vmlinux;
    bool is_vdso = binary->kind == CT_BINARY_VDSO;
    return (binary->kind == CT_BINARY_KERNEL && vmlinux && ct_try_path(&search->paths, "%s", vmlinux)) ||
           try_given_files(search) || try_caches(search, is_vdso ? "/vdso" : "/elf") ||
           try_caches(search, is_vdso ? "/elf" : "") || try_usual_places(search) || try_running_vdso(search);
}

/* For a trial search by a thread of its own. It has only what never changes. */
static struct ct_binary_state stand_in(const struct ct_binary_state *state)
{
    const struct ct_binary *binary = &state->binary;
    return (struct ct_binary_state){.binary = {.recorded_path = binary->recorded_path, .kind = binary->kind},
                                    .owner = state->owner};
}

static bool lacks_binary(const struct ct_binary_state *state)
{
    struct ct_binary_state trial = stand_in(state);
    struct search search = start_search(&trial, &state->binary.build_id, accept_binary);
    bool found = find_binary_here(&search);
    ct_file_close(&trial.file);
    free(trial.refused_path);
    return !found;
}

static bool accept_any(void *search, struct ct_file *file)
{
    ((struct search *)search)->state->file = *file;
    *file = (struct ct_file){0};
    return true;
}

bool ct_open_apk(const struct ct_binary_state *state, struct ct_file *file)
{
    struct ct_binary_state trial = stand_in(state);
    struct search search = start_search(&trial, &trial.binary.build_id, accept_any);
    bool found = try_usual_places(&search);
    *file = trial.file;
    return found;
}

static void locate_jitdump(struct ct_binary_state *state)
{
    struct ct_binary_state trial = stand_in(state);
    trial.binary.recorded_path = state->jitdump_path;
    struct search search = start_search(&trial, &trial.binary.build_id, accept_any);
    if (try_usual_places(&search) && ct_is_jitdump(trial.file.bytes, trial.file.size)) {
        state->file = trial.file;
        state->status = CT_BINARY_FOUND;
    } else {
        ct_file_close(&trial.file);
    }
}

void ct_locate_binary(struct ct_binary_state *state)
{
    const struct ct_binary *binary = &state->binary;
    struct search search = start_search(state, &binary->build_id, accept_binary);
    state->status = binary->kind == CT_BINARY_ANONYMOUS ? CT_BINARY_NO_FILE : CT_BINARY_NOT_FOUND;
    if (state->jitdump_path)
        locate_jitdump(state);
    if (binary->kind == CT_BINARY_MEMORY)
        ct_try_path(&search.paths, "%s", binary->recorded_path);
    if (binary->kind == CT_BINARY_MEMORY || binary->kind == CT_BINARY_ANONYMOUS || state->generated_size)
        return;
    if (find_binary_here(&search) || try_debuginfod(&search, CT_DOWNLOAD_EXECUTABLE, lacks_binary) ||
        state->refused_path || !*search.paths.forbidden)
        return;
    state->refusal = "may not be read by this user";
    if ((state->refused_path = strdup(search.paths.forbidden)))
        state->status = CT_BINARY_UNUSABLE;
    else
        state->owner->out_of_memory = true;
}

/* A file with only symbols is kept, and the search goes on for one with DWARF. */
static bool accept_debug_file(void *context, struct ct_file *file)
{
    struct search *search = context;
    struct ct_binary_state *state = search->state;
    if (search->id->size ? !ct_build_ids_match(search->id, &file->build_id)
                         : crc32_z(0, file->bytes, file->size) != search->checksum)
        return false;
    bool has_dwarf = ct_file_has_dwarf(file);
    if (has_dwarf || (ct_file_has_symbols(file) && !state->debug_file.elf)) {
        ct_file_close(&state->debug_file);
        state->debug_file = *file;
        *file = (struct ct_file){0};
    }
    return has_dwarf;
}

static bool try_debug_link(struct search *search, const char *root, const char *beside)
{
    /* A name, and a checksum in the last four bytes. */
    struct ct_cursor section = ct_file_section_bytes(&search->state->file, ".gnu_debuglink");
    size_t size = ct_cursor_left(&section);
    const char *link = size > 4 && memchr(section.at, 0, size - 4) ? (const char *)section.at : NULL;
    search->checksum = link ? (uint32_t)ct_load(section.end - 4, 4) : 0;
    int folder = (int)(ct_last_part(beside) - beside);
    return link && (ct_try_path(&search->paths, "%s%.*s%s", root, folder, beside, link) ||
                    ct_try_path(&search->paths, "%s%.*s.debug/%s", root, folder, beside, link) ||
                    ct_try_path(&search->paths, "%s/usr/lib/debug/%.*s%s", root, folder, beside, link));
}

static bool try_debug_folder(struct search *search, const char *root)
{
    char id[CT_BUILD_ID_TEXT];
    const char *path = search->state->binary.recorded_path;
    ct_build_id_text(search->id, id);
    return try_debug_link(search, root, path) ||
           (search->id->size &&
            (ct_try_path(&search->paths, "%s/usr/lib/debug/.build-id/%.2s/%s.debug", root, id, id + 2) ||
             ct_try_path(&search->paths, "%s/usr/lib/debug%s.debug", root, path) ||
             ct_try_path(&search->paths, "%s/usr/lib/debug%s", root, path) ||
             ct_try_path(&search->paths, "%s%s", root, path)));
}

/* True too if there is no need for one. */
static bool find_debug_file_here(struct search *search)
{
    const struct ct_binary_state *state = search->state;
    return !ct_file_is_elf(&state->file) ||
           (ct_file_has_dwarf(&state->file) && ct_file_has_symbols(&state->file)) ||
           (search->id->size && try_given_files(search)) || try_caches(search, "/debug") ||
           try_caches(search, ".debug") || try_caches(search, "/elf") ||
           try_debug_link(search, "", state->file.path) ||
           (*search->symfs && try_debug_folder(search, search->symfs)) || try_debug_folder(search, "") ||
           (state->binary.kind == CT_BINARY_KERNEL && try_installed_kernels(search));
}

static bool lacks_debug_file(const struct ct_binary_state *state)
{
    struct ct_binary_state trial = stand_in(state);
    trial.file = state->file;
    struct search search = start_search(&trial, &trial.file.build_id, accept_debug_file);
    bool found = find_debug_file_here(&search);
    ct_file_close(&trial.debug_file);
    return !found;
}

void ct_locate_debug_file(struct ct_binary_state *state)
{
    struct search search = start_search(state, &state->file.build_id, accept_debug_file);
    if (!find_debug_file_here(&search))
        try_debuginfod(&search, CT_DOWNLOAD_DEBUG_FILE, lacks_debug_file);
}
