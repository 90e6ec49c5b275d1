/* An event's attribute as perf's header lists it. Fields that are zero are left out. */
#include "format/describe/record_text.h"

#include <inttypes.h>

/* Each list has a word for each value or bit, from 0. */
static const char types[] = "HARDWARE SOFTWARE TRACEPOINT HW_CACHE RAW BREAKPOINT";
static const char hardware_events[] =
    "CPU_CYCLES INSTRUCTIONS CACHE_REFERENCES CACHE_MISSES BRANCH_INSTRUCTIONS BRANCH_MISSES "
    "BUS_CYCLES STALLED_CYCLES_FRONTEND STALLED_CYCLES_BACKEND REF_CPU_CYCLES";
static const char software_events[] =
    "CPU_CLOCK TASK_CLOCK PAGE_FAULTS CONTEXT_SWITCHES CPU_MIGRATIONS PAGE_FAULTS_MIN "
    "PAGE_FAULTS_MAJ ALIGNMENT_FAULTS EMULATION_FAULTS DUMMY BPF_OUTPUT CGROUP_SWITCHES";
static const char sample_types[] =
    "IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK REGS_USER STACK_USER "
    "WEIGHT DATA_SRC IDENTIFIER TRANSACTION REGS_INTR PHYS_ADDR AUX CGROUP DATA_PAGE_SIZE CODE_PAGE_SIZE "
    "WEIGHT_STRUCT";
static const char read_formats[] = "TOTAL_TIME_ENABLED TOTAL_TIME_RUNNING ID GROUP LOST";
static const char branch_types[] =
    "USER KERNEL HV ANY ANY_CALL ANY_RETURN IND_CALL ABORT_TX IN_TX NO_TX COND CALL_STACK IND_JUMP "
    "CALL NO_FLAGS NO_CYCLES TYPE_SAVE HW_INDEX PRIV_SAVE COUNTERS";
static const char flags[] =
    "disabled inherit pinned exclusive exclude_user exclude_kernel exclude_hv exclude_idle mmap comm freq "
    "inherit_stat enable_on_exec task watermark precise_ip - mmap_data sample_id_all exclude_host "
    "exclude_guest "
    "exclude_callchain_kernel exclude_callchain_user mmap2 comm_exec use_clockid context_switch "
    "write_backward namespaces "
    "ksymbol bpf_event aux_output cgroup text_poke build_id inherit_thread remove_on_exec sigtrap "
    "defer_callchain defer_output";

bool ct_write_word(struct ct_writer *writer, const char *before, const char *words, uint64_t index,
                   const char *after)
{
    for (; index > 0 && words; index--)
        if ((words = strchr(words, ' ')))
            words++;
    if (words)
        ct_writef(writer, "%s%.*s%s", before, (int)strcspn(words, " "), words, after);
    return words;
}

static void write_bits(struct ct_writer *writer, const char *label, const char *names, uint64_t bits)
{
    for (const char *before = label; bits; bits &= bits - 1)
        if (ct_write_word(writer, before, names, (uint64_t)__builtin_ctzll(bits), ""))
            before = "|";
}

static void write_decimal(struct ct_writer *writer, const char *label, uint64_t value)
{
    if (value)
        ct_writef(writer, ", %s = %" PRIu64, label, value);
}

static void write_hex(struct ct_writer *writer, const char *label, uint64_t value)
{
    if (value)
        ct_writef(writer, ", %s = %#" PRIx64, label, value);
}

void ct_write_attr_text(struct ct_writer *writer, const struct ct_perf_attr *attr)
{
    ct_writef(writer, ", type = %u", attr->type);
    ct_write_word(writer, " (PERF_TYPE_", types, attr->type, ")");
    write_decimal(writer, "size", attr->size);
    ct_writef(writer, ", config = %#" PRIx64, attr->config);
    if (attr->type == CT_PERF_TYPE_HARDWARE)
        ct_write_word(writer, " (PERF_COUNT_HW_", hardware_events, attr->config, ")");
    if (attr->type == CT_PERF_TYPE_SOFTWARE)
        ct_write_word(writer, " (PERF_COUNT_SW_", software_events, attr->config, ")");
    write_decimal(writer, "{ sample_period, sample_freq }", attr->sample_period);
    write_bits(writer, ", sample_type = ", sample_types, attr->sample_type);
    write_bits(writer, ", read_format = ", read_formats, attr->read_format);
    for (unsigned bit = 0; bit < 64; bit++) {
        bool is_precision = CT_PERF_ATTR_PRECISE_IP >> bit & 1;
        unsigned value = (unsigned)(attr->flags >> bit) & (is_precision ? 3 : 1);
        if (value && ct_write_word(writer, ", ", flags, bit, " = "))
            ct_writef(writer, "%u", value);
        bit += is_precision;
    }
    write_decimal(writer, "{ wakeup_events, wakeup_watermark }", attr->wakeup_events);
    write_decimal(writer, "bp_type", attr->bp_type);
    write_hex(writer, "{ bp_addr, config1 }", attr->config1);
    write_hex(writer, "{ bp_len, config2 }", attr->config2);
    write_bits(writer, ", branch_sample_type = ", branch_types, attr->branch_sample_type);
    write_hex(writer, "sample_regs_user", attr->sample_regs_user);
    write_decimal(writer, "sample_stack_user", attr->sample_stack_user);
    write_decimal(writer, "clockid", (uint32_t)attr->clockid);
    write_hex(writer, "sample_regs_intr", attr->sample_regs_intr);
    write_decimal(writer, "aux_watermark", attr->aux_watermark);
    write_decimal(writer, "sample_max_stack", attr->sample_max_stack);
    write_decimal(writer, "aux_sample_size", attr->aux_sample_size);
    write_decimal(writer, "sig_data", attr->sig_data);
    write_decimal(writer, "aux_start_paused", attr->aux_action & 1);
    write_decimal(writer, "aux_pause", attr->aux_action >> 1 & 1);
    write_decimal(writer, "aux_resume", attr->aux_action >> 2 & 1);
    write_hex(writer, "config3", attr->config3);
}
