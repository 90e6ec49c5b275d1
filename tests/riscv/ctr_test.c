/* Branch records on harts that QEMU cannot be. */
#include "model.h"

#define SAMPLING(filter) (&(const struct ct_pmu_config){.period = 1000, .branch_filter = (filter)})

enum {
    USER = CT_PERF_SAMPLE_BRANCH_USER,
    KERNEL = CT_PERF_SAMPLE_BRANCH_KERNEL,
    ANY = CT_PERF_SAMPLE_BRANCH_ANY,
    COND = CT_PERF_SAMPLE_BRANCH_COND,
    CALL = CT_PERF_SAMPLE_BRANCH_CALL,
    CALL_STACK = CT_PERF_SAMPLE_BRANCH_CALL_STACK,
};

static struct ct_pmu_event event, other;

/* The number of branches in the next sample of the event that was opened first. */
static size_t take_sample(void)
{
    model_count(1000);
    model.status &= ~model_interrupt(USER_CODE);
    return model.sample.branch_count;
}

static void make_calls(unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        model_transfer(CT_CTR_DIRECT_CALL, USER_CODE + 4 * i, USER_CODE);
}

static void the_largest_supported_depth_is_found(void **state)
{
    for (unsigned codes = 1; codes < 32; codes++) {
        model_reset(state);
        model.depth_codes = codes;
        model.unsupported_depth_reads_as = 7;
        model_boot();
        assert_int_equal(model_open(&event, SAMPLING(ANY)), CT_PMU_OK);
        make_calls(300);
        assert_int_equal(take_sample(), 16 << (31 - __builtin_clz(codes)));
    }
}

static void a_reserved_depth_is_never_believed(void **state)
{
    (void)state;
    model.depth_codes = 0;
    model.unsupported_depth_reads_as = 7;
    model_boot();
    assert_int_equal(model_open(&event, SAMPLING(ANY)), CT_PMU_NO_CTR);
}

static void an_unsupported_depth_is_refused(void **state)
{
    (void)state;
    model.depth_codes = 1;
    model.platform.depth = 64;
    assert_int_equal(ct_pmu_init(&model.hart, &model.platform), CT_PMU_BAD_DEPTH);
}

static void without_sscsrind_only_branches_are_refused(void **state)
{
    (void)state;
    model.has_sscsrind = false;
    model_boot();
    assert_int_equal(model_open(&event, SAMPLING(ANY)), CT_PMU_NO_CTR);
    assert_int_equal(model_open(&event, SAMPLING(0)), CT_PMU_OK);
    ct_pmu_switch(&model.hart, &(struct ct_pmu_task){0});
    take_sample();
    assert_int_equal(model.sample_count, 1);
}

static void a_32_bit_control_register_allows_only_filters_without_inhibits(void **state)
{
    (void)state;
    model.writable_control &= UINT32_MAX;
    model_boot();
    assert_int_equal(model_open(&event, SAMPLING(COND)), CT_PMU_UNWRITABLE_FILTER);
    assert_int_equal(model_open(&event, SAMPLING(ANY)), CT_PMU_OK);
    ct_pmu_del(&event);
    assert_int_equal(model_open(&event, SAMPLING(CALL_STACK)), CT_PMU_OK);
}

static void each_filter_needs_its_own_bits(void **state)
{
    static const struct {
        unsigned missing_bit, refused, accepted;
    } cases[] = {{7, CALL_STACK, ANY}, {32 + 5, CALL, COND}, {32 + 9, COND, CALL}, {12, ANY, 0}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        model_reset(state);
        model.writable_control &= ~(UINT64_C(1) << cases[i].missing_bit);
        model_boot();
        assert_int_equal(model_open(&event, SAMPLING(cases[i].refused)), CT_PMU_UNWRITABLE_FILTER);
        assert_int_equal(model_open(&event, SAMPLING(cases[i].accepted)), CT_PMU_OK);
    }
}

static void untyped_records_are_kept_but_cannot_be_shared_out(void **state)
{
    (void)state;
    model.has_types = false;
    model_boot();
    assert_int_equal(model_open(&event, SAMPLING(CALL | USER)), CT_PMU_OK);
    assert_int_equal(model_open(&other, SAMPLING(COND | USER)), CT_PMU_FILTER_CONFLICT);
    assert_int_equal(model_open(&other, SAMPLING(CALL | KERNEL)), CT_PMU_FILTER_CONFLICT);
    assert_int_equal(model_open(&other, SAMPLING(CALL | USER)), CT_PMU_OK);
    make_calls(3);
    assert_int_equal(take_sample(), 3);
    assert_int_equal(ct_branch_entry_type(model.branches), CT_PERF_BR_UNKNOWN);
}

static void modes_cannot_be_shared_out_without_a_user_range(void **state)
{
    (void)state;
    model.platform.user_code.size = 0;
    model_boot();
    assert_int_equal(model_open(&event, SAMPLING(ANY | USER)), CT_PMU_OK);
    assert_int_equal(model_open(&other, SAMPLING(ANY | KERNEL)), CT_PMU_FILTER_CONFLICT);
    assert_int_equal(model_open(&other, SAMPLING(COND | USER)), CT_PMU_OK);
}

/* Every type in each mode, and traps between the modes and within the kernel. */
static size_t sample_every_transfer(void)
{
    for (unsigned type = 1; type < 16; type++) {
        bool is_trap = type <= CT_CTR_TRAP_RETURN, leaves = type == CT_CTR_TRAP_RETURN;
        if (type == 4 || type == 6 || type == 7)
            continue;
        model_transfer(type, leaves ? KERNEL_CODE : USER_CODE,
                       is_trap && !leaves ? KERNEL_CODE : USER_CODE + 2);
        model_transfer(type, KERNEL_CODE + 4, KERNEL_CODE + 6);
    }
    for (size_t i = 0; i < 24; i += 3)
        model.records[i].target |= model.records[i].source & 1; /* mispredicted */
    size_t count = take_sample();
    for (size_t i = 0; i < count; i++)
        model.branches[i].flags &= ~CT_PERF_ENTRY_MISPREDICTED;
    return count;
}

static void beside_any_other_event_an_event_gets_what_it_would_alone(void **state)
{
    static const unsigned types[] = {ANY,
                                     CT_PERF_SAMPLE_BRANCH_ANY_CALL,
                                     CT_PERF_SAMPLE_BRANCH_ANY_RETURN,
                                     CALL,
                                     CT_PERF_SAMPLE_BRANCH_IND_CALL,
                                     COND,
                                     CT_PERF_SAMPLE_BRANCH_IND_JUMP};
    enum { FILTERS = 3 * sizeof types / sizeof *types };
    for (unsigned own = 0; own < FILTERS; own++) {
        const struct ct_pmu_config *config = SAMPLING(types[own / 3] | (own % 3 + 1));
        model_reset(state);
        model_boot();
        assert_int_equal(model_open(&event, config), CT_PMU_OK);
        size_t count = sample_every_transfer();
        assert_true(count > 0);
        struct ct_branch_entry alone[24];
        __builtin_memcpy(alone, model.branches, sizeof alone);
        for (unsigned second = 0; second < FILTERS; second++) {
            model_reset(state);
            model_boot();
            assert_int_equal(model_open(&event, config), CT_PMU_OK);
            assert_int_equal(model_open(&other, SAMPLING(types[second / 3] | (second % 3 + 1))), CT_PMU_OK);
            assert_int_equal(sample_every_transfer(), count);
            assert_memory_equal(model.branches, alone, count * sizeof *alone);
        }
    }
}

static void kernel_records_do_not_outlive_the_event_that_wanted_them(void **state)
{
    (void)state;
    model_boot();
    assert_int_equal(model_open(&event, SAMPLING(ANY | USER)), CT_PMU_OK);
    assert_int_equal(model_open(&other, SAMPLING(ANY | KERNEL)), CT_PMU_OK);
    assert_int_equal(model.hart.ctr.users, 2);
    model_transfer(CT_CTR_TAKEN, KERNEL_CODE, KERNEL_CODE);
    ct_pmu_del(&other);
    make_calls(2);
    assert_int_equal(take_sample(), 2);
    ct_pmu_del(&event);
    assert_int_equal(model.hart.ctr.users, 0);
    assert_int_equal(model.control, 0);
    assert_int_equal(model.records[0].source, 0);
}

static void every_cycle_count_decodes_and_saturates(void **state)
{
    (void)state;
    model_boot();
    assert_int_equal(model_open(&event, SAMPLING(ANY)), CT_PMU_OK);
    make_calls(2);
    for (uint64_t cycles = 0; cycles < 1 << 27; cycles += 1 + cycles / 3000) {
        unsigned exponent = cycles < 4096 ? 0 : (unsigned)(63 - __builtin_clzll(cycles) - 11);
        unsigned dropped = exponent ? exponent - 1 : 0;
        uint64_t field = exponent << 12 | (cycles >> dropped & 4095), reserved = cycles % 2 << 40;
        model.records[0].data = reserved | field << 16 | 1 << 15;
        model.records[1].data = field << 16;
        take_sample();
        assert_int_equal(model.branches[0].flags, (cycles > 65535 ? 65535 : cycles >> dropped << dropped)
                                                      << 4);
        assert_int_equal(model.branches[1].flags, 0);
    }
}

static void the_handler_thaws_only_when_it_cannot_be_recorded(void **state)
{
    (void)state;
    model.status = CT_CTR_FROZEN; /* left by earlier software */
    model_boot();
    assert_int_equal(model_open(&event, SAMPLING(ANY | USER)), CT_PMU_OK);
    assert_int_equal(model.status, 0);
    model.selected = 0x70;
    model_count(1000);
    assert_int_equal(ct_pmu_overflow(&model.hart, USER_CODE, true), 0); /* polled, so nothing froze it */
    assert_int_equal(model.status, 0);
    assert_int_equal(model.selected, 0x70);

    assert_int_equal(model_open(&other, SAMPLING(ANY | KERNEL)), CT_PMU_OK);
    model_count(1000);
    assert_int_equal(model_interrupt(USER_CODE), 1UL << 31);
    assert_int_equal(model.status, 1UL << 31);
}

static void a_saved_stack_keeps_to_its_storage(void **state)
{
    (void)state;
    struct ct_ctr_record records[5] = {0};
    struct ct_pmu_task task = {.stack = {.records = records, .capacity = 4}}, without_storage = {0};
    model_boot();
    assert_int_equal(model_open(&event, SAMPLING(CALL_STACK)), CT_PMU_OK);
    make_calls(1);
    ct_pmu_switch(&model.hart, &task);
    assert_int_equal(take_sample(), 0);
    make_calls(10);
    ct_pmu_switch(&model.hart, &without_storage);
    assert_int_equal(records[4].source, 0);
    assert_int_equal(take_sample(), 0);
    make_calls(10);
    ct_pmu_switch(&model.hart, NULL);
    assert_int_equal(take_sample(), 0);
    assert_null(model.sample.task);
    ct_pmu_switch(&model.hart, &task);
    assert_int_equal(take_sample(), 4);
    assert_int_equal(model.branches[0].from, USER_CODE + 4 * 9);
    assert_int_equal(model.branches[3].from, USER_CODE + 4 * 6);
}

static void a_saved_stack_is_dropped_once_it_could_be_wrong(void **state)
{
    for (int task_runs_meanwhile = 0; task_runs_meanwhile < 2; task_runs_meanwhile++) {
        struct ct_ctr_record records[4];
        struct ct_pmu_task task = {.stack = {.records = records, .capacity = 4}};
        model_reset(state);
        model_boot();
        assert_int_equal(model_open(&event, SAMPLING(CALL_STACK | USER | KERNEL)), CT_PMU_OK);
        ct_pmu_switch(&model.hart, &task);
        model_transfer(CT_CTR_DIRECT_CALL, KERNEL_CODE, KERNEL_CODE);
        ct_pmu_switch(&model.hart, NULL);
        ct_pmu_del(&event);
        if (task_runs_meanwhile) {
            ct_pmu_switch(&model.hart, &task);
            ct_pmu_switch(&model.hart, NULL);
        }
        assert_int_equal(model_open(&event, SAMPLING(CALL_STACK | USER | (task_runs_meanwhile ? KERNEL : 0))),
                         CT_PMU_OK);
        ct_pmu_switch(&model.hart, &task);
        assert_int_equal(take_sample(), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL_TEST(the_largest_supported_depth_is_found),
        MODEL_TEST(a_reserved_depth_is_never_believed),
        MODEL_TEST(an_unsupported_depth_is_refused),
        MODEL_TEST(without_sscsrind_only_branches_are_refused),
        MODEL_TEST(a_32_bit_control_register_allows_only_filters_without_inhibits),
        MODEL_TEST(each_filter_needs_its_own_bits),
        MODEL_TEST(untyped_records_are_kept_but_cannot_be_shared_out),
        MODEL_TEST(modes_cannot_be_shared_out_without_a_user_range),
        MODEL_TEST(beside_any_other_event_an_event_gets_what_it_would_alone),
        MODEL_TEST(kernel_records_do_not_outlive_the_event_that_wanted_them),
        MODEL_TEST(every_cycle_count_decodes_and_saturates),
        MODEL_TEST(the_handler_thaws_only_when_it_cannot_be_recorded),
        MODEL_TEST(a_saved_stack_keeps_to_its_storage),
        MODEL_TEST(a_saved_stack_is_dropped_once_it_could_be_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
