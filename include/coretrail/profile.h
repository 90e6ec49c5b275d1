/* Exact profiles for compilers and for BOLT, from any number of captures and partial results. */
#ifndef CORETRAIL_PROFILE_H
#define CORETRAIL_PROFILE_H

#include <coretrail/trace.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ct_profile_input {
    const char *path; /* whatever ct_trace_open takes, or a counts file */
    uint64_t weight;  /* multiplies its counts; 0 means 1 */
};

/* How much of what ran in one binary has source lines or probes. Its strings are printable. */
struct ct_profile_share {
    const char *path;
    uint64_t instructions, attributed; /* bytes on machines whose code we do not decode, such as x86 */
    /* The hottest code that has none, if it ran any instructions. Its symbol is NULL if there is none. */
    const char *bare_symbol;
    uint64_t bare_address, bare_instructions;
};

struct ct_profile_options {
    const struct ct_profile_input *inputs;
    size_t input_count;
    /* "llvm", "llvm-binary", "gcc", "bolt", "propeller", "order", "autofdo", "llvm-ranges" or "counts". */
    const char *format;
    /* A recorded path, its last part, a build ID in hex, or a local ELF file. NULL for every binary. */
    const char *binary;
    /* A file, or "-" for standard output. With no binary named, a folder, unless the format is "counts".
     * docs/profiles.md has the rules for several. */
    const char *output;
    unsigned shard, shard_count; /* counts only this part, from 0, of each capture; 0 of 0 is everything */
    /* Gets what the user should know, as ct_trace_notice gives it, before the call returns. May be NULL. */
    void (*notice)(void *context, const char *line);
    void *notice_context;
    const char *const *binaries; /* more, as `binary` */
    size_t binary_count;
    const char *order;         /* for "order": "hot", which NULL means too, or "startup" */
    bool contexts;             /* for "llvm", "llvm-binary" and "counts": count by calling context */
    unsigned max_contexts;     /* how many of the hottest a profile keeps; 0 means 10,000 */
    bool allow_missing_shards; /* counts files may hold only some of a capture's shards */
    unsigned gcc_version; /* for "gcc": the major version that will read it; 0 means the one that built the
                             binary */
    /* Gets each binary of a profile for a compiler, with `notice_context`, once that is written. May be NULL.
     */
    void (*share)(void *context, const struct ct_profile_share *share);
    uint64_t reserved[16];
};

struct ct_profile_summary {
    uint64_t binaries; /* in the output */
    /* These three are weighted. Instructions are 0 on machines whose code we do not decode, such as x86. */
    uint64_t instructions; /* in all binaries that were found */
    uint64_t attributed;   /* those of them that the output accounts for */
    uint64_t branches;     /* taken in the binaries of the output */

    uint64_t trace_bytes, undecoded_bytes, gaps;
    uint64_t stacks;        /* hardware branch stacks */
    uint64_t rejected_runs; /* between two entries of a stack, that the code cannot have executed */
    uint64_t unplaced_runs; /* in no binary that was found */
    uint64_t missing_binaries;
    uint64_t reserved[8];
};

/* OPEN applies to each capture. It and SUMMARY may be NULL. */
CT_API bool ct_profile(const struct ct_profile_options *options, const struct ct_open_options *open,
                       struct ct_profile_summary *summary, struct ct_error *error);

/* The same from counts files alone, which may then be pipes, to a counts file. `format` is not used. */
CT_API bool ct_merge(const struct ct_profile_options *options, const struct ct_open_options *open,
                     struct ct_profile_summary *summary, struct ct_error *error);

#ifdef __cplusplus
}
#endif

#endif
