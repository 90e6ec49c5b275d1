#include "analysis/counts/counts.h"

#include "image/binary.h"

#include <string.h>

/* Either a build ID, padded with zeros, or the number of a path, from 1. */
struct key {
    uint8_t build_id[sizeof((struct ct_build_id){0}.bytes)];
    uint32_t path;
};

struct keyed {
    struct key key;
    struct ct_binary_counts *entry;
};

static struct key key_of(const struct ct_build_id *build_id)
{
    struct key key = {0};
    memcpy(key.build_id, build_id->bytes, build_id->size);
    return key;
}

static int compare_builds(const struct ct_build_id *a, const struct ct_build_id *b)
{
    struct key left = key_of(a), right = key_of(b);
    int order = memcmp(left.build_id, right.build_id, sizeof left.build_id);
    return order ? order : CT_COMPARE(a->size > 0, b->size > 0);
}

void ct_counts_clear(struct ct_counts *counts)
{
    CT_EACH (entry, counts->binaries) {
        free((*entry)->runs.items);
        free((*entry)->edges.items);
        free((*entry)->code.items);
        ct_table_clear(&(*entry)->first_runs);
        ct_context_tree_clear(&(*entry)->contexts);
        free(*entry);
    }
    free(counts->shards.items);
    free(counts->binaries.items);
    ct_names_clear(&counts->missing);
    ct_names_clear(&counts->paths);
    ct_table_clear(&counts->by_key);
    *counts = (struct ct_counts){0};
}

struct ct_binary_counts *ct_counts_entry(struct ct_counts *counts, const char *path,
                                         const struct ct_build_id *build_id)
{
    if (!counts->by_key.entry_size)
        counts->by_key = CT_TABLE(struct key, struct keyed);
    path = ct_names_add(&counts->paths, path, strlen(path));
    if (!path)
        return NULL;
    struct key key = build_id->size ? key_of(build_id) : (struct key){.path = ct_name_number(path) + 1};
    struct keyed *keyed = ct_table_add(&counts->by_key, &key, NULL);
    if (!keyed)
        return NULL;
    if (!keyed->entry) {
        if (!CT_RESERVE(counts->binaries, 1) || !(keyed->entry = malloc(sizeof *keyed->entry)))
            return NULL;
        *keyed->entry = (struct ct_binary_counts){
            .build_id = *build_id, .path = path, .first_runs = CT_TABLE(uint64_t, uint64_t)};
        counts->binaries.items[counts->binaries.count++] = keyed->entry;
    }
    /* Taking the least of each makes the result independent of the order of the inputs. */
    struct ct_binary_counts *entry = keyed->entry;
    entry->build_id.size = CT_MIN(entry->build_id.size, build_id->size);
    if (strcmp(path, entry->path) < 0)
        entry->path = path;
    return entry;
}

bool ct_counts_find_code(struct ct_binary_counts *entry)
{
    size_t count = 0;
    const struct ct_segment *segments = entry->code.count ? NULL : ct_binary_segments(entry->binary, &count);
    for (size_t i = 0; i < count; i++) {
        struct ct_code_span span = {segments[i].address, segments[i].address + segments[i].file_size,
                                    segments[i].file_offset};
        uint64_t covered = entry->code.count ? entry->code.items[entry->code.count - 1].end : 0;
        if (segments[i].executable && span.start >= covered && span.start < span.end &&
            !CT_PUSH(entry->code, span))
            return false;
    }
    return true;
}

/* Of two accounts of where the code lies, any order of inputs must keep the same one. */
static void choose_code(ct_code_spans *kept, ct_code_spans *offered)
{
    size_t size = kept->count * sizeof *kept->items;
    if (kept->count != offered->count ? kept->count < offered->count
                                      : size && memcmp(offered->items, kept->items, size) < 0) {
        ct_code_spans other = *kept;
        *kept = *offered;
        *offered = other;
    }
}

static bool absorb_binary(struct ct_counts *counts, struct ct_binary_counts *part, uint64_t weight)
{
    struct ct_binary_counts *entry = ct_counts_entry(counts, part->path, &part->build_id);
    if (!entry)
        return false;
    if (!entry->binary)
        entry->binary = part->binary;
    choose_code(&entry->code, &part->code);
    entry->instructions =
        ct_saturating_add(entry->instructions, ct_saturating_multiply(part->instructions, weight));
    return ct_count_list_absorb(&entry->runs, &part->runs, weight) &&
           ct_count_list_absorb(&entry->edges, &part->edges, weight) &&
           ct_context_tree_absorb(&entry->contexts, &part->contexts, weight);
}

bool ct_counts_absorb(struct ct_counts *counts, struct ct_counts *part, uint64_t weight,
                      struct ct_error *error)
{
    CT_EACH (entry, part->binaries) {
        bool is_empty = !(*entry)->runs.count && !(*entry)->edges.count && !(*entry)->contexts.table.count;
        if (!is_empty && !absorb_binary(counts, *entry, weight))
            return ct_fail_memory(error);
    }
    for (size_t i = 0; i < part->missing.table.count; i++) {
        const char *path = ct_names_at(&part->missing, i);
        if (!ct_names_add(&counts->missing, path, strlen(path)))
            return ct_fail_memory(error);
    }
    for (size_t i = 0; i < CT_LENGTH(counts->totals.all); i++)
        counts->totals.all[i] = ct_saturating_add(counts->totals.all[i], part->totals.all[i]);
    counts->has_contexts |= part->has_contexts;
    return ct_count_list_absorb(&counts->shards, &part->shards, 1) || ct_fail_memory(error);
}

static int compare_entries(const void *left, const void *right)
{
    const struct ct_binary_counts *a = *(struct ct_binary_counts *const *)left;
    const struct ct_binary_counts *b = *(struct ct_binary_counts *const *)right;
    int order = strcmp(a->path, b->path);
    return order ? order : compare_builds(&a->build_id, &b->build_id);
}

bool ct_counts_settle(struct ct_counts *counts, struct ct_error *error)
{
    CT_EACH (entry, counts->binaries) {
        if (!ct_count_list_settle(&(*entry)->runs) || !ct_count_list_settle(&(*entry)->edges) ||
            !ct_context_tree_settle(&(*entry)->contexts))
            return ct_fail_memory(error);
    }
    CT_SORT(counts->binaries, compare_entries);
    return ct_count_list_settle(&counts->shards) || ct_fail_memory(error);
}
