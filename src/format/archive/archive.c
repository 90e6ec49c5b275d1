#include "format/archive/archive.h"

#include "capture/archive/bundle.h"
#include "capture/container.h"
#include "image/binaries.h"
#include "image/kallsyms.h"
#include "image/locate.h"
#include "symbols/source.h"

#include <limits.h>
#include <stdio.h>

struct archive {
    struct ct_trace *trace;
    struct ct_bundle_writer bundle;
    struct ct_names names;
    struct ct_error *error;
};

/* Unpacking must stay inside one folder, and no name may pass for the capture's own files. */
static bool is_safe_name(const char *name)
{
    size_t length = strlen(name);
    return name[0] && name[0] != '/' && length < PATH_MAX / 2 && strncmp(name, "../", 3) != 0 &&
           !strstr(name, "/../") && strcmp(name + length - CT_MIN(length, 2), "..") != 0;
}

/* *IS_NEW is false for a name that the archive has already. */
static bool claim_name(struct archive *self, const char *name, bool *is_new)
{
    size_t count = self->names.table.count;
    if (!is_safe_name(name))
        return ct_fail(self->error, CT_ERROR_UNSUPPORTED,
                       "%s is outside the capture's folder; move it inside and name it so", name);
    if (!ct_names_add(&self->names, name, strlen(name)))
        return ct_fail_memory(self->error);
    *is_new = self->names.table.count > count;
    return true;
}

static bool add_span(struct archive *self, const char *name, const struct ct_store *store,
                     struct ct_span span)
{
    bool is_new;
    if (!claim_name(self, name, &is_new))
        return false;
    if (!is_new)
        return true;
    if (!ct_bundle_start_member(&self->bundle, name, span.size))
        return ct_fail_memory(self->error);
    bool done = ct_store_copy(store, span, self->bundle.out, self->error);
    ct_bundle_end_member(&self->bundle);
    return done;
}

static bool add_file(struct archive *self, const char *name, const char *path)
{
    struct ct_store store = {0};
    struct ct_span span;
    bool done = ct_outfile_add_origin(&self->bundle.out->file, path, self->error) &&
                ct_store_add_file(&store, path, &span, self->error) && add_span(self, name, &store, span);
    ct_store_clear(&store);
    return done;
}

static bool add_bytes(struct archive *self, const char *name, const void *bytes, size_t size)
{
    struct ct_store store = {0};
    struct ct_span span;
    bool done =
        ct_store_add_memory(&store, bytes, size, &span, self->error) && add_span(self, name, &store, span);
    ct_store_clear(&store);
    return done;
}

static bool add_open_file(struct archive *self, const char *name, const struct ct_file *file)
{
    char origin[PATH_MAX];
    const char *entry = file->is_unpacked ? strstr(file->path, "!/") : NULL;
    snprintf(origin, sizeof origin, "%.*s", entry ? (int)(entry - file->path) : PATH_MAX - 1, file->path);
    return ct_outfile_add_origin(&self->bundle.out->file, origin, self->error) &&
           add_bytes(self, name, file->bytes, file->size);
}

static const char *cache_name(const struct ct_build_id *id, const char *file, char name[PATH_MAX])
{
    char text[CT_BUILD_ID_TEXT];
    ct_build_id_text(id, text);
    snprintf(name, PATH_MAX, ".build-id/%.2s/%s/%s", text, text + 2, file);
    return name;
}

static bool add_kallsyms(struct archive *self, struct ct_binaries *binaries, const char *name)
{
    ct_text text = {0};
    bool done =
        !ct_read_kallsyms(binaries, &text) || !text.count || add_bytes(self, name, text.items, text.count);
    free(text.items);
    return done;
}

/* As perf lays them out: in the cache if they are symbols alone, and else beside the kernel's memory. */
static bool add_kernel_files(struct archive *self, struct ct_binary *kernel)
{
    struct ct_binaries *binaries = ct_state_of(kernel)->owner;
    char path[PATH_MAX];
    if (kernel->build_id.size && !binaries->kcore_dir && !ct_has_kcore(binaries))
        return add_kallsyms(self, binaries, cache_name(&kernel->build_id, "kallsyms", path));
    if (!add_kallsyms(self, binaries, "kcore_dir/kallsyms") ||
        (ct_has_kcore(binaries) && !add_file(self, "kcore_dir/kcore", binaries->kcore.path)))
        return false;
    bool exists;
    return !binaries->kcore_dir ||
           snprintf(path, sizeof path, "%s/modules", binaries->kcore_dir) >= PATH_MAX ||
           (ct_look_for(path, &exists, self->error) &&
            (!exists || add_file(self, "kcore_dir/modules", path)));
}

/* A binary without a build ID goes under its recorded path, and a memory dump under its name in the snapshot.
 */
static const char *name_for(const struct archive *self, struct ct_binary *binary, char name[PATH_MAX])
{
    const char *jitdump = ct_state_of(binary)->jitdump_path;
    const char *path = jitdump ? jitdump : binary->recorded_path,
               *folder = ct_container_of(self->trace->capture)->folder;
    CT_EACH (image, self->trace->capture->images) {
        if (strcmp(image->path, path) != 0)
            continue;
        if (image->form == CT_IMAGE_NEARBY)
            return ct_last_part(path);
        break;
    }
    if (binary->kind == CT_BINARY_MEMORY)
        return strncmp(path, folder, strlen(folder)) == 0 && path[strlen(folder)] == '/'
                   ? path + strlen(folder) + 1
                   : path;
    if (binary->build_id.size)
        return cache_name(&binary->build_id, binary->kind == CT_BINARY_VDSO ? "vdso" : "elf", name);
    path += strspn(path, "/");
    bool is_reserved = strcmp(path, "snapshot.ini") == 0 || strcmp(path, "perf.data") == 0 ||
                       (strncmp(path, "data", 4) == 0 && !strchr(path, '/'));
    return is_safe_name(path) && !is_reserved ? path : NULL;
}

static bool add_companion(void *context, const char *path, const char *cache_name)
{
    struct archive *self = context;
    return ct_names_find(&self->names, cache_name, strlen(cache_name)) || add_file(self, cache_name, path);
}

/* Split DWARF, and what dwz has moved out. */
static bool add_companions(struct archive *self, struct ct_binary *binary)
{
    struct ct_source *source = ct_binary_source(binary);
    return !source || ct_source_visit(source, &(struct ct_source_visitor){self, .companion = add_companion});
}

static bool add_binary(struct archive *self, struct ct_binary *binary)
{
    char buffer[PATH_MAX];
    const char *name = name_for(self, binary, buffer);
    if (binary->kind == CT_BINARY_KERNEL && !binary->is_guest && !add_kernel_files(self, binary))
        return false;
    if (ct_binary_status(binary) != CT_BINARY_FOUND) {
        if (ct_binary_status(binary) != CT_BINARY_NO_FILE || ct_state_of(binary)->jitdump_path)
            ct_binary_report_missing(binary, &self->trace->notices);
        return true;
    }
    const struct ct_file *file = &ct_state_of(binary)->file;
    if (!name && file->elf)
        ct_notice(&self->trace->notices, CT_NOTICE_LOSS,
                  "%s cannot go into the archive; copy it to the other machine yourself", binary->path);
    if (!name || !file->elf)
        return true;
    /* This finds a separate file that has only symbols, too. */
    ct_binary_debug_path(binary);
    const struct ct_file *debug_file = &ct_state_of(binary)->debug_file;
    bool adds_to_it = debug_file->elf && file->build_id.size &&
                      (ct_file_has_dwarf(debug_file) || !ct_file_has_symbols(file));
    return add_open_file(self, name, file) &&
           (!adds_to_it || add_open_file(self, cache_name(&file->build_id, "debug", buffer), debug_file)) &&
           add_companions(self, binary);
}

/* The records give only offsets into it, so it takes the whole to know which library each means. */
static bool add_apk(struct archive *self, struct ct_binary *binary)
{
    char buffer[PATH_MAX];
    const char *name = name_for(self, binary, buffer);
    struct ct_file file = {0};
    bool done = !name || !ct_open_apk(ct_state_of(binary), &file) || add_open_file(self, name, &file);
    ct_file_close(&file);
    return done;
}

static bool add_everything(struct archive *self)
{
    const struct ct_container_state *container = ct_container_of(self->trace->capture);
    CT_EACH (member, container->members)
        if (!add_span(self, member->name, &container->store, member->span))
            return false;
    for (size_t i = 0; i < ct_machine_binary_count(self->trace->machine) && !self->bundle.out->failed; i++) {
        struct ct_binary *binary = ct_machine_binary(self->trace->machine, i);
        if (ct_state_of(binary)->holds_libraries ? !add_apk(self, binary)
                                                 : binary->has_code && !add_binary(self, binary))
            return false;
    }
    ct_bundle_end(&self->bundle);
    return true;
}

bool ct_write_archive(struct ct_writer *writer, struct ct_trace *trace, struct ct_error *error)
{
    if (trace->capture->container == CT_CONTAINER_RAW)
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "an archive has no place for the options of a bare buffer; describe it in a snapshot folder");
    struct archive self = {trace, {.out = writer}, .error = error};
    bool done =
        ct_outfile_refuse_terminal(&self.bundle.out->file, "an archive", error) && add_everything(&self);
    ct_names_clear(&self.names);
    free(self.bundle.index.items);
    return done;
}
