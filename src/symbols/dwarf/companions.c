#include "symbols/dwarf/companions.h"

#include "image/debuginfod.h"
#include "image/locate.h"

#include <inttypes.h>
#include <stdio.h>

struct companion_search {
    struct ct_path_search paths;
    struct ct_dwarf_reader *reader;
    struct ct_companion *found;
    struct ct_packages *packages;
    uint64_t split_id;
    struct ct_build_id supplement_id;
    const char *stale; /* the first file that had the right name and the wrong contents */
};

/* PATH is as on the machine that was traced or that built the binary. */
static bool try_recorded_path(struct companion_search *search, const char *folder, const char *path,
                              const char *suffix)
{
    const char *symfs = search->reader->binary->owner->options->symfs;
    if (path[0] == '/' || !folder)
        folder = "";
    const char *slash = *folder ? "/" : "";
    return (symfs && ct_try_path(&search->paths, "%s/%s%s%s%s", symfs, folder, slash, path, suffix)) ||
           ct_try_path(&search->paths, "%s%s%s%s", folder, slash, path, suffix);
}

static bool try_caches(struct companion_search *search, const char *name)
{
    const struct ct_binaries *binaries = search->reader->binary->owner;
    const char *const roots[] = {binaries->bundle, binaries->cache, binaries->options->symfs};
    for (size_t i = 0; i < CT_LENGTH(roots); i++)
        if (roots[i] && ct_try_path(&search->paths, "%s/%s", roots[i], name))
            return true;
    return false;
}

/* Those that the user named. */
static bool try_given_files(struct companion_search *search, const char *name)
{
    CT_EACH (file, search->reader->binary->owner->given)
        if (strcmp(ct_last_part(file->path), ct_last_part(name)) == 0 &&
            ct_try_path(&search->paths, "%s", file->path))
            return true;
    return false;
}

void ct_companion_close(struct ct_companion *companion)
{
    ct_dwarf_file_clear(&companion->dwarf);
    ct_file_close(&companion->file);
    companion->package = NULL;
}

static void adopt(struct ct_companion *companion, struct ct_dwarf_reader *reader, struct ct_file *file,
                  bool is_split)
{
    *companion = (struct ct_companion){*file, .dwarf.is_split = is_split};
    *file = (struct ct_file){0};
    ct_dwarf_sections_load(&companion->dwarf.sections, reader, &companion->file, is_split);
}

static bool is_package(const struct ct_file *file)
{
    return ct_file_section(file, ".debug_cu_index", &(struct ct_section){0});
}

/* Every package is kept, since only the IDs of its units tell whether it is the right one. */
static bool accept_package(void *context, struct ct_file *file)
{
    struct companion_search *search = context;
    bool is_wanted = is_package(file);
    CT_EACH (package, search->packages->list)
        is_wanted &= strcmp(package->file.path, file->path) != 0;
    if (is_wanted && ct_dwarf_allocated(search->reader, CT_RESERVE(search->packages->list, 1)))
        adopt(&search->packages->list.items[search->packages->list.count++], search->reader, file, true);
    return false;
}

/* A binary without a build ID is known by its name. */
static const char *package_cache_name(struct ct_binary_state *binary, char name[PATH_MAX])
{
    char id[CT_BUILD_ID_TEXT];
    ct_build_id_text(&binary->file.build_id, id);
    snprintf(name, PATH_MAX, ".split/%s.dwp", *id ? id : ct_last_part(binary->binary.recorded_path));
    return name;
}

static void open_packages(struct ct_packages *packages, struct ct_dwarf_reader *reader)
{
    struct companion_search search = {
        {reader->binary->owner, .accept = accept_package}, reader, .packages = packages};
    struct ct_binary_state *binary = reader->binary;
    char name[PATH_MAX];
    CT_EACH (file, binary->owner->given)
        if (is_package(file))
            ct_try_path(&search.paths, "%s", file->path);
    try_caches(&search, package_cache_name(binary, name));
    ct_try_path(&search.paths, "%s.dwp", binary->file.path);
    if (binary->debug_file.path) {
        const char *path = binary->debug_file.path, *dot = strrchr(ct_last_part(path), '.');
        ct_try_path(&search.paths, "%s.dwp", path);
        if (dot)
            ct_try_path(&search.paths, "%.*s.dwp", (int)(dot - path), path);
    }
    try_recorded_path(&search, NULL, binary->binary.recorded_path, ".dwp");
    try_recorded_path(&search, "/usr/lib/debug",
                      binary->binary.recorded_path + (binary->binary.recorded_path[0] == '/'), ".dwp");
}

void ct_packages_close(struct ct_packages *packages)
{
    CT_EACH (package, packages->list)
        ct_companion_close(package);
    free(packages->list.items);
}

/* The section that a column of a package's index stands for. */
static enum ct_dwarf_section section_of_column(uint64_t column, uint16_t version)
{
    switch (column) {
    case DW_SECT_INFO:
        return CT_DEBUG_INFO;
    case DW_SECT_ABBREV:
        return CT_DEBUG_ABBREV;
    case DW_SECT_STR_OFFSETS:
        return CT_DEBUG_STR_OFFSETS;
    default:
        return column == DW_SECT_RNGLISTS && version == 5 ? CT_DEBUG_RNGLISTS : CT_DEBUG_SECTIONS;
    }
}

/* The row for ID in a package's hash table, counted from 1, or 0. */
static uint32_t find_row(const uint8_t *table, uint64_t slots, uint64_t id)
{
    for (uint64_t i = 0, slot = id; i < slots; i++, slot += id >> 32 | 1) {
        slot &= slots - 1;
        uint32_t row = (uint32_t)ct_load(table + 8 * slots + 4 * slot, 4);
        if (!row || ct_load(table + 8 * slot, 8) == id)
            return row;
    }
    return 0;
}

/* Makes PART a view of one unit's share of each section. */
static bool open_part(struct ct_companion *part, const struct ct_companion *package, uint64_t id)
{
    const struct ct_dwarf_sections *whole = &package->dwarf.sections;
    struct ct_cursor index = whole->bytes[CT_DEBUG_CU_INDEX];
    uint16_t version = (uint16_t)ct_take_u32(&index);
    uint64_t columns = ct_take_u32(&index), rows = ct_take_u32(&index), slots = ct_take_u32(&index);
    const uint8_t *table = ct_take_array(&index, slots, 12), *kinds = ct_take_array(&index, columns, 4);
    const uint8_t *offsets = ct_take_array(&index, rows * columns, 4),
                  *sizes = ct_take_array(&index, rows * columns, 4);
    uint64_t row = index.overrun ? UINT64_MAX : find_row(table, slots, id);
    if (row > rows || (version != 2 && version != 5))
        return ct_dwarf_damaged(whole, CT_DEBUG_CU_INDEX);
    if (!row)
        return false;
    struct ct_dwarf_sections sections = {whole->reader, whole->path,
                                         .bytes[CT_DEBUG_STR] = whole->bytes[CT_DEBUG_STR]};
    for (size_t i = 0, cell = (row - 1) * columns; i < columns; i++, cell++) {
        enum ct_dwarf_section which = section_of_column(ct_load(kinds + 4 * i, 4), version);
        if (which == CT_DEBUG_SECTIONS)
            continue;
        struct ct_cursor rest = ct_dwarf_section_at(whole, which, ct_load(offsets + 4 * cell, 4));
        sections.bytes[which] =
            ct_cursor_over(rest.at, CT_MIN(ct_load(sizes + 4 * cell, 4), ct_cursor_left(&rest)));
    }
    *part = (struct ct_companion){.dwarf = {sections, .is_split = true}, .package = package};
    return true;
}

static struct ct_dwarf_unit *unit_with_id(struct ct_companion *split, uint64_t id)
{
    CT_EACH (unit, split->dwarf.units)
        if (unit->split_id == id)
            return unit;
    return NULL;
}

/* Closes what was found unless it has the unit. */
static bool check_split_file(struct companion_search *search)
{
    ct_dwarf_list_units(&search->found->dwarf, NULL, NULL);
    if (unit_with_id(search->found, search->split_id))
        return true;
    if (!search->stale)
        search->stale = ct_dwarf_keep(search->reader, search->found->dwarf.sections.path);
    ct_companion_close(search->found);
    return false;
}

static bool accept_split_file(void *context, struct ct_file *file)
{
    struct companion_search *search = context;
    adopt(search->found, search->reader, file, true);
    return check_split_file(search);
}

/* A build may have been moved, or have named its folder "." so that it can be. The file is then beside the
 * binary, or at its relative path from the binary's folder or one above that. */
static bool try_near(struct companion_search *search, const char *binary, const char *folder,
                     const char *name)
{
    if (!binary)
        return false;
    char resolved[PATH_MAX];
    const char *path = realpath(binary, resolved) ? resolved : binary;
    bool has_relative_folder = folder && folder[0] != '/';
    int length = (int)(ct_last_part(path) - path);
    if (ct_try_path(&search->paths, "%.*s%s", length, path, ct_last_part(name)))
        return true;
    for (; length > 0 && name[0] != '/'; length--)
        if (path[length - 1] == '/' &&
            (ct_try_path(&search->paths, "%.*s%s", length, path, name) ||
             (has_relative_folder && ct_try_path(&search->paths, "%.*s%s/%s", length, path, folder, name))))
            return true;
    return false;
}

static const char *file_cache_name(uint64_t id, char name[PATH_MAX])
{
    snprintf(name, PATH_MAX, ".split/%016" PRIx64 ".dwo", id);
    return name;
}

const char *ct_split_cache_name(const struct ct_companion *split, const struct ct_dwarf_unit *unit,
                                char name[PATH_MAX])
{
    return split->package ? package_cache_name(ct_dwarf_reader_of(unit)->binary, name)
                          : file_cache_name(unit->split_id, name);
}

static bool find_split_file(struct companion_search *search, const struct ct_dwarf_unit *skeleton)
{
    const struct ct_binary_state *binary = search->reader->binary;
    const char *folder = skeleton->folder, *name = skeleton->split_name;
    char cached[PATH_MAX];
    CT_EACH (package, search->packages->list)
        if (open_part(search->found, package, search->split_id) && check_split_file(search))
            return true;
    return try_given_files(search, name) || try_caches(search, file_cache_name(search->split_id, cached)) ||
           try_recorded_path(search, folder, name, "") || try_near(search, binary->file.path, folder, name) ||
           try_near(search, binary->debug_file.path, folder, name) ||
           try_near(search, binary->binary.recorded_path, folder, name);
}

void ct_dwarf_stale(const struct ct_dwarf_unit *skeleton, const char *path)
{
    struct ct_dwarf_reader *reader = ct_dwarf_reader_of(skeleton);
    ct_dwarf_lacks(
        reader,
        "%s has debug information in %s, but %s is from another build; give the right .dwo or .dwp "
        "file to `binaries`, or rebuild and record again",
        reader->binary->binary.path, skeleton->split_name, path);
}

struct ct_dwarf_unit *ct_open_split_unit(struct ct_companion *split, struct ct_dwarf_unit *skeleton,
                                         struct ct_packages *packages)
{
    struct ct_dwarf_reader *reader = ct_dwarf_reader_of(skeleton);
    if (ct_once_begin(&packages->opened)) {
        open_packages(packages, reader);
        ct_once_end(&packages->opened);
    }
    struct companion_search search = {{reader->binary->owner, .accept = accept_split_file},
                                      reader,
                                      split,
                                      packages,
                                      .split_id = skeleton->split_id};
    if (find_split_file(&search, skeleton)) {
        /* Units that link-time optimisation left in one file refer to each other, and share a line table. */
        CT_EACH (unit, split->dwarf.units)
            unit->skeleton = skeleton;
        return unit_with_id(split, skeleton->split_id);
    }
    const char *stale = search.stale           ? search.stale
                        : packages->list.count ? packages->list.items[0].file.path
                                               : NULL;
    const char *binary = reader->binary->binary.path;
    if (stale)
        ct_dwarf_stale(skeleton, stale);
    else
        ct_dwarf_lacks(
            reader,
            "%s has debug information in %s, which was not found; put it or %s.dwp beside the binary, or "
            "give either to `binaries`",
            binary, skeleton->split_name, ct_last_part(binary));
    return NULL;
}

/* The supplement's path, or NULL. DWARF 5 has a section for it, and GNU's came first. */
static const char *supplement_link(const struct ct_file *file, struct ct_build_id *id)
{
    struct ct_section section;
    bool is_standard = ct_file_section(file, ".debug_sup", &section);
    if (!is_standard && !ct_file_section(file, ".gnu_debugaltlink", &section))
        return NULL;
    struct ct_cursor cursor = ct_cursor_over(file->bytes, file->size);
    ct_take(&cursor, section.header.sh_offset);
    cursor = ct_cursor_over(cursor.at, CT_MIN(section.header.sh_size, ct_cursor_left(&cursor)));
    ct_take(&cursor, is_standard ? 3 : 0);
    const char *path = ct_take_text(&cursor);
    if (is_standard)
        ct_take_uleb(&cursor);
    id->size = (uint8_t)CT_MIN(ct_cursor_left(&cursor), sizeof id->bytes);
    memcpy(id->bytes, cursor.at, id->size);
    return id->size ? path : NULL;
}

static bool accept_supplement(void *context, struct ct_file *file)
{
    struct companion_search *search = context;
    struct ct_build_id id = file->build_id;
    const char *link = supplement_link(file, &id);
    if ((link && *link) || !ct_build_ids_match(&id, &search->supplement_id))
        return false;
    adopt(search->found, search->reader, file, false);
    ct_dwarf_list_units(&search->found->dwarf, NULL, NULL);
    return true;
}

const char *ct_supplement_cache_name(const struct ct_file *file, char name[PATH_MAX])
{
    struct ct_build_id id = {0};
    char text[CT_BUILD_ID_TEXT] = "";
    supplement_link(file, &id);
    ct_build_id_text(&id, text);
    snprintf(name, PATH_MAX, ".build-id/%.2s/%s.debug", text, text + 2);
    return name;
}

bool ct_open_supplement(struct ct_companion *supplement, struct ct_dwarf_reader *reader,
                        const struct ct_file *file)
{
    struct companion_search search = {
        {reader->binary->owner, .accept = accept_supplement}, reader, .found = supplement};
    const char *link = supplement_link(file, &search.supplement_id);
    if (!link || !*link)
        return false;
    char name[PATH_MAX];
    ct_supplement_cache_name(file, name);
    if (try_given_files(&search, link) || try_caches(&search, name) ||
        try_near(&search, file->path, NULL, link) || try_recorded_path(&search, NULL, link, "") ||
        try_recorded_path(&search, "/usr/lib/debug", name, "") ||
        try_near(&search, reader->binary->binary.recorded_path, NULL, link))
        return true;
    char *fetched = ct_debuginfod_find_supplement(reader->binary, &search.supplement_id);
    bool found = fetched && ct_try_path(&search.paths, "%s", fetched);
    free(fetched);
    if (!found)
        ct_dwarf_lacks(reader, "%s has debug information in %s, which was not found; give it to `binaries`",
                       reader->binary->binary.path, link);
    return found;
}
