/* Counting and sampling, on counters and firmware that QEMU cannot be. */
#include "model.h"

static const struct ct_pmu_config counting = {0}, sampling = {.period = 1000};
static struct ct_pmu_event event, other;

static void run(uint64_t events, uint64_t step)
{
    for (uint64_t done = 0; done < events; done += step) {
        model_count(step);
        if (model.interrupt_pending)
            assert_int_equal(model_interrupt(USER_CODE), 0);
    }
}

static void narrow_counters_lose_no_wrap_and_serve_long_periods(void **state)
{
    (void)state;
    model.counter_bits = 12;
    model_boot();
    assert_int_equal(model_open(&event, &counting), CT_PMU_OK);
    assert_int_equal(model_open(&other, &(struct ct_pmu_config){.period = 30000}), CT_PMU_OK);
    run(100000, 100);
    assert_int_equal(ct_pmu_read(&event), 100000);
    assert_int_equal(model.sample_count, 3);
    assert_int_equal(model.sample.period, 30000);
}

static void an_event_keeps_its_count_and_place_while_stopped_or_deleted(void **state)
{
    (void)state;
    model_boot();
    assert_int_equal(model_open(&event, &sampling), CT_PMU_OK);
    run(300, 1);
    ct_pmu_stop(&event);
    run(5000, 1);
    assert_int_equal(ct_pmu_start(&event), CT_PMU_OK);
    run(300, 1);
    ct_pmu_del(&event);
    assert_int_equal(ct_pmu_read(&event), 600);
    assert_int_equal(ct_pmu_add(&model.hart, &event), CT_PMU_OK);
    assert_int_equal(ct_pmu_start(&event), CT_PMU_OK);
    run(399, 1);
    assert_int_equal(model.sample_count, 0);
    run(1, 1);
    assert_int_equal(model.sample_count, 1);
}

static void an_event_started_under_a_pending_interrupt_still_overflows(void **state)
{
    (void)state;
    model_boot();
    assert_int_equal(model_open(&other, &sampling), CT_PMU_OK);
    model_count(1000);
    assert_int_equal(model_open(&event, &sampling), CT_PMU_OK);
    ct_pmu_del(&other);
    model_interrupt(USER_CODE);
    assert_int_equal(model.sample_count, 0);
    run(1000, 1);
    assert_int_equal(model.sample_count, 1);
}

static void an_overflow_that_a_stop_overtook_is_sampled_after_the_restart(void **state)
{
    (void)state;
    model_boot();
    assert_int_equal(model_open(&event, &sampling), CT_PMU_OK);
    model_count(1005);
    ct_pmu_stop(&event);
    model_interrupt(USER_CODE);
    assert_int_equal(ct_pmu_start(&event), CT_PMU_OK);
    run(1, 1);
    assert_int_equal(model.sample.period, 1006);
}

static void skid_into_the_kernel_shows_no_kernel_address(void **state)
{
    (void)state;
    model_boot();
    assert_int_equal(model_open(&event, &(struct ct_pmu_config){.period = 10, .exclude_kernel = true}),
                     CT_PMU_OK);
    model_count(13);
    model_interrupt(KERNEL_CODE);
    assert_int_equal(model.sample.period, 13);
    assert_int_equal(model.sample.ip, 0);
    assert_true(model.sample.user);
}

static void stop_own_event(void *context, const struct ct_pmu_sample *sample)
{
    (void)sample;
    ct_pmu_stop(context);
}

static void a_callback_may_stop_its_event(void **state)
{
    (void)state;
    model_boot();
    event = (struct ct_pmu_event){.config = &sampling, .callback = stop_own_event, .context = &event};
    assert_int_equal(ct_pmu_add(&model.hart, &event), CT_PMU_OK);
    assert_int_equal(ct_pmu_start(&event), CT_PMU_OK);
    run(5000, 10);
    assert_int_equal(ct_pmu_read(&event), 1000);
}

static void fixed_counters_count_but_never_sample(void **state)
{
    (void)state;
    struct ct_pmu_event events[4];
    model.prefers_fixed_counters = true;
    model_boot();
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(model_open(&events[i], &sampling), CT_PMU_OK);
    assert_int_equal(model_open(&events[3], &sampling), CT_PMU_NO_SAMPLING);
    run(50, 1);
    assert_int_equal(model_open(&events[3], &counting), CT_PMU_OK);
    run(950, 1);
    assert_int_equal(model.sample_count, 3);
    assert_int_equal(ct_pmu_read(&events[3]), 950);
}

static void refused_and_deleted_events_free_their_counters(void **state)
{
    (void)state;
    const struct ct_pmu_config bad_filter = {.period = 1000, .branch_filter = CT_PERF_SAMPLE_BRANCH_IN_TX};
    model_boot();
    for (int i = 0; i < 2 * MODEL_COUNTERS; i++) {
        assert_int_equal(model_open(&event, &bad_filter), CT_PMU_BAD_FILTER);
        assert_int_equal(model_open(&event, &sampling), CT_PMU_OK);
        ct_pmu_del(&event);
    }
}

static void events_are_translated_for_the_firmware(void **state)
{
    (void)state;
    static const struct {
        struct ct_pmu_config config;
        uint64_t event, data, flags;
    } cases[] = {
        {{.config = CT_PERF_COUNT_HW_BRANCH_MISSES, .exclude_kernel = true}, 6, 0, 0xd8},
        {{.type = CT_PERF_TYPE_HW_CACHE, .config = 0x10103, .exclude_user = true}, 0x1001b, 0, 0xb8},
        {{.type = CT_PERF_TYPE_RAW, .config = 0x123456789a}, 0x20000, 0x123456789a, 0x98},
    };
    model_boot();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_equal(model_open(&event, &cases[i].config), CT_PMU_OK);
        assert_int_equal(model.counters[3].event, cases[i].event);
        assert_int_equal(model.counters[3].data, cases[i].data);
        assert_int_equal(model.counters[3].flags, cases[i].flags);
        ct_pmu_del(&event);
    }
}

static void mistakes_are_refused(void **state)
{
    (void)state;
    static const struct {
        struct ct_pmu_config config;
        enum ct_pmu_status status;
    } cases[] = {
        {{.type = CT_PERF_TYPE_SOFTWARE}, CT_PMU_BAD_EVENT},
        {{.config = 10}, CT_PMU_BAD_EVENT},
        {{.type = CT_PERF_TYPE_RAW, .config = UINT64_C(1) << 48}, CT_PMU_BAD_EVENT},
        {{.exclude_user = true, .exclude_kernel = true}, CT_PMU_BAD_EVENT},
        {{.period = UINT64_C(1) << 62}, CT_PMU_BAD_PERIOD},
        {{.branch_filter = CT_PERF_SAMPLE_BRANCH_ANY}, CT_PMU_BAD_PERIOD},
    };
    model_boot();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_int_equal(model_open(&event, &cases[i].config), cases[i].status);
    assert_int_equal(ct_pmu_start(&event), CT_PMU_BAD_STATE);
    assert_int_equal(ct_pmu_add(&model.hart, &(struct ct_pmu_event){.config = &sampling}), CT_PMU_BAD_PERIOD);
    model.fails_to_start = true;
    assert_int_equal(model_open(&event, &sampling), CT_PMU_FIRMWARE_ERROR);
    assert_int_equal(ct_pmu_add(&model.hart, &event), CT_PMU_BAD_STATE);
    for (int status = CT_PMU_OK; status <= CT_PMU_WRITE_FAILED + 1; status++)
        assert_non_null(ct_pmu_status_text((enum ct_pmu_status)status));
}

static void the_legacy_back_end_needs_no_firmware_and_no_hooks(void **state)
{
    (void)state;
    model.has_sbi = false;
    assert_int_equal(ct_pmu_init(&model.hart, &model.platform), CT_PMU_NO_SBI);
    model.platform.backend = &ct_pmu_legacy;
    model_boot();
    assert_int_equal(model_open(&event, &(struct ct_pmu_config){.config = 2}), CT_PMU_NO_COUNTER);
    run(5, 1);
    assert_int_equal(model_open(&event, &counting), CT_PMU_OK);
    ct_pmu_switch(&model.hart, &(struct ct_pmu_task){0});
    run(70, 1);
    ct_pmu_del(&event);
    run(5, 1);
    assert_int_equal(ct_pmu_read(&event), 70);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL_TEST(narrow_counters_lose_no_wrap_and_serve_long_periods),
        MODEL_TEST(an_event_keeps_its_count_and_place_while_stopped_or_deleted),
        MODEL_TEST(an_event_started_under_a_pending_interrupt_still_overflows),
        MODEL_TEST(an_overflow_that_a_stop_overtook_is_sampled_after_the_restart),
        MODEL_TEST(skid_into_the_kernel_shows_no_kernel_address),
        MODEL_TEST(a_callback_may_stop_its_event),
        MODEL_TEST(fixed_counters_count_but_never_sample),
        MODEL_TEST(refused_and_deleted_events_free_their_counters),
        MODEL_TEST(events_are_translated_for_the_firmware),
        MODEL_TEST(mistakes_are_refused),
        MODEL_TEST(the_legacy_back_end_needs_no_firmware_and_no_hooks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
