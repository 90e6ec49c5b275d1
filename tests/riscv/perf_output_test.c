/* The sample buffer and the file, when space runs out and writes fail. */
#include "model.h"
#include "pmu/perf_buffer.h"

#include <pthread.h>
#include <string.h>

enum { SAMPLES = 20000 };

static const struct ct_pmu_config configs[] = {{.period = 1, .branch_filter = CT_PERF_SAMPLE_BRANCH_ANY},
                                               {.period = 1}};
static struct ct_perf_file file;
static uint64_t contents[1 << 20];
static size_t writes_left;

static bool write_to_memory(void *context, uint64_t offset, const void *bytes, size_t size)
{
    if (!writes_left || offset + size > sizeof contents)
        return false;
    writes_left--;
    memcpy((char *)context + offset, bytes, size);
    return true;
}

static uint64_t stopped_clock(void)
{
    return 1;
}

static void begin(size_t writes)
{
    writes_left = writes;
    contents[0] = 0;
    ct_perf_file_begin(&file, write_to_memory, contents, configs, 2);
}

/* A sample's number determines its event, its size and its last word. */
static void put_sample(struct ct_perf_buffer *buffer, uint64_t number)
{
    struct ct_branch_entry branches[7] = {0};
    branches[number % 7].flags = number;
    ct_perf_buffer_sample(buffer, &(struct ct_pmu_sample){.config = &configs[number % 2],
                                                          .ip = number,
                                                          .period = number,
                                                          .branches = branches,
                                                          .branch_count = number % 7 + 1});
}

/* Each event's samples are whole and in order, and each gap is announced with its size. Returns the loss. */
static uint64_t finish_and_check(struct ct_perf_buffer *buffer)
{
    ct_perf_buffer_finish(buffer);
    assert_int_equal(ct_perf_file_end(&file, 1), CT_PMU_OK);
    uint64_t next[] = {0, 1}, lost = 0;
    const uint64_t *record = contents + contents[5] / 8, *end = record + contents[6] / 8;
    for (size_t words; record < end; record += words) {
        words = (*record >> 48) / 8;
        if ((uint32_t)*record == CT_PERF_RECORD_LOST_SAMPLES) {
            next[record[words - 1] - 1] += 2 * record[1];
            lost += record[1];
            continue;
        }
        assert_int_equal((uint32_t)*record, CT_PERF_RECORD_SAMPLE);
        uint64_t number = next[record[1] - 1];
        assert_int_equal(words, number % 2 ? 7 : 8 + 3 * (number % 7 + 1));
        assert_int_equal(record[2], number);
        assert_int_equal(record[words - 1], number);
        next[number % 2] += 2;
    }
    assert_ptr_equal(record, end);
    assert_int_equal(next[0], SAMPLES);
    assert_int_equal(next[1], SAMPLES + 1);
    return lost;
}

static uint64_t loss_with(size_t capacity, unsigned samples_per_drain)
{
    begin(SIZE_MAX);
    struct ct_perf_buffer buffer = {
        .file = &file, .bytes = test_malloc(capacity), .capacity = capacity, .nanoseconds = stopped_clock};
    for (uint64_t number = 0; number < SAMPLES; number++) {
        put_sample(&buffer, number);
        if (number % samples_per_drain == 0)
            ct_perf_buffer_drain(&buffer);
    }
    uint64_t lost = finish_and_check(&buffer);
    test_free(buffer.bytes);
    return lost;
}

static void every_sample_is_written_whole_or_counted_as_lost(void **state)
{
    (void)state;
    assert_int_equal(loss_with(50, 1), SAMPLES);
    assert_int_equal(loss_with(2 * (64 + 24 * 7), 1), 0);
    for (size_t capacity = 500; capacity < 1000; capacity += 36)
        assert_in_range(loss_with(capacity, 11), 1, SAMPLES - SAMPLES / 11);
}

static bool produced_all;

static void *produce(void *buffer)
{
    for (uint64_t number = 0; number < SAMPLES; number++)
        put_sample(buffer, number);
    __atomic_store_n(&produced_all, true, __ATOMIC_RELEASE);
    return NULL;
}

static void another_hart_may_drain(void **state)
{
    (void)state;
    static uint8_t bytes[4096];
    struct ct_perf_buffer buffer = {
        .file = &file, .bytes = bytes, .capacity = sizeof bytes, .nanoseconds = stopped_clock};
    pthread_t producer;
    begin(SIZE_MAX);
    assert_int_equal(pthread_create(&producer, NULL, produce, &buffer), 0);
    while (!__atomic_load_n(&produced_all, __ATOMIC_ACQUIRE))
        ct_perf_buffer_drain(&buffer);
    pthread_join(producer, NULL);
    finish_and_check(&buffer);
}

static void a_failed_write_leaves_no_readable_file(void **state)
{
    (void)state;
    size_t writes = 0;
    for (;; writes++) {
        begin(writes);
        ct_perf_file_name_task(&file, &(struct ct_pmu_task){0}, 0, "task");
        enum ct_pmu_status status = ct_perf_file_end(&file, 1);
        if (status == CT_PMU_OK)
            break;
        assert_int_equal(status, CT_PMU_WRITE_FAILED);
        assert_int_equal(contents[0], 0);
    }
    assert_true(writes > 5);
    assert_memory_equal(contents, "PERFILE2", 8);
}

static void limits_are_refused(void **state)
{
    (void)state;
    char path[257] = {0};
    for (size_t length = 255; length <= 256; length++) {
        memset(path, 'a', length);
        begin(SIZE_MAX);
        ct_perf_file_map(&file, &(struct ct_pmu_task){0}, 0, &(struct ct_perf_mapping){.binary.path = path});
        assert_int_equal(ct_perf_file_end(&file, 1), length == 255 ? CT_PMU_OK : CT_PMU_TOO_LARGE);
    }
    assert_int_equal(ct_perf_file_begin(&file, write_to_memory, contents, configs, 9), CT_PMU_TOO_LARGE);
}

static void a_sample_of_an_event_that_the_file_lacks_fails_it(void **state)
{
    (void)state;
    struct ct_perf_buffer buffer = {.file = &file, .nanoseconds = stopped_clock};
    struct ct_pmu_config copy = configs[0];
    begin(SIZE_MAX);
    ct_perf_buffer_sample(&buffer, &(struct ct_pmu_sample){.config = &copy});
    ct_perf_buffer_finish(&buffer);
    assert_int_equal(ct_perf_file_end(&file, 1), CT_PMU_FOREIGN_EVENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_sample_is_written_whole_or_counted_as_lost),
        cmocka_unit_test(another_hart_may_drain),
        cmocka_unit_test(a_failed_write_leaves_no_readable_file),
        cmocka_unit_test(limits_are_refused),
        cmocka_unit_test(a_sample_of_an_event_that_the_file_lacks_fails_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
