/* A hart's CTR and counter registers and its SBI firmware, with the variations that the specifications allow
 * and QEMU lacks. An access that would trap, or that races with recording, fails the test. */
#ifndef TESTS_RISCV_MODEL_H
#define TESTS_RISCV_MODEL_H

#include "pmu/pmu.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { MODEL_COUNTERS = 6, USER_CODE = 0x10000, KERNEL_CODE = 0x800000 };

extern struct model {
    /* What the hart has. model_reset gives it everything. */
    bool has_sbi, has_sscsrind, has_types;
    bool prefers_fixed_counters, fails_to_start;
    uint64_t writable_control;
    unsigned depth_codes, unsupported_depth_reads_as; /* a set of codes, and one code */
    unsigned counter_bits;

    uint64_t control, status, depth_code, selected;
    struct ct_ctr_record records[256]; /* newest first */
    bool interrupt_pending;
    struct model_counter {
        uint64_t value, event, data, flags;
        bool running, overflowed;
    } counters[MODEL_COUNTERS];

    struct ct_pmu_hart hart;
    struct ct_pmu_platform platform;
    size_t sample_count;
    struct ct_pmu_sample sample; /* the latest */
    struct ct_branch_entry branches[256];
} model;

int model_reset(void **state);
#define MODEL_TEST(name) cmocka_unit_test_setup(name, model_reset)

/* Runs ct_pmu_init, which must succeed. */
void model_boot(void);

/* Adds and starts an event whose samples go to model.sample. */
enum ct_pmu_status model_open(struct ct_pmu_event *event, const struct ct_pmu_config *config);

/* Records a transfer, in the mode that its addresses imply, if the control register admits it. */
void model_transfer(unsigned type, uintptr_t source, uintptr_t target);

/* Advances the running counters. */
void model_count(uint64_t events);

/* Takes the pending overflow interrupt, and returns the handler's result. */
unsigned long model_interrupt(uintptr_t pc);

#endif
