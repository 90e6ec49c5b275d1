#include "engine/losses.h"

#include "image/binary.h"
#include "protocol/protocols.h"

#include <inttypes.h>
#include <stdio.h>

static const struct cause {
    const char *name, *reason, *remedy;
} causes[CT_GAP_CAUSES] = {
    [CT_GAP_OVERFLOW] = {"overflow", "the trace unit overflowed",
                         "trace less, with address filters or without cycle counts"},
    [CT_GAP_LOST] = {"lost", "the recording lost trace",
                     "record with a larger AUX buffer (perf record -m,SIZE)"},
    [CT_GAP_BAD_PACKET] = {"bad_packet", "the trace is damaged", "check that the file was copied whole"},
    [CT_GAP_NO_CODE] = {"no_code", "the code is not available", "'coretrail info' lists the binaries needed"},
    [CT_GAP_MISMATCH] =
        {"mismatch", "the trace and the code disagree",
         "use the very binaries that ran; for a kernel, which patches itself, record with --kcore"},
    [CT_GAP_UNTRACED] = {"untraced", "a Q element or Jazelle hides the path", "record with Q elements off"},
    [CT_GAP_AMBIGUOUS] =
        {"ambiguous", "the trace fits more than one thread, or more than one mapping of the same address",
         "record with -e cs_etm/timestamp=1/ and --switch-events, outside any PID namespace"},
};

#define CHECK_PARAMETERS "check that `raw.encoder` and `raw.registers` give the encoder's true parameters"

/* RISC-V trace comes bare, and with the wrong parameters it looks damaged. */
static const struct cause riscv_causes[CT_GAP_CAUSES] = {
    [CT_GAP_OVERFLOW] = {NULL, "the encoder overflowed", "trace less, or let it stall the hart"},
    [CT_GAP_LOST] = {NULL, "trace is missing, as when a buffer has wrapped", "use a larger buffer"},
    [CT_GAP_BAD_PACKET] = {NULL, "the trace breaks its protocol", "unless it is damaged, " CHECK_PARAMETERS},
    [CT_GAP_NO_CODE] = {NULL, "the code is not available",
                        "give every ELF file that ran with `raw.images`, and " CHECK_PARAMETERS},
    [CT_GAP_MISMATCH] = {NULL, "the trace and the code disagree",
                         "use the very ELF files that ran, and " CHECK_PARAMETERS},
    [CT_GAP_UNTRACED] = {NULL, "a loop with no conditional branch ran an unknown number of times",
                         "one pass is counted"},
};

static const struct cause *causes_for(const struct ct_trace *trace)
{
    const struct ct_trace_layout *layout = &trace->capture->layout;
    return layout->units.count && ct_unit_is_riscv(layout->units.items) ? riscv_causes : causes;
}

const char *ct_name_of_cause(enum ct_gap_cause cause)
{
    return cause < CT_GAP_CAUSES ? causes[cause].name : "unknown";
}

static const char *remedy(const struct ct_trace *trace, size_t cause)
{
    static const char *const for_firmware[CT_GAP_CAUSES] = {
        [CT_GAP_OVERFLOW] = "trace less, use a wider or faster port, or let the trace unit stall the core",
        [CT_GAP_LOST] = "capture into a larger buffer",
        [CT_GAP_BAD_PACKET] = ("check the protocol, the registers and the probe; a buffer that wrapped must "
                               "start at its write pointer"),
        [CT_GAP_NO_CODE] = "give an image of it with `raw.images`, or for a snapshot `binaries`",
        [CT_GAP_MISMATCH] = "use the very build that ran, and the trace unit's own registers",
    };
    bool is_arm_firmware = ct_is_bare_metal(trace->capture) && causes_for(trace) == causes;
    return is_arm_firmware && for_firmware[cause] ? for_firmware[cause] : causes_for(trace)[cause].remedy;
}

static bool name_binary(struct ct_losses *losses, struct ct_trace *trace, struct ct_binary *binary)
{
    if (!CT_REACH(losses->named, binary->number))
        return false;
    if (losses->named.items[binary->number])
        return true;
    losses->named.items[binary->number] = true;
    char text[1024];
    ct_binary_explain_missing(binary, text, sizeof text);
    ct_notice(&trace->notices, CT_NOTICE_COUNTED_LOSS, "%s", text);
    if (ct_binary_status(binary) == CT_BINARY_FOUND)
        return true;
    trace->totals.missing_binaries++;
    return CT_PUSH(trace->missing, binary);
}

bool ct_losses_add(struct ct_losses *losses, struct ct_trace *trace, const struct ct_slice *gap)
{
    enum ct_gap_cause cause = gap->gap.cause;
    if (!gap->gap.continues) {
        trace->totals.gaps++;
        trace->totals.gaps_by_cause[cause]++;
    }
    if (cause != CT_GAP_NO_CODE && cause != CT_GAP_MISMATCH)
        return true;
    const struct ct_mapping *mapping =
        gap->place.space ? ct_space_find(gap->place.space, gap->gap.address) : NULL;
    if (cause == CT_GAP_MISMATCH)
        return !mapping || ct_suspects_add(&losses->suspects, trace->capture, mapping->binary);
    if (!mapping && gap->place.cpumode == CT_PERF_MISC_GUEST_KERNEL)
        ct_notice(&trace->notices, CT_NOTICE_COUNTED_LOSS,
                  "a guest's kernel was traced; give its code with `guest_vmlinux`");
    else if (!mapping && gap->place.cpumode == CT_PERF_MISC_USER && gap->place.pid < 0 &&
             gap->place.tid > 0 && trace->capture->container <= CT_CONTAINER_SIMPLEPERF)
        ct_notice(&trace->notices, CT_NOTICE_COUNTED_LOSS,
                  "the trace runs in a thread that the recording does not describe; if records were lost, "
                  "give perf "
                  "record a larger -m, and run it outside any PID namespace");
    else if (!mapping && !losses->unmapped_gaps++)
        losses->first_unmapped_address = gap->gap.address;
    return !mapping || name_binary(losses, trace, mapping->binary);
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void report_gaps(const struct ct_losses *losses, struct ct_trace *trace)
{
    const struct ct_totals *totals = &trace->totals;
    for (size_t cause = 0; cause < CT_GAP_CAUSES; cause++) {
        uint64_t count = totals->gaps_by_cause[cause];
        if (count)
            ct_notice(&trace->notices, CT_NOTICE_COUNTED_LOSS, "%" PRIu64 " gap%s where %s; %s", count,
                      plural(count), causes_for(trace)[cause].reason, remedy(trace, cause));
    }
    if (losses->unmapped_gaps)
        ct_notice(&trace->notices, CT_NOTICE_COUNTED_LOSS,
                  "the trace runs where the capture has no code, first at %#" PRIx64 "; %s",
                  losses->first_unmapped_address,
                  trace->capture->container <= CT_CONTAINER_SIMPLEPERF
                      ? "for kernel code record with --kcore or give `vmlinux`, and for JIT code have "
                        "the runtime write a jitdump"
                      : "add an image of that memory");
    /* An AUX sample always starts in the middle of something, and so does what is left of a ring. */
    const struct ct_capture *capture = trace->capture;
    bool is_ring = capture->layout.is_overwritten || ct_is_bare_metal(capture);
    if (losses->ownerless_bytes)
        ct_notice(&trace->notices, CT_NOTICE_COUNTED_LOSS,
                  "%" PRIu64 " trace bytes were skipped, having the ID of no known trace unit",
                  losses->ownerless_bytes);
    bool failed_trials = ct_is_bare_metal(capture) && totals->gaps_by_cause[CT_GAP_MISMATCH] &&
                         ct_decoder_for(capture->layout.units.items)->holds_trials;
    if (totals->undecoded_bytes > losses->ownerless_bytes && !capture->has_aux_samples)
        ct_notice(&trace->notices, is_ring ? CT_NOTICE_REMARK : CT_NOTICE_COUNTED_LOSS,
                  "%" PRIu64 " of %" PRIu64 " trace bytes were skipped, having no sync point before them%s",
                  totals->undecoded_bytes - losses->ownerless_bytes, totals->trace_bytes,
                  failed_trials ? " that fits the code"
                                : "; a larger buffer, or more frequent syncs, loses less");
}

static bool fail_empty(const struct ct_losses *losses, const struct ct_trace *trace, struct ct_error *error)
{
    char cause[sizeof error->message] =
        "the trace holds none that was committed; check the recording's filters";
    const struct ct_totals *totals = &trace->totals;
    if (trace->missing.count)
        ct_binary_explain_missing(trace->missing.items[0], cause, sizeof cause);
    else if (losses->unmapped_gaps)
        snprintf(cause, sizeof cause, "the capture has no code at %#" PRIx64 ", where the trace runs; %s",
                 losses->first_unmapped_address, remedy(trace, CT_GAP_NO_CODE));
    else if (causes_for(trace) == riscv_causes && !totals->gaps)
        snprintf(cause, sizeof cause, "the buffer has no sync with instructions after it; " CHECK_PARAMETERS);
    else if (ct_is_bare_metal(trace->capture) && !totals->gaps)
        snprintf(cause, sizeof cause,
                 "the buffer has none after a sync point of this trace unit; check that the unit was on, and "
                 "its protocol, framing and trace ID");
    else if (!totals->trace_bytes)
        snprintf(cause, sizeof cause, "the capture holds no CoreSight trace; record with -e cs_etm//");
    else if (totals->undecoded_bytes && !totals->gaps)
        snprintf(cause, sizeof cause,
                 "the trace has no sync point for a known trace unit; record for longer");
    else
        for (size_t i = 0; i < CT_GAP_CAUSES; i++)
            if (totals->gaps_by_cause[i])
                snprintf(cause, sizeof cause, "%s; %s", causes_for(trace)[i].reason, remedy(trace, i));
    return ct_fail(error, CT_ERROR_EMPTY, "no instruction could be decoded: %s", cause);
}

bool ct_losses_report(const struct ct_losses *losses, struct ct_trace *trace, bool may_be_empty,
                      struct ct_error *error)
{
    if (!ct_machine_check_binaries(trace->machine, error) || !ct_suspects_judge(&losses->suspects, error))
        return false;
    report_gaps(losses, trace);
    return trace->totals.instructions || may_be_empty || fail_empty(losses, trace, error);
}
