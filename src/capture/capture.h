/* A capture in any container: its events, its records in order, and its trace. */
#ifndef CT_CAPTURE_CAPTURE_H
#define CT_CAPTURE_CAPTURE_H

#include "base/notices.h"
#include "base/outfile.h"
#include "capture/sample.h"
#include "capture/trace_layout.h"

#include <coretrail/trace.h>

enum ct_container { CT_CONTAINER_PERF, CT_CONTAINER_SIMPLEPERF, CT_CONTAINER_SNAPSHOT, CT_CONTAINER_RAW };

struct ct_perf_event {
    struct ct_perf_attr attr;
    const char *name; /* as perf prints it; printable */
    const uint64_t *ids;
    size_t id_count;
    bool is_trace; /* it is the CoreSight event */
};

enum { CT_GENERIC_NAME_SIZE = 48 };

/* The name that perf gives an event that has none: what it counts, and letters for where. Returns its length.
 */
size_t ct_perf_event_name(const struct ct_perf_event *event, char name[CT_GENERIC_NAME_SIZE]);

struct ct_build_id {
    uint8_t size; /* 0 if there is none */
    uint8_t bytes[20];
};

/* An entry of the header's build ID table. */
struct ct_recorded_binary {
    const char *path;
    struct ct_build_id build_id;
    int32_t pid;
    uint8_t cpumode;
    uint64_t text_offset; /* of a module's .text from where the module was loaded; 0 if it was not recorded */
};

typedef CT_VEC(struct ct_recorded_binary) ct_recorded_binaries;

/* Code that a snapshot or a bare buffer comes with. */
struct ct_memory_image {
    const char *path;
    enum ct_image_form {
        CT_IMAGE_DUMP, /* bytes that lie at `address`; but an executable ELF file is loaded as it says */
        CT_IMAGE_ELF,  /* load its segments, moved by `address` */
        CT_IMAGE_ELF_OR_DUMP, /* whichever the file is */
        CT_IMAGE_NEARBY, /* an ELF file that nobody named: it only names the code that it has in common with
                            dumps */
    } form;
    uint64_t address, file_offset, size; /* a size of 0 means the rest of the file */
    int32_t unit;                        /* the trace unit whose core sees it, or CT_NO_UNIT for all */
    uint16_t visible_from;               /* a mask of ct_memory_view() */
};

enum ct_security { CT_NON_SECURE, CT_SECURE, CT_REALM, CT_ROOT };

static inline uint16_t ct_memory_view(enum ct_security security, unsigned exception_level)
{
    return (uint16_t)(1U << (security * 4 + exception_level));
}

/* From a TIME_CONV record. */
struct ct_time_conversion {
    uint64_t shift, multiplier, zero, cycles, mask;
};

struct ct_capture {
    enum ct_container container;
    const char *path;
    struct ct_origins origins;
    uint16_t machine; /* EM_AARCH64, EM_ARM, EM_RISCV, EM_X86_64 and so on; EM_NONE if unknown */
    const char *host, *release, *architecture; /* as uname gave them; NULL or empty if unknown */
    bool moments_are_times;                    /* see ct_record */
    bool has_time_conversion;
    struct ct_time_conversion time_conversion;
    bool has_samples;
    bool has_aux_samples;
    const char *other_trace; /* the name of a kind of trace that it holds and that is not decoded, or NULL */
    /* These paths, and those of the images, may lead into an archive: see capture/archive/bundle.h. */
    const char *bundled_binaries; /* a build-id cache that came with the capture, or NULL */
    const char *kcore_dir;        /* or NULL */
    CT_VEC(struct ct_perf_event) events;
    ct_recorded_binaries binaries;
    CT_VEC(struct ct_memory_image) images;
    struct ct_trace_layout layout;
    uint64_t identity; /* a hash of its buffers so far, or else of its first samples, in any container */
    uint64_t round;    /* the present one, from 0 */
};

/* No operating system describes its threads and their code. */
static inline bool ct_is_bare_metal(const struct ct_capture *capture)
{
    return capture->container == CT_CONTAINER_SNAPSHOT || capture->container == CT_CONTAINER_RAW;
}

/* Damage that leaves the rest usable goes into NOTICES, which outlives the capture. */
struct ct_capture *ct_capture_open(const char *path, const struct ct_open_options *options,
                                   struct ct_notices *notices, struct ct_error *error);
struct ct_capture *ct_capture_open_memory(const void *bytes, size_t size,
                                          const struct ct_open_options *options, struct ct_notices *notices,
                                          struct ct_error *error);
void ct_capture_close(struct ct_capture *capture);

/* A capture is read in rounds, of which the first is there once it is open. Together they give the buffers
 * and records in order of moment. Without the option `single_pass` there is one round. With it, a pipe has
 * many, and so has a file of very many buffers. This replaces the present round with the next and sets *MORE,
 * or after the last one changes nothing. No other thread may be using the capture, and no ct_records may be
 * open. */
bool ct_capture_advance(struct ct_capture *capture, bool *more, struct ct_error *error);

/* Copies SIZE of a buffer's bytes from OFFSET on. Any thread may call it. */
bool ct_buffer_read(const struct ct_capture *capture, const struct ct_buffer *buffer, uint64_t offset,
                    void *bytes, size_t size, struct ct_error *error);

/* The stream that decodes the AUX payload of SAMPLE, or -1 if its CPU has no trace unit. Frames are told from
 * raw trace by their bytes, and end with the payload: *SKIP is how many bytes come before the first whole
 * one. Any thread may call it. */
int32_t ct_capture_sample_stream(const struct ct_capture *capture, const struct ct_sample *sample,
                                 size_t *skip);

static inline uint64_t ct_convert_time(const struct ct_time_conversion *clock, uint64_t timestamp)
{
    uint64_t cycles = clock->cycles + ((timestamp - clock->cycles) & clock->mask);
    uint64_t whole = cycles >> clock->shift, rest = cycles - (whole << clock->shift);
    return clock->zero + whole * clock->multiplier + (rest * clock->multiplier >> clock->shift);
}

/* A trace timestamp as perf time, by TIME_CONV; unchanged if the capture has none. Any thread may call it. */
static inline uint64_t ct_capture_time(const struct ct_capture *capture, uint64_t timestamp)
{
    return capture->has_time_conversion ? ct_convert_time(&capture->time_conversion, timestamp) : timestamp;
}

struct ct_record {
    uint32_t type;
    uint16_t misc;
    uint16_t size;        /* header included */
    const uint8_t *bytes; /* header included, 8-byte aligned, valid until the next record is read */
    uint64_t file_offset;
    uint64_t payload_size;     /* of the bytes that follow an AUXTRACE or TRACING_DATA record */
    uint64_t payload_location; /* private to the capture */
    uint64_t time;             /* 0 if it has none */
    /* Its place in the capture's history: its time if the capture's records have times, or else its number
     * in the file, from 1. A record without a time among timed ones takes that of the record before it, but
     * one that perf made up to describe what already existed has moment 0. */
    uint64_t moment;
    int32_t pid, tid, cpu; /* of its sample or sample ID; -1 if unknown */
    int32_t event_cpu;     /* that CPU, or else the one that its event was opened on; -1 if unknown */
    const struct ct_perf_event *event; /* NULL if unknown */
};

enum ct_record_selection {
    CT_RECORDS_IN_FILE_ORDER, /* all of them */
    CT_RECORDS_BY_MOMENT,     /* all of them; equal moments keep the file's order */
    CT_RECORDS_SIDE_BAND,     /* by moment: MMAP, MMAP2, COMM, FORK, EXIT, the switch records, ITRACE_START,
                                 KSYMBOL */
};

/* Compressed records come out expanded. An AUXTRACE record comes without its payload. */
struct ct_records;
struct ct_records *ct_records_open(const struct ct_capture *capture, enum ct_record_selection selection,
                                   struct ct_error *error);
/* NULL at the end, when ERROR's status is CT_OK, and on failure. */
const struct ct_record *ct_records_next(struct ct_records *records, struct ct_error *error);
void ct_records_close(struct ct_records *records);

/* Both return false for a record of another type or a malformed one. The results point into the record. */
bool ct_record_sample(const struct ct_record *record, struct ct_sample *sample);

/* The body of an MMAP, MMAP2, COMM, FORK, EXIT or ITRACE_START record. */
struct ct_side_band {
    int32_t pid, tid, parent_pid, parent_tid;
    const char *text; /* the path or the comm as recorded, so perhaps not printable */
    bool is_exec;     /* a COMM caused by exec */
    bool executable;  /* a mapping that may hold code */
    uint64_t start, size, file_offset;
    uint32_t major, minor, protection, flags;
    uint64_t inode, inode_generation;
    struct ct_build_id build_id;
};

bool ct_record_side_band(const struct ct_record *record, struct ct_side_band *side_band);

#endif
