#include "demo/recording.h"

#include "demo/host.h"
#include "demo/kernel.h"
#include "pmu/perf_buffer.h"

/* From link.ld. */
extern const uint8_t image_text_start[], image_user_start[], image_text_end[], image_build_id_note[];

enum { TEXT_FILE_OFFSET = 4096, NOTE_HEADER_SIZE = 16, READ_AND_EXECUTE = 5, PRIVATE = 2 };

static const struct recording *plan;
static struct task tasks[PROGRAMS_MAX];
static struct ct_perf_file file;
static int file_lock;

static struct recorder {
    struct hart hart;
    struct ct_pmu_event events[CT_PERF_FILE_EVENTS_MAX];
    struct ct_perf_buffer buffer;
    _Alignas(8) uint8_t bytes[BUFFER_SIZE_MAX];
} recorders[HARTS_MAX];

static void require(enum ct_pmu_status status)
{
    if (status)
        host_fail(ct_pmu_status_text(status));
}

static void drain(struct hart *hart)
{
    kernel_lock(&file_lock);
    ct_perf_buffer_drain(&recorders[hart->id].buffer);
    kernel_unlock(&file_lock);
}

static void record_on_hart(unsigned id)
{
    struct recorder *recorder = &recorders[id];
    struct hart *hart = &recorder->hart;
    hart->id = id;
    hart->time_slice = plan->time_slice;
    hart->on_tick = drain;
    recorder->buffer = (struct ct_perf_buffer){.file = &file,
                                               .bytes = recorder->bytes,
                                               .capacity = plan->buffer_size,
                                               .cpu = (int32_t)id,
                                               .nanoseconds = kernel_nanoseconds};
    struct ct_address_range user_code = {(uintptr_t)image_user_start,
                                         (uintptr_t)image_text_end - (uintptr_t)image_user_start};
    require(ct_pmu_init(
        &hart->pmu,
        &(struct ct_pmu_platform){.backend = plan->backend, .depth = plan->depth, .user_code = user_code}));
    for (size_t i = 0; i < plan->event_count; i++) {
        recorder->events[i] = (struct ct_pmu_event){
            .config = &plan->events[i], .callback = ct_perf_buffer_sample, .context = &recorder->buffer};
        require(ct_pmu_add(&hart->pmu, &recorder->events[i]));
        require(ct_pmu_start(&recorder->events[i]));
    }
    kernel_schedule(hart);
    for (size_t i = 0; i < plan->event_count; i++)
        ct_pmu_del(&recorder->events[i]);
}

/* Every task shares the one image. QEMU's semihosting command line is the path given to -kernel. */
static void spawn_programs(void)
{
    char path[CT_PERF_FILE_NAME_MAX + 1];
    host_command_line(path, sizeof path);
    struct ct_perf_mapping text = {
        .binary = {path, CT_PERF_MISC_USER, image_build_id_note + NOTE_HEADER_SIZE, CT_PERF_BUILD_ID_MAX},
        .start = (uintptr_t)image_text_start,
        .size = (uintptr_t)image_text_end - (uintptr_t)image_text_start,
        .file_offset = TEXT_FILE_OFFSET,
        .protection = READ_AND_EXECUTE,
        .flags = PRIVATE,
    };
    for (size_t i = 0; i < plan->program_count; i++) {
        kernel_spawn(&tasks[i], (int32_t)i + 1, plan->programs[i].entry);
        ct_perf_file_name_task(&file, &tasks[i].pmu, kernel_nanoseconds(), plan->programs[i].name);
        ct_perf_file_map(&file, &tasks[i].pmu, kernel_nanoseconds(), &text);
    }
}

void record(unsigned long hart_id, const struct recording *recording)
{
    static long handle;
    plan = recording;
    handle = host_create("perf.data");
    require(ct_perf_file_begin(&file, host_write, &handle, plan->events, plan->event_count));
    spawn_programs();
    kernel_on_each_hart(hart_id, plan->hart_count, record_on_hart);
    for (unsigned id = 0; id < plan->hart_count; id++)
        ct_perf_buffer_finish(&recorders[id].buffer);
    require(ct_perf_file_end(&file, plan->hart_count));
    for (size_t i = 0; i < plan->event_count; i++) {
        uint64_t count = 0;
        for (unsigned id = 0; id < plan->hart_count; id++)
            count += ct_pmu_read(&recorders[id].events[i]);
        host_report("counted", count);
    }
}
