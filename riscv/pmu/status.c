#include "pmu/status.h"

static const char *const texts[] = {
    [CT_PMU_OK] = "done",
    [CT_PMU_NO_SBI] = "the firmware has no SBI PMU extension; update it, or count with the legacy back end",
    [CT_PMU_NO_DELEGATION] =
        "counters are not delegated (Ssccfg with Sscofpmf, on RV64); use the SBI back end",
    [CT_PMU_NO_COUNTER] = "no free counter can count this event; choose another, or delete one",
    [CT_PMU_NO_SAMPLING] =
        "periods and mode filters need Sscofpmf, a free programmable counter and the SBI back end",
    [CT_PMU_NO_BRANCH_HOOKS] = "this back end cannot sample branches; use the SBI back end",
    [CT_PMU_NO_CTR] = "branch sampling needs Ssctr and Sscsrind, and firmware that opens them in mstateen0",
    [CT_PMU_BAD_DEPTH] = "the hart does not offer this CTR depth; ask for 0 to get its largest",
    [CT_PMU_BAD_EVENT] = "the event is unknown or counts in no mode; give a hardware, cache or raw event",
    [CT_PMU_BAD_PERIOD] =
        "samples need a callback and a period below 2^62, of 1000 or more if kernel time counts",
    [CT_PMU_BAD_FILTER] = "CTR has no such branch filter; name a branch type, in user or kernel mode",
    [CT_PMU_UNWRITABLE_FILTER] = "this hart lacks the control bits for the branch filter; ask for any branch",
    [CT_PMU_FILTER_CONFLICT] = "another event's branches cannot be told from this one's; use the same filter",
    [CT_PMU_DUPLICATE_EVENT] =
        "a counter already has this event; set duplicate_events if the hart allows two",
    [CT_PMU_BAD_STATE] = "add an event once, and before starting it",
    [CT_PMU_FIRMWARE_ERROR] =
        "the firmware did not start the counter; check that nothing else programs the PMU",
    [CT_PMU_TOO_LARGE] = "a perf.data holds 1 to 8 events, and names of up to 255 bytes",
    [CT_PMU_FOREIGN_EVENT] =
        "an event is not the file's; point its config into the array that began the file",
    [CT_PMU_WRITE_FAILED] = "the write callback failed, so the perf.data is incomplete; check its storage",
};

const char *ct_pmu_status_text(enum ct_pmu_status status)
{
    return (unsigned)status < sizeof texts / sizeof *texts ? texts[status] : "unknown status";
}
