/* Opening a capture, and what was lost while decoding it. */
#ifndef CORETRAIL_TRACE_H
#define CORETRAIL_TRACE_H

#include <coretrail/error.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An open capture with its binaries. Use each one from one thread at a time. */
struct ct_trace;

/* Describes a bare trace buffer, which has no container to say how it was recorded. */
struct ct_raw_options {
    const char *protocol;      /* "etmv4", "ete", "etmv3", "ptm", "ntrace" or "etrace" */
    const char *framing;       /* "raw" (the default), "frames" or "tpiu" */
    const char *registers;     /* "TRCCONFIGR=0xc1,TRCIDR0=0x28000ea1,..." */
    const char *profile;       /* "a" (the default), "r" or "m" */
    const char *const *images; /* ELF files as "PATH" or "PATH@LOAD_BIAS", and others as "PATH@ADDRESS" */
    size_t image_count;
    const char *encoder; /* for RISC-V: "standard" (the default), "sifive", "reference", "qemu", or a chip:
                            "esp32p4" */
    /* Such as "cortex-r5". It gives the protocol, profile and registers, and framing is then found. */
    const char *core;
    const char *register_file; /* lines of NAME=VALUE; it overrides the core, and `registers` overrides it */
    uint64_t reserved[6];
};

/* Zero means the default throughout. Strings must outlive the trace. */
struct ct_open_options {
    const char *buildid_dir; /* default ~/.debug */
    const char *symfs;
    const char *vmlinux;
    const char *kallsyms;
    const char *guest_vmlinux;
    const char *const *binaries; /* local ELF files, matched to recorded ones by build ID */
    size_t binary_count;
    const struct ct_raw_options *raw; /* set when the input is a bare trace buffer */
    unsigned jobs;                    /* default: the CPUs available */
    bool strict;                      /* any loss fails the call, and no output file appears */
    bool no_demangle;
    bool single_pass; /* only one call will decode the trace, so a pipe is read as it arrives and not kept */
    /* Called from the caller's thread as trace bytes are decoded. TOTAL is 0 while a pipe's end has not come.
     * Returning false cancels the call. */
    bool (*progress)(void *context, uint64_t done, uint64_t total);
    void *progress_context;
    /* Told at once of what may take long, such as a download. Called from any thread, one at a time. */
    void (*announce)(void *context, const char *line);
    void *announce_context;
    const char *stack_event;        /* the event whose branch stacks are counted; default: the fittest */
    const char *const *source_maps; /* each "OLD=NEW", for a folder of source files that has moved */
    size_t source_map_count;
    uint64_t reserved[14];
};

/* PATH is a perf.data, "-" for standard input, a perf directory, an archive or an Arm snapshot folder. */
CT_API struct ct_trace *ct_trace_open(const char *path, const struct ct_open_options *options,
                                      struct ct_error *error);

/* The same for a perf.data or a bare buffer in memory, which must outlive the trace. */
CT_API struct ct_trace *ct_trace_open_memory(const void *bytes, size_t size,
                                             const struct ct_open_options *options, struct ct_error *error);

CT_API void ct_trace_close(struct ct_trace *trace);

/* What the user should know about the calls so far: what was lost, why, and what to do. One line each, with
 * no control characters; NULL past the last. */
CT_API const char *ct_trace_notice(const struct ct_trace *trace, size_t index);

CT_API const char *ct_version(void);

#ifdef __cplusplus
}
#endif

#endif
