#include "format/replay/libraries.h"

#include "format/replay/symbol_file.h"

#include <unistd.h>

static bool make_folder(char folder[PATH_MAX], struct ct_error *error)
{
    char here[PATH_MAX], place[PATH_MAX], path[4 * PATH_MAX], *end = path;
    if (getcwd(here, sizeof here) && realpath(ct_temporary_folder(), place)) {
        for (const char *at = here; (at = strchr(at, '/')); at++)
            end = stpcpy(end, "/..");
        stpcpy(stpcpy(end, place), "/coretrail-XXXXXX");
        /* The system refuses a path that is too long. */
        if (mkdtemp(path + 1))
            return stpcpy(folder, path + 1);
    }
    return ct_fail_errno(error, "cannot make a folder for gdb's symbol files in $TMPDIR");
}

static uint64_t first_segment(const struct ct_file *file)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(file->elf, i, &header); i++)
        if (header.p_type == PT_LOAD)
            return header.p_vaddr;
    return 0;
}

/* The number keeps binaries of one name apart. */
static bool write_library(const struct ct_libraries *libraries, struct ct_library *library,
                          struct ct_error *error)
{
    char name[NAME_MAX];
    snprintf(name, sizeof name, "%zu-%s", libraries->list.count, library->binary->name);
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '_';
    if (asprintf(&library->path, "%s/%s", libraries->folder, name) < 0) {
        library->path = NULL;
        return ct_fail_memory(error);
    }
    FILE *file = fopen(library->path, "wxe");
    bool had_memory = !file || ct_write_symbol_file(file, library->binary);
    bool is_written = file && !ferror(file);
    is_written = file && fclose(file) == 0 && is_written;
    return (had_memory || ct_fail_memory(error)) &&
           (is_written || ct_fail_errno(error, "cannot write gdb's symbol files in $TMPDIR"));
}

bool ct_libraries_write(struct ct_libraries *libraries, const struct ct_tape *tape, struct ct_error *error)
{
    libraries->list = CT_TABLE(struct ct_binary *, struct ct_library);
    bool done = make_folder(libraries->folder, error);
    for (size_t i = 0; done && i < tape->code.count; i++) {
        const struct ct_loaded_code *code = ct_table_at(&tape->code, i);
        const struct ct_file *original = ct_file_for_gdb(code->region->mapping.binary);
        if (!original)
            continue;
        struct ct_library *library = ct_table_add(&libraries->list, &code->region->mapping.binary, NULL);
        if (!library)
            return ct_fail_memory(error);
        library->address = ct_load_bias(code) + first_segment(original);
        done = library->path || write_library(libraries, library, error);
    }
    return done;
}

void ct_libraries_remove(struct ct_libraries *libraries)
{
    for (size_t i = 0; i < libraries->list.count; i++) {
        char *path = ((struct ct_library *)ct_table_at(&libraries->list, i))->path;
        if (path)
            unlink(path);
        free(path);
    }
    if (*libraries->folder)
        rmdir(libraries->folder);
    ct_table_clear(&libraries->list);
}
