#include "format/describe/build_ids.h"

#include "base/cursor.h"
#include "format/describe/binary_text.h"
#include "image/file.h"

#include <unistd.h>

static int compare_binaries(const void *left, const void *right)
{
    const struct ct_recorded_binary *a = left, *b = right;
    int order = a->pid != b->pid ? CT_COMPARE(a->pid, b->pid) : strcmp(a->path, b->path);
    return order ? order : memcmp(a->build_id.bytes, b->build_id.bytes, sizeof a->build_id.bytes);
}

static void sort_and_merge(ct_recorded_binaries *list)
{
    CT_SORT(*list, compare_binaries);
    size_t kept = 0;
    CT_EACH (binary, *list)
        if (kept == 0 || compare_binaries(&list->items[kept - 1], binary) != 0)
            list->items[kept++] = *binary;
    list->count = kept;
}

static bool add_binary(ct_recorded_binaries *list, const struct ct_binary *binary,
                       const struct ct_build_id *id)
{
    bool is_kernel = binary->kind == CT_BINARY_KERNEL || binary->kind == CT_BINARY_MODULE;
    return CT_PUSH(*list, (struct ct_recorded_binary){
                              .path = binary->kind == CT_BINARY_KERNEL ? binary->path : binary->recorded_path,
                              .build_id = *id,
                              .pid = -1,
                              .cpumode = is_kernel ? CT_PERF_MISC_KERNEL : CT_PERF_MISC_USER});
}

bool ct_collect_build_ids(struct ct_trace *trace, enum ct_build_id_source source, ct_recorded_binaries *list,
                          struct ct_error *error)
{
    CT_EACH (binary, trace->capture->binaries)
        if (!CT_PUSH(*list, *binary))
            return ct_fail_memory(error);
    for (size_t i = 0; source != CT_IDS_IN_HEADER && i < ct_machine_binary_count(trace->machine); i++) {
        struct ct_binary *binary = ct_machine_binary(trace->machine, i);
        if (!binary->has_code || binary->is_guest)
            continue;
        const struct ct_build_id *id =
            source == CT_IDS_OF_FILES ? ct_binary_build_id(binary) : &binary->build_id;
        if (id->size > 0 && !add_binary(list, binary, id))
            return ct_fail_memory(error);
    }
    sort_and_merge(list);
    return true;
}

static void mark_hit(const struct ct_space *space, uint64_t address, bool *is_hit)
{
    const struct ct_mapping *mapping = ct_space_find(space, address);
    if (mapping)
        is_hit[mapping->binary->number] = true;
}

static bool mark_hits(struct ct_trace *trace, bool *is_hit, struct ct_error *error)
{
    struct ct_records *records = ct_records_open(trace->capture, CT_RECORDS_IN_FILE_ORDER, error);
    for (const struct ct_record *record; records && (record = ct_records_next(records, error));) {
        struct ct_sample sample;
        if (!ct_record_sample(record, &sample))
            continue;
        const struct ct_space *space =
            ct_machine_thread(trace->machine, sample.pid, sample.tid, sample.moment).space;
        mark_hit(space, sample.ip, is_hit);
        for (size_t i = 0; i < sample.callchain_count; i++)
            if (sample.callchain[i] < CT_PERF_CONTEXT_MAX)
                mark_hit(space, sample.callchain[i], is_hit);
    }
    ct_records_close(records);
    return error->status == CT_OK;
}

static bool collect_hits(struct ct_trace *trace, ct_recorded_binaries *list, struct ct_error *error)
{
    size_t count = ct_machine_binary_count(trace->machine);
    bool *is_hit = calloc(count + 1, sizeof *is_hit);
    bool done = is_hit ? mark_hits(trace, is_hit, error) : ct_fail_memory(error);
    for (size_t i = 0; done && i < count; i++) {
        const struct ct_binary *binary = ct_machine_binary(trace->machine, i);
        done = !is_hit[i] || add_binary(list, binary, &binary->build_id) || ct_fail_memory(error);
    }
    free(is_hit);
    sort_and_merge(list);
    return done;
}

/* As in perf, a file without a table lists the binaries that samples hit, and trace counts as hitting them
 * all. */
bool ct_write_build_ids(struct ct_writer *writer, struct ct_trace *trace, bool with_hits,
                        struct ct_error *error)
{
    const struct ct_capture *capture = trace->capture;
    bool has_table = capture->binaries.count > 0,
         has_trace = capture->layout.units.count > 0 || capture->other_trace;
    ct_recorded_binaries list = {0};
    bool done =
        (with_hits || !has_table) && !has_trace
            ? collect_hits(trace, &list, error)
            : ct_collect_build_ids(trace, has_table ? CT_IDS_IN_HEADER : CT_IDS_IN_MAPPINGS, &list, error);
    for (size_t i = 0; done && i < list.count; i++)
        ct_write_build_id_line(writer, &list.items[i].build_id, list.items[i].path);
    free(list.items);
    return done;
}

bool ct_read_kernel_build_id(struct ct_build_id *id, struct ct_error *error)
{
    static const char path[] = "/sys/kernel/notes";
    uint8_t bytes[4096];
    int fd = ct_open_regular(path);
    ssize_t size = fd < 0 ? -1 : read(fd, bytes, sizeof bytes);
    if (size < 0)
        ct_fail_errno(error, "cannot read %s", path);
    if (fd >= 0)
        close(fd);
    for (struct ct_cursor notes = ct_cursor_over(bytes, (size_t)CT_MAX(size, 0));
         ct_cursor_left(&notes) > 0;) {
        uint64_t name_size = ct_take_u32(&notes), id_size = ct_take_u32(&notes), type = ct_take_u32(&notes);
        const uint8_t *name = ct_take(&notes, name_size + -name_size % 4),
                      *content = ct_take(&notes, id_size + -id_size % 4);
        if (notes.overrun || type != NT_GNU_BUILD_ID || name_size != sizeof "GNU" ||
            memcmp(name, "GNU", name_size) != 0)
            continue;
        *id = (struct ct_build_id){.size = (uint8_t)CT_MIN(id_size, sizeof id->bytes)};
        memcpy(id->bytes, content, id->size);
        return true;
    }
    return size >= 0 && ct_fail(error, CT_ERROR_EMPTY, "the running kernel has no build ID");
}
