/* The little-endian layout of perf.data, and encoders for its records. The host's reader and writer share
 * this with the RISC-V firmware driver, so it is freestanding: it needs no C library. */
#ifndef CT_CAPTURE_PERF_LAYOUT_H
#define CT_CAPTURE_PERF_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CT_PERF_MAGIC UINT64_C(0x32454c4946524550) /* "PERFILE2" */

enum ct_perf_record_type {
    CT_PERF_RECORD_MMAP = 1,
    CT_PERF_RECORD_LOST = 2,
    CT_PERF_RECORD_COMM = 3,
    CT_PERF_RECORD_EXIT = 4,
    CT_PERF_RECORD_THROTTLE = 5,
    CT_PERF_RECORD_UNTHROTTLE = 6,
    CT_PERF_RECORD_FORK = 7,
    CT_PERF_RECORD_READ = 8,
    CT_PERF_RECORD_SAMPLE = 9,
    CT_PERF_RECORD_MMAP2 = 10,
    CT_PERF_RECORD_AUX = 11,
    CT_PERF_RECORD_ITRACE_START = 12,
    CT_PERF_RECORD_LOST_SAMPLES = 13,
    CT_PERF_RECORD_SWITCH = 14,
    CT_PERF_RECORD_SWITCH_CPU_WIDE = 15,
    CT_PERF_RECORD_NAMESPACES = 16,
    CT_PERF_RECORD_KSYMBOL = 17,
    CT_PERF_RECORD_BPF_EVENT = 18,
    CT_PERF_RECORD_CGROUP = 19,
    CT_PERF_RECORD_TEXT_POKE = 20,
    CT_PERF_RECORD_AUX_OUTPUT_HW_ID = 21,
    CT_PERF_RECORD_CALLCHAIN_DEFERRED = 22,

    /* The perf tool writes these itself. They have no sample ID trailer. */
    CT_PERF_RECORD_USER_TYPE_START = 64,
    CT_PERF_RECORD_HEADER_ATTR = 64,
    CT_PERF_RECORD_HEADER_EVENT_TYPE = 65,
    CT_PERF_RECORD_HEADER_TRACING_DATA = 66,
    CT_PERF_RECORD_HEADER_BUILD_ID = 67,
    CT_PERF_RECORD_FINISHED_ROUND = 68,
    CT_PERF_RECORD_ID_INDEX = 69,
    CT_PERF_RECORD_AUXTRACE_INFO = 70,
    CT_PERF_RECORD_AUXTRACE = 71,
    CT_PERF_RECORD_AUXTRACE_ERROR = 72,
    CT_PERF_RECORD_THREAD_MAP = 73,
    CT_PERF_RECORD_CPU_MAP = 74,
    CT_PERF_RECORD_STAT_CONFIG = 75,
    CT_PERF_RECORD_STAT = 76,
    CT_PERF_RECORD_STAT_ROUND = 77,
    CT_PERF_RECORD_EVENT_UPDATE = 78,
    CT_PERF_RECORD_TIME_CONV = 79,
    CT_PERF_RECORD_HEADER_FEATURE = 80,
    CT_PERF_RECORD_COMPRESSED = 81,
    CT_PERF_RECORD_FINISHED_INIT = 82,
    CT_PERF_RECORD_COMPRESSED2 = 83,
    CT_PERF_RECORD_BPF_METADATA = 84,
};

/* A record's misc field: a CPU mode, then flags whose meaning depends on the record's type. */
enum ct_perf_misc {
    CT_PERF_MISC_CPUMODE_UNKNOWN = 0,
    CT_PERF_MISC_KERNEL = 1,
    CT_PERF_MISC_USER = 2,
    CT_PERF_MISC_HYPERVISOR = 3,
    CT_PERF_MISC_GUEST_KERNEL = 4,
    CT_PERF_MISC_GUEST_USER = 5,
    CT_PERF_MISC_CPUMODE_MASK = 7,
    CT_PERF_MISC_MMAP_DATA = 1 << 13,
    CT_PERF_MISC_COMM_EXEC = 1 << 13,
    CT_PERF_MISC_FORK_EXEC = 1 << 13,
    CT_PERF_MISC_SWITCH_OUT = 1 << 13,
    CT_PERF_MISC_EXACT_IP = 1 << 14,
    CT_PERF_MISC_SWITCH_OUT_PREEMPT = 1 << 14,
    CT_PERF_MISC_MMAP_BUILD_ID = 1 << 14,
    CT_PERF_MISC_BUILD_ID_SIZE = 1 << 15,
};

enum ct_perf_event_type {
    CT_PERF_TYPE_HARDWARE = 0,
    CT_PERF_TYPE_SOFTWARE = 1,
    CT_PERF_TYPE_TRACEPOINT = 2,
    CT_PERF_TYPE_HW_CACHE = 3,
    CT_PERF_TYPE_RAW = 4,
    CT_PERF_TYPE_BREAKPOINT = 5,
};

enum ct_perf_hardware_event {
    CT_PERF_COUNT_HW_CPU_CYCLES = 0,
    CT_PERF_COUNT_HW_INSTRUCTIONS = 1,
    CT_PERF_COUNT_HW_CACHE_REFERENCES = 2,
    CT_PERF_COUNT_HW_CACHE_MISSES = 3,
    CT_PERF_COUNT_HW_BRANCH_INSTRUCTIONS = 4,
    CT_PERF_COUNT_HW_BRANCH_MISSES = 5,
};

enum ct_perf_sample_type {
    CT_PERF_SAMPLE_IP = 1 << 0,
    CT_PERF_SAMPLE_TID = 1 << 1,
    CT_PERF_SAMPLE_TIME = 1 << 2,
    CT_PERF_SAMPLE_ADDR = 1 << 3,
    CT_PERF_SAMPLE_READ = 1 << 4,
    CT_PERF_SAMPLE_CALLCHAIN = 1 << 5,
    CT_PERF_SAMPLE_ID = 1 << 6,
    CT_PERF_SAMPLE_CPU = 1 << 7,
    CT_PERF_SAMPLE_PERIOD = 1 << 8,
    CT_PERF_SAMPLE_STREAM_ID = 1 << 9,
    CT_PERF_SAMPLE_RAW = 1 << 10,
    CT_PERF_SAMPLE_BRANCH_STACK = 1 << 11,
    CT_PERF_SAMPLE_REGS_USER = 1 << 12,
    CT_PERF_SAMPLE_STACK_USER = 1 << 13,
    CT_PERF_SAMPLE_WEIGHT = 1 << 14,
    CT_PERF_SAMPLE_DATA_SRC = 1 << 15,
    CT_PERF_SAMPLE_IDENTIFIER = 1 << 16,
    CT_PERF_SAMPLE_TRANSACTION = 1 << 17,
    CT_PERF_SAMPLE_REGS_INTR = 1 << 18,
    CT_PERF_SAMPLE_PHYS_ADDR = 1 << 19,
    CT_PERF_SAMPLE_AUX = 1 << 20,
    CT_PERF_SAMPLE_CGROUP = 1 << 21,
    CT_PERF_SAMPLE_DATA_PAGE_SIZE = 1 << 22,
    CT_PERF_SAMPLE_CODE_PAGE_SIZE = 1 << 23,
    CT_PERF_SAMPLE_WEIGHT_STRUCT = 1 << 24,
};

enum ct_perf_read_format {
    CT_PERF_FORMAT_TOTAL_TIME_ENABLED = 1 << 0,
    CT_PERF_FORMAT_TOTAL_TIME_RUNNING = 1 << 1,
    CT_PERF_FORMAT_ID = 1 << 2,
    CT_PERF_FORMAT_GROUP = 1 << 3,
    CT_PERF_FORMAT_LOST = 1 << 4,
};

enum ct_perf_branch_sample_type {
    CT_PERF_SAMPLE_BRANCH_USER = 1 << 0,
    CT_PERF_SAMPLE_BRANCH_KERNEL = 1 << 1,
    CT_PERF_SAMPLE_BRANCH_HV = 1 << 2,
    CT_PERF_SAMPLE_BRANCH_ANY = 1 << 3,
    CT_PERF_SAMPLE_BRANCH_ANY_CALL = 1 << 4,
    CT_PERF_SAMPLE_BRANCH_ANY_RETURN = 1 << 5,
    CT_PERF_SAMPLE_BRANCH_IND_CALL = 1 << 6,
    CT_PERF_SAMPLE_BRANCH_ABORT_TX = 1 << 7,
    CT_PERF_SAMPLE_BRANCH_IN_TX = 1 << 8,
    CT_PERF_SAMPLE_BRANCH_NO_TX = 1 << 9,
    CT_PERF_SAMPLE_BRANCH_COND = 1 << 10,
    CT_PERF_SAMPLE_BRANCH_CALL_STACK = 1 << 11,
    CT_PERF_SAMPLE_BRANCH_IND_JUMP = 1 << 12,
    CT_PERF_SAMPLE_BRANCH_CALL = 1 << 13,
    CT_PERF_SAMPLE_BRANCH_NO_FLAGS = 1 << 14,
    CT_PERF_SAMPLE_BRANCH_NO_CYCLES = 1 << 15,
    CT_PERF_SAMPLE_BRANCH_TYPE_SAVE = 1 << 16,
    CT_PERF_SAMPLE_BRANCH_HW_INDEX = 1 << 17,
    CT_PERF_SAMPLE_BRANCH_PRIV_SAVE = 1 << 18,
    CT_PERF_SAMPLE_BRANCH_COUNTERS = 1 << 19,
};

enum ct_perf_branch_type {
    CT_PERF_BR_UNKNOWN = 0,
    CT_PERF_BR_COND = 1,
    CT_PERF_BR_UNCOND = 2,
    CT_PERF_BR_IND = 3,
    CT_PERF_BR_CALL = 4,
    CT_PERF_BR_IND_CALL = 5,
    CT_PERF_BR_RET = 6,
    CT_PERF_BR_SYSCALL = 7,
    CT_PERF_BR_SYSRET = 8,
    CT_PERF_BR_COND_CALL = 9,
    CT_PERF_BR_COND_RET = 10,
    CT_PERF_BR_ERET = 11,
    CT_PERF_BR_IRQ = 12,
    CT_PERF_BR_SERROR = 13,
    CT_PERF_BR_NO_TX = 14,
    CT_PERF_BR_EXTEND_ABI = 15,
};

/* Bit numbers in the file header's set of features. */
enum ct_perf_feature {
    CT_PERF_FEATURE_TRACING_DATA = 1,
    CT_PERF_FEATURE_BUILD_ID = 2,
    CT_PERF_FEATURE_HOSTNAME = 3,
    CT_PERF_FEATURE_OSRELEASE = 4,
    CT_PERF_FEATURE_VERSION = 5,
    CT_PERF_FEATURE_ARCH = 6,
    CT_PERF_FEATURE_NRCPUS = 7,
    CT_PERF_FEATURE_CPUDESC = 8,
    CT_PERF_FEATURE_CPUID = 9,
    CT_PERF_FEATURE_TOTAL_MEM = 10,
    CT_PERF_FEATURE_CMDLINE = 11,
    CT_PERF_FEATURE_EVENT_DESC = 12,
    CT_PERF_FEATURE_CPU_TOPOLOGY = 13,
    CT_PERF_FEATURE_NUMA_TOPOLOGY = 14,
    CT_PERF_FEATURE_BRANCH_STACK = 15,
    CT_PERF_FEATURE_PMU_MAPPINGS = 16,
    CT_PERF_FEATURE_GROUP_DESC = 17,
    CT_PERF_FEATURE_AUXTRACE = 18,
    CT_PERF_FEATURE_STAT = 19,
    CT_PERF_FEATURE_CACHE = 20,
    CT_PERF_FEATURE_SAMPLE_TIME = 21,
    CT_PERF_FEATURE_MEM_TOPOLOGY = 22,
    CT_PERF_FEATURE_CLOCKID = 23,
    CT_PERF_FEATURE_DIR_FORMAT = 24,
    CT_PERF_FEATURE_BPF_PROG_INFO = 25,
    CT_PERF_FEATURE_BPF_BTF = 26,
    CT_PERF_FEATURE_COMPRESSED = 27,
    CT_PERF_FEATURE_CPU_PMU_CAPS = 28,
    CT_PERF_FEATURE_CLOCK_DATA = 29,
    CT_PERF_FEATURE_HYBRID_TOPOLOGY = 30,
    CT_PERF_FEATURE_PMU_CAPS = 31,
};

/* Call-chain entries from CT_PERF_CONTEXT_MAX up are no addresses: they say whose addresses follow. */
#define CT_PERF_CONTEXT_HV ((uint64_t)-32)
#define CT_PERF_CONTEXT_KERNEL ((uint64_t)-128)
#define CT_PERF_CONTEXT_USER ((uint64_t)-512)
#define CT_PERF_CONTEXT_USER_DEFERRED ((uint64_t)-640)
#define CT_PERF_CONTEXT_GUEST ((uint64_t)-2048)
#define CT_PERF_CONTEXT_GUEST_KERNEL ((uint64_t)-2176)
#define CT_PERF_CONTEXT_GUEST_USER ((uint64_t)-2560)
#define CT_PERF_CONTEXT_MAX ((uint64_t)-4095)

/* The flags of ct_perf_attr. */
#define CT_PERF_ATTR_DISABLED (UINT64_C(1) << 0)
#define CT_PERF_ATTR_INHERIT (UINT64_C(1) << 1)
#define CT_PERF_ATTR_PINNED (UINT64_C(1) << 2)
#define CT_PERF_ATTR_EXCLUSIVE (UINT64_C(1) << 3)
#define CT_PERF_ATTR_EXCLUDE_USER (UINT64_C(1) << 4)
#define CT_PERF_ATTR_EXCLUDE_KERNEL (UINT64_C(1) << 5)
#define CT_PERF_ATTR_EXCLUDE_HV (UINT64_C(1) << 6)
#define CT_PERF_ATTR_EXCLUDE_IDLE (UINT64_C(1) << 7)
#define CT_PERF_ATTR_MMAP (UINT64_C(1) << 8)
#define CT_PERF_ATTR_COMM (UINT64_C(1) << 9)
#define CT_PERF_ATTR_FREQ (UINT64_C(1) << 10)
#define CT_PERF_ATTR_INHERIT_STAT (UINT64_C(1) << 11)
#define CT_PERF_ATTR_ENABLE_ON_EXEC (UINT64_C(1) << 12)
#define CT_PERF_ATTR_TASK (UINT64_C(1) << 13)
#define CT_PERF_ATTR_WATERMARK (UINT64_C(1) << 14)
#define CT_PERF_ATTR_PRECISE_IP (UINT64_C(3) << 15)
#define CT_PERF_ATTR_MMAP_DATA (UINT64_C(1) << 17)
#define CT_PERF_ATTR_SAMPLE_ID_ALL (UINT64_C(1) << 18)
#define CT_PERF_ATTR_EXCLUDE_HOST (UINT64_C(1) << 19)
#define CT_PERF_ATTR_EXCLUDE_GUEST (UINT64_C(1) << 20)
#define CT_PERF_ATTR_EXCLUDE_CALLCHAIN_KERNEL (UINT64_C(1) << 21)
#define CT_PERF_ATTR_EXCLUDE_CALLCHAIN_USER (UINT64_C(1) << 22)
#define CT_PERF_ATTR_MMAP2 (UINT64_C(1) << 23)
#define CT_PERF_ATTR_COMM_EXEC (UINT64_C(1) << 24)
#define CT_PERF_ATTR_USE_CLOCKID (UINT64_C(1) << 25)
#define CT_PERF_ATTR_CONTEXT_SWITCH (UINT64_C(1) << 26)
#define CT_PERF_ATTR_WRITE_BACKWARD (UINT64_C(1) << 27)
#define CT_PERF_ATTR_NAMESPACES (UINT64_C(1) << 28)
#define CT_PERF_ATTR_KSYMBOL (UINT64_C(1) << 29)
#define CT_PERF_ATTR_BPF_EVENT (UINT64_C(1) << 30)
#define CT_PERF_ATTR_AUX_OUTPUT (UINT64_C(1) << 31)
#define CT_PERF_ATTR_CGROUP (UINT64_C(1) << 32)
#define CT_PERF_ATTR_TEXT_POKE (UINT64_C(1) << 33)
#define CT_PERF_ATTR_BUILD_ID (UINT64_C(1) << 34)
#define CT_PERF_ATTR_INHERIT_THREAD (UINT64_C(1) << 35)
#define CT_PERF_ATTR_REMOVE_ON_EXEC (UINT64_C(1) << 36)
#define CT_PERF_ATTR_SIGTRAP (UINT64_C(1) << 37)

enum {
    CT_PERF_FEATURE_BITS = 256,
    CT_PERF_BUILD_ID_MAX = 20,
    CT_PERF_RECORD_MAX = 0xfff8, /* a record's size has 16 bits and is a multiple of 8 */
};

struct ct_perf_section {
    uint64_t offset, size;
};

/* One ct_perf_section for each feature that is set follows the data. A pipe has only the first two fields. */
struct ct_perf_file_header {
    uint64_t magic;
    uint64_t size;
    uint64_t attr_size; /* of an attribute and the ct_perf_section of its IDs */
    struct ct_perf_section attrs, data, event_types;
    uint64_t features[CT_PERF_FEATURE_BITS / 64];
};

struct ct_perf_record_header {
    uint32_t type;
    uint16_t misc;
    uint16_t size; /* with this header */
};

/* perf_event_attr. Older files hold a prefix of it and newer ones more; `size` says how much. */
struct ct_perf_attr {
    uint32_t type, size;
    uint64_t config;
    uint64_t sample_period; /* a frequency with CT_PERF_ATTR_FREQ */
    uint64_t sample_type, read_format;
    uint64_t flags; /* CT_PERF_ATTR_ */
    uint32_t wakeup_events, bp_type;
    uint64_t config1, config2;
    uint64_t branch_sample_type;
    uint64_t sample_regs_user;
    uint32_t sample_stack_user;
    int32_t clockid;
    uint64_t sample_regs_intr;
    uint32_t aux_watermark;
    uint16_t sample_max_stack, reserved;
    uint32_t aux_sample_size, aux_action;
    uint64_t sig_data;
    uint64_t config3;
};

_Static_assert(sizeof(struct ct_perf_file_header) == 104, "the file header has no padding");
_Static_assert(sizeof(struct ct_perf_attr) == 136, "the attribute has no padding");

struct ct_branch_entry {
    uint64_t from, to, flags;
};

/* The fields of a branch entry's flags. */
#define CT_PERF_ENTRY_MISPREDICTED (UINT64_C(1) << 0)
#define CT_PERF_ENTRY_PREDICTED (UINT64_C(1) << 1)
#define CT_PERF_ENTRY_IN_TX (UINT64_C(1) << 2)
#define CT_PERF_ENTRY_ABORT (UINT64_C(1) << 3)
#define CT_PERF_ENTRY_NOT_TAKEN (UINT64_C(1) << 33)

enum {
    CT_PERF_ENTRY_CYCLES_SHIFT = 4,
    CT_PERF_ENTRY_CYCLES_MAX = 0xffff,
    CT_PERF_ENTRY_TYPE_SHIFT = 20,
    CT_PERF_ENTRY_SPECULATION_SHIFT = 24,
    CT_PERF_ENTRY_NEW_TYPE_SHIFT = 26,
    CT_PERF_ENTRY_PRIVILEGE_SHIFT = 30,
};

static inline unsigned ct_branch_entry_cycles(const struct ct_branch_entry *entry)
{
    return (unsigned)(entry->flags >> CT_PERF_ENTRY_CYCLES_SHIFT) & CT_PERF_ENTRY_CYCLES_MAX;
}

static inline enum ct_perf_branch_type ct_branch_entry_type(const struct ct_branch_entry *entry)
{
    return (enum ct_perf_branch_type)(entry->flags >> CT_PERF_ENTRY_TYPE_SHIFT & 15);
}

static inline unsigned ct_branch_entry_speculation(const struct ct_branch_entry *entry)
{
    return entry->flags >> CT_PERF_ENTRY_SPECULATION_SHIFT & 3;
}

/* The type of an entry whose own type is CT_PERF_BR_EXTEND_ABI. */
static inline unsigned ct_branch_entry_new_type(const struct ct_branch_entry *entry)
{
    return entry->flags >> CT_PERF_ENTRY_NEW_TYPE_SHIFT & 15;
}

static inline uint64_t ct_branch_type_flags(enum ct_perf_branch_type type)
{
    return (uint64_t)type << CT_PERF_ENTRY_TYPE_SHIFT;
}

/* A count that is too large for its field saturates. */
static inline uint64_t ct_branch_cycles_flags(uint64_t cycles)
{
    return (cycles < CT_PERF_ENTRY_CYCLES_MAX ? cycles : CT_PERF_ENTRY_CYCLES_MAX)
           << CT_PERF_ENTRY_CYCLES_SHIFT;
}

/* Where and when a record was made. The attribute's sample type selects the fields that are written. */
struct ct_perf_sample_id {
    int32_t pid, tid, cpu;
    uint64_t time, id;
};

/* The sample types that ct_perf_encode_sample writes. An attribute passed to it must have no others. */
enum {
    CT_PERF_ENCODED_SAMPLE_TYPES = CT_PERF_SAMPLE_IDENTIFIER | CT_PERF_SAMPLE_IP | CT_PERF_SAMPLE_TID |
                                   CT_PERF_SAMPLE_TIME | CT_PERF_SAMPLE_ADDR | CT_PERF_SAMPLE_ID |
                                   CT_PERF_SAMPLE_STREAM_ID | CT_PERF_SAMPLE_CPU | CT_PERF_SAMPLE_PERIOD |
                                   CT_PERF_SAMPLE_CALLCHAIN | CT_PERF_SAMPLE_BRANCH_STACK,
};

struct ct_perf_sample {
    struct ct_perf_sample_id origin;
    uint16_t misc;
    uint64_t ip, addr, period;
    const uint64_t *callchain;
    size_t callchain_count;
    const struct ct_branch_entry *branches; /* newest first */
    size_t branch_count;
    uint64_t hardware_index;
};

/* A binary, for a mapping or an entry in the table of build IDs. */
struct ct_perf_binary {
    const char *path;
    uint16_t cpumode;
    const uint8_t *build_id;
    size_t build_id_size; /* 0 if it has none; bytes past CT_PERF_BUILD_ID_MAX are left out */
};

struct ct_perf_mapping {
    struct ct_perf_binary binary;
    uint64_t start, size, file_offset;
    uint32_t protection, flags; /* as for mmap(2) on Linux */
};

/* Each encoder writes to OUT, at any alignment, and returns the number of bytes. If the record needs more
 * than CAPACITY or CT_PERF_RECORD_MAX bytes, it writes nothing and returns 0. */
size_t ct_perf_encode_sample(void *out, size_t capacity, const struct ct_perf_attr *attr,
                             const struct ct_perf_sample *sample);
size_t ct_perf_encode_comm(void *out, size_t capacity, const struct ct_perf_attr *attr,
                           const struct ct_perf_sample_id *origin, const char *name, bool exec);
size_t ct_perf_encode_mmap2(void *out, size_t capacity, const struct ct_perf_attr *attr,
                            const struct ct_perf_sample_id *origin, const struct ct_perf_mapping *mapping);
size_t ct_perf_encode_lost_samples(void *out, size_t capacity, const struct ct_perf_attr *attr,
                                   const struct ct_perf_sample_id *origin, uint64_t lost);
/* TYPE is 0 in the feature section, and CT_PERF_RECORD_HEADER_BUILD_ID among records. */
size_t ct_perf_encode_build_id(void *out, size_t capacity, uint32_t type,
                               const struct ct_perf_binary *binary);

size_t ct_perf_sample_size(const struct ct_perf_attr *attr, const struct ct_perf_sample *sample);

/* The trailer that ends the kernel's records other than samples. It is empty without
 * CT_PERF_ATTR_SAMPLE_ID_ALL. OUT must have room for it. */
size_t ct_perf_sample_id_size(const struct ct_perf_attr *attr);
size_t ct_perf_encode_sample_id(void *out, const struct ct_perf_attr *attr,
                                const struct ct_perf_sample_id *origin);

/* The flags of an AUX record. */
enum {
    CT_AUX_TRUNCATED = 1 << 0,
    CT_AUX_OVERWRITE = 1 << 1,
    CT_AUX_PARTIAL = 1 << 2,
    CT_AUX_COLLISION = 1 << 3,
    CT_AUX_RAW = 1 << 8,
};

#endif
