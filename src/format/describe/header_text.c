/* The feature sections of a perf.data as perf's --header prints them. */
#include "capture/container.h"
#include "format/describe/record_text.h"

#include <inttypes.h>
#include <time.h>

enum { KNOWN_FEATURES = 35, FEATURE_MACHINE = 33, FEATURE_CACHE_LINE = 34 };

static const char feature_names[] =
    "- TRACING_DATA BUILD_ID HOSTNAME OSRELEASE VERSION ARCH NRCPUS CPUDESC CPUID TOTAL_MEM CMDLINE "
    "EVENT_DESC CPU_TOPOLOGY NUMA_TOPOLOGY BRANCH_STACK PMU_MAPPINGS GROUP_DESC AUXTRACE STAT CACHE "
    "SAMPLE_TIME MEM_TOPOLOGY "
    "CLOCKID DIR_FORMAT BPF_PROG_INFO BPF_BTF COMPRESSED CPU_PMU_CAPS CLOCK_DATA HYBRID_TOPOLOGY PMU_CAPS "
    "CPU_DOMAIN_INFO "
    "E_MACHINE CLN_SIZE";

struct printer {
    struct ct_writer *writer;
    const struct ct_capture *capture;
    struct ct_cursor in;
    uint32_t cpu_count;
};

static void write_string(struct printer *self, const char *before, const char *after)
{
    ct_write_text(self->writer, before);
    ct_write_printable(self->writer, ct_take_string(&self->in));
    ct_write_text(self->writer, after);
}

/* A count from the input ends with the input. */
static bool has_more(const struct printer *self, uint32_t *count)
{
    return ct_cursor_left(&self->in) > 0 && (*count)-- > 0;
}

static void write_strings(struct printer *self, const char *before, const char *after)
{
    for (uint32_t count = ct_take_u32(&self->in); has_more(self, &count);)
        write_string(self, before, after);
}

static void write_cpu_counts(struct printer *self)
{
    self->cpu_count = ct_take_u32(&self->in);
    ct_writef(self->writer, "# nrcpus online : %u\n# nrcpus avail : %u\n", ct_take_u32(&self->in),
              self->cpu_count);
}

static void write_command(struct printer *self)
{
    ct_write_text(self->writer, "# cmdline : ");
    write_strings(self, "", " ");
    ct_write_text(self->writer, "\n");
}

static void write_events(struct printer *self)
{
    CT_EACH (event, self->capture->events) {
        ct_writef(self->writer, "# event : name = %s, ", event->name);
        for (size_t i = 0; i < event->id_count; i++)
            ct_writef(self->writer, "%s %" PRIu64 "%s", i ? "," : ", id = {", event->ids[i],
                      i + 1 < event->id_count ? "" : " }");
        ct_write_attr_text(self->writer, &event->attr);
        ct_write_text(self->writer, "\n");
    }
}

/* Later versions of perf appended the places of CPUs, and then their dies. */
static void write_cpu_topology(struct printer *self)
{
    write_strings(self, "# sibling sockets : ", "\n");
    struct ct_cursor threads = self->in;
    for (uint32_t count = ct_take_u32(&self->in); has_more(self, &count);)
        ct_take_string(&self->in);
    const uint8_t *places = ct_cursor_left(&self->in) ? ct_take_array(&self->in, self->cpu_count, 8) : NULL;
    write_strings(self, "# sibling dies    : ", "\n");
    const uint8_t *dies = ct_take_array(&self->in, self->cpu_count, 4);
    self->in = threads;
    write_strings(self, "# sibling threads : ", "\n");
    if (!places)
        ct_write_text(self->writer, "# Core ID and Socket ID information is not available\n");
    for (size_t cpu = 0; places && cpu < self->cpu_count; cpu++) {
        ct_writef(self->writer, "# CPU %zu: Core ID %d, ", cpu, (int32_t)ct_load(places + 8 * cpu, 4));
        if (dies)
            ct_writef(self->writer, "Die ID %d, ", (int32_t)ct_load(dies + 4 * cpu, 4));
        ct_writef(self->writer, "Socket ID %d\n", (int32_t)ct_load(places + 8 * cpu + 4, 4));
    }
}

static void write_nodes(struct printer *self)
{
    for (uint32_t count = ct_take_u32(&self->in); has_more(self, &count);) {
        uint32_t node = ct_take_u32(&self->in);
        uint64_t total = ct_take_u64(&self->in), unused = ct_take_u64(&self->in);
        ct_writef(self->writer, "# node%u meminfo  : total = %" PRIu64 " kB, free = %" PRIu64 " kB\n# node%u",
                  node, total, unused, node);
        write_string(self, " cpu list : ", "\n");
    }
}

static void write_pmus(struct printer *self)
{
    const char *before = "# pmu mappings: ";
    for (uint32_t count = ct_take_u32(&self->in); has_more(self, &count); before = ", ") {
        uint32_t type = ct_take_u32(&self->in);
        write_string(self, before, " = ");
        ct_writef(self->writer, "%u", type);
    }
    ct_write_text(self->writer, before[0] == ',' ? "\n" : "# pmu mappings: not available\n");
}

static void write_groups(struct printer *self)
{
    size_t unlisted = 0, event_count = self->capture->events.count;
    for (uint32_t count = ct_take_u32(&self->in); has_more(self, &count);) {
        const char *name = ct_take_string(&self->in);
        size_t leader = ct_take_u32(&self->in), end = leader + ct_take_u32(&self->in);
        if (leader < unlisted)
            continue;
        ct_write_text(self->writer, "# group: ");
        ct_write_printable(self->writer, strcmp(name, "{anon_group}") ? name : "");
        for (unlisted = leader; unlisted < CT_MIN(end, event_count); unlisted++)
            ct_writef(self->writer, "%c%s", unlisted == leader ? '{' : ',',
                      self->capture->events.items[unlisted].name);
        ct_write_text(self->writer, "}\n");
    }
}

static void write_caches(struct printer *self)
{
    ct_write_text(self->writer, "# CPU cache info:\n");
    for (uint32_t count = (uint32_t)(ct_take_u64(&self->in) >> 32); has_more(self, &count);) {
        ct_writef(self->writer, "#  L%u", ct_take_u32(&self->in));
        ct_take(&self->in, 3 * sizeof(uint32_t));
        struct ct_cursor ahead = self->in;
        size_t width = strlen(ct_take_string(&ahead));
        width += strlen(ct_take_string(&ahead));
        write_string(self, " ", " ");
        ct_writef(self->writer, "%*s", (int)(23 - CT_MIN(width, 23)), "");
        write_string(self, "", "");
        write_string(self, " [", "]\n");
    }
}

static void write_sample_times(struct printer *self)
{
    uint64_t first = ct_take_u64(&self->in), last = ct_take_u64(&self->in);
    ct_writef(self->writer,
              "# time of first sample : %" PRIu64 ".%06" PRIu64 "\n# time of last sample : %" PRIu64
              ".%06" PRIu64 "\n# sample duration : %10.3f ms\n",
              first / 1000000000, first % 1000000000 / 1000, last / 1000000000, last % 1000000000 / 1000,
              (double)(last - first) / 1e6);
}

static void write_compression(struct printer *self)
{
    bool is_zstd = ct_take_u64(&self->in) >> 32 == 1;
    uint32_t level = ct_take_u32(&self->in);
    ct_writef(self->writer, "# compressed : %s, level = %u, ratio = %u\n", is_zstd ? "Zstd" : "Unknown",
              level, ct_take_u32(&self->in));
}

static void write_machine(struct printer *self)
{
    uint32_t machine = ct_take_u32(&self->in);
    ct_writef(self->writer, "# e_machine : %u\n#   e_flags : %u\n", machine, ct_take_u32(&self->in));
}

/* A feature is a label and a string, a label, a number and a unit, a plain line, or has a function. */
static const struct feature_text {
    const char *label, *unit, *line;
    void (*write)(struct printer *self);
    bool needs_full;
} texts[KNOWN_FEATURES] = {
    [CT_PERF_FEATURE_HOSTNAME] = {.label = "# hostname : "},
    [CT_PERF_FEATURE_OSRELEASE] = {.label = "# os release : "},
    [CT_PERF_FEATURE_VERSION] = {.label = "# perf version : "},
    [CT_PERF_FEATURE_ARCH] = {.label = "# arch : "},
    [CT_PERF_FEATURE_NRCPUS] = {.write = write_cpu_counts},
    [CT_PERF_FEATURE_CPUDESC] = {.label = "# cpudesc : "},
    [CT_PERF_FEATURE_CPUID] = {.label = "# cpuid : "},
    [CT_PERF_FEATURE_TOTAL_MEM] = {.label = "# total memory : ", .unit = " kB"},
    [CT_PERF_FEATURE_CMDLINE] = {.write = write_command},
    [CT_PERF_FEATURE_EVENT_DESC] = {.write = write_events},
    [CT_PERF_FEATURE_CPU_TOPOLOGY] = {.write = write_cpu_topology, .needs_full = true},
    [CT_PERF_FEATURE_NUMA_TOPOLOGY] = {.write = write_nodes, .needs_full = true},
    [CT_PERF_FEATURE_BRANCH_STACK] = {.line = "# contains samples with branch stack\n"},
    [CT_PERF_FEATURE_PMU_MAPPINGS] = {.write = write_pmus},
    [CT_PERF_FEATURE_GROUP_DESC] = {.write = write_groups},
    [CT_PERF_FEATURE_AUXTRACE] = {.line = "# contains AUX area data (e.g. instruction trace)\n"},
    [CT_PERF_FEATURE_STAT] = {.line = "# contains stat data\n"},
    [CT_PERF_FEATURE_CACHE] = {.write = write_caches, .needs_full = true},
    [CT_PERF_FEATURE_SAMPLE_TIME] = {.write = write_sample_times},
    [CT_PERF_FEATURE_DIR_FORMAT] = {.label = "# directory data version : ", .unit = ""},
    [CT_PERF_FEATURE_COMPRESSED] = {.write = write_compression},
    [FEATURE_MACHINE] = {.write = write_machine},
    [FEATURE_CACHE_LINE] = {.label = "# cacheline size: ", .unit = ""},
};

static void write_feature(struct printer *self, unsigned number, bool full)
{
    const struct feature_text *text = &texts[number];
    if (text->needs_full && !full)
        ct_write_word(self->writer, "# ", feature_names, number, " info available, use -I to display\n");
    else if (text->write)
        text->write(self);
    else if (text->line)
        ct_write_text(self->writer, text->line);
    else if (text->unit)
        ct_writef(self->writer, "%s%" PRIu64 "%s\n", text->label,
                  ct_take_number(&self->in, CT_MIN(ct_cursor_left(&self->in), 8)), text->unit);
    else if (text->label)
        write_string(self, text->label, "\n");
}

bool ct_write_header_text(struct ct_writer *writer, const struct ct_capture *capture, bool full,
                          struct ct_error *error)
{
    const struct ct_perf_file *perf = &ct_container_of(capture)->perf;
    if (capture->events.count == 0)
        return true;
    char date[64] = "\n";
    if (capture->origins.count > 0)
        ctime_r(&capture->origins.files[0].st_mtime, date);
    struct ct_perf_section data = perf->header.data;
    ct_writef(writer,
              "# ========\n# captured on    : %s# header version : 1\n# data offset    : %" PRIu64
              "\n# data size      : %" PRIu64 "\n# feat offset    : %" PRIu64 "\n",
              date, data.offset, data.size, data.offset + data.size);
    struct printer printer = {.writer = writer, .capture = capture};
    for (unsigned number = 1; number < KNOWN_FEATURES; number++) {
        struct ct_feature feature;
        const struct feature_text *text = &texts[number];
        if (!perf->features[number].location || !(text->label || text->line || text->write))
            continue;
        if (!ct_perf_feature(capture, number, &feature, error))
            return false;
        printer.in = feature.cursor;
        write_feature(&printer, number, full);
        free(feature.bytes);
    }
    ct_write_text(writer, "# missing features: ");
    for (unsigned number = 1; number < KNOWN_FEATURES; number++)
        if (!perf->features[number].location)
            ct_write_word(writer, "", feature_names, number, " ");
    ct_write_text(writer, "\n# ========\n#\n");
    return true;
}
