#include "pmu/perf_file.h"

/* A name, and the other fields of the largest record that has one. */
enum { NAMED_RECORD_MAX = CT_PERF_FILE_NAME_MAX + 1 + 104 };

/* perf refuses attributes that are longer than its own, so they end where Linux 4.1's did. */
enum { ATTR_SIZE = offsetof(struct ct_perf_attr, aux_sample_size) };

void ct_perf_file_fail(struct ct_perf_file *file, enum ct_pmu_status status)
{
    if (!file->status)
        file->status = status;
}

static void write_at(struct ct_perf_file *file, uint64_t offset, const void *bytes, size_t size)
{
    if (!file->status && size && !file->write(file->context, offset, bytes, size))
        ct_perf_file_fail(file, CT_PMU_WRITE_FAILED);
}

void ct_perf_file_append(struct ct_perf_file *file, const void *bytes, size_t size)
{
    write_at(file, file->size, bytes, size);
    file->size += size;
}

static struct ct_perf_attr describe(const struct ct_pmu_config *config)
{
    struct ct_perf_attr attr = {
        .type = config->type,
        .size = ATTR_SIZE,
        .config = config->config,
        .sample_period = config->period,
        .sample_type = CT_PERF_SAMPLE_IDENTIFIER | CT_PERF_SAMPLE_IP | CT_PERF_SAMPLE_TID |
                       CT_PERF_SAMPLE_TIME | CT_PERF_SAMPLE_CPU | CT_PERF_SAMPLE_PERIOD,
        .flags = CT_PERF_ATTR_SAMPLE_ID_ALL | CT_PERF_ATTR_EXCLUDE_HV,
        .branch_sample_type = ct_pmu_branch_filter(config),
    };
    attr.sample_type |= config->branch_filter ? CT_PERF_SAMPLE_BRANCH_STACK : 0;
    attr.flags |= config->exclude_user ? CT_PERF_ATTR_EXCLUDE_USER : 0;
    attr.flags |= config->exclude_kernel ? CT_PERF_ATTR_EXCLUDE_KERNEL : 0;
    return attr;
}

enum ct_pmu_status ct_perf_file_begin(struct ct_perf_file *file, ct_perf_file_callback *write, void *context,
                                      const struct ct_pmu_config *configs, size_t event_count)
{
    *file = (struct ct_perf_file){.write = write, .context = context, .configs = configs};
    if (!event_count || event_count > CT_PERF_FILE_EVENTS_MAX)
        return file->status = CT_PMU_TOO_LARGE;
    file->event_count = event_count;
    struct ct_perf_file_header *header = &file->header;
    ct_perf_file_append(file, header, sizeof *header);
    for (size_t i = 0; i < event_count; i++)
        ct_perf_file_append(file, &(uint64_t){ct_perf_file_event_id(i)}, sizeof(uint64_t));
    header->attr_size = ATTR_SIZE + sizeof(struct ct_perf_section);
    header->attrs = (struct ct_perf_section){file->size, event_count * header->attr_size};
    for (size_t i = 0; i < event_count; i++) {
        struct ct_perf_section ids = {sizeof *header + i * sizeof(uint64_t), sizeof(uint64_t)};
        file->attrs[i] = describe(&configs[i]);
        ct_perf_file_append(file, &file->attrs[i], ATTR_SIZE);
        ct_perf_file_append(file, &ids, sizeof ids);
        header->features[0] |= configs[i].branch_filter ? 1 << CT_PERF_FEATURE_BRANCH_STACK : 0;
    }
    header->data.offset = file->size;
    return file->status;
}

static struct ct_perf_sample_id origin(const struct ct_pmu_task *task, uint64_t time)
{
    return (struct ct_perf_sample_id){
        .pid = task->pid, .tid = task->tid, .time = time, .id = ct_perf_file_event_id(0)};
}

static void append_encoded(struct ct_perf_file *file, const void *record, size_t size)
{
    if (!size)
        ct_perf_file_fail(file, CT_PMU_TOO_LARGE);
    ct_perf_file_append(file, record, size);
}

void ct_perf_file_name_task(struct ct_perf_file *file, const struct ct_pmu_task *task, uint64_t time,
                            const char *name)
{
    uint8_t record[NAMED_RECORD_MAX];
    struct ct_perf_sample_id id = origin(task, time);
    append_encoded(file, record, ct_perf_encode_comm(record, sizeof record, file->attrs, &id, name, false));
}

void ct_perf_file_map(struct ct_perf_file *file, const struct ct_pmu_task *task, uint64_t time,
                      const struct ct_perf_mapping *mapping)
{
    uint8_t record[NAMED_RECORD_MAX];
    struct ct_perf_sample_id id = origin(task, time);
    append_encoded(file, record, ct_perf_encode_mmap2(record, sizeof record, file->attrs, &id, mapping));
}

/* The table of sections, in the order of the features' numbers, and then their contents. */
static void append_features(struct ct_perf_file *file, uint32_t hart_count)
{
    struct {
        uint32_t size;
        char name[12];
    } architecture = {sizeof architecture.name, "riscv"};
    __builtin_memcpy(architecture.name + 5, sizeof(long) == 8 ? "64" : "32", 2);
    uint32_t harts[] = {hart_count, hart_count}; /* present and online */

    bool has_branches = file->header.features[0] >> CT_PERF_FEATURE_BRANCH_STACK & 1;
    size_t table_size = (has_branches ? 3 : 2) * sizeof(struct ct_perf_section);
    uint64_t start = file->size + table_size;
    struct ct_perf_section table[] = {
        {start, sizeof architecture},
        {start + sizeof architecture, sizeof harts},
        {start + sizeof architecture + sizeof harts, 0},
    };
    file->header.features[0] |= 1 << CT_PERF_FEATURE_ARCH | 1 << CT_PERF_FEATURE_NRCPUS;
    ct_perf_file_append(file, table, table_size);
    ct_perf_file_append(file, &architecture, sizeof architecture);
    ct_perf_file_append(file, harts, sizeof harts);
}

enum ct_pmu_status ct_perf_file_end(struct ct_perf_file *file, uint32_t hart_count)
{
    struct ct_perf_file_header *header = &file->header;
    header->magic = CT_PERF_MAGIC;
    header->size = sizeof *header;
    header->data.size = file->size - header->data.offset;
    append_features(file, hart_count);
    write_at(file, 0, header, sizeof *header);
    return file->status;
}
