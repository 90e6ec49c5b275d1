/* What src/image keeps about each binary, and about all of them together. */
#ifndef CT_IMAGE_STATE_H
#define CT_IMAGE_STATE_H

#include "base/once.h"
#include "capture/perf/simpleperf_files.h"
#include "image/file.h"
#include "image/identity.h"
#include "image/jitdump.h"

enum ct_switch_kind { CT_SWITCH_KEY, CT_SWITCH_FEATURE, CT_SWITCH_FTRACE, CT_SWITCH_UNKNOWN };

enum { CT_FORM_UNKNOWN = 2 };

/* An instruction that the kernel may have rewritten. Sites of one kind and number have the same form. */
struct ct_patch_site {
    uint64_t address;
    uint64_t number;   /* for ftrace, its run-time address */
    uint32_t words[2]; /* while its switch is off, and on */
    uint8_t kind;
    uint8_t form; /* which of the words ran, or CT_FORM_UNKNOWN */
};

typedef CT_VEC(struct ct_patch_site) ct_patch_sites;

enum ct_download_kind { CT_DOWNLOAD_EXECUTABLE, CT_DOWNLOAD_DEBUG_FILE, CT_DOWNLOAD_KINDS };

struct ct_download {
    struct ct_once once;
    char *path;
    int error;
    bool is_queued;
};

struct ct_binary_state {
    struct ct_binary binary;
    struct ct_binaries *owner;

    /* For the kernel, a symbol and its address in the recording, or 0. For a module, where it was loaded. */
    const char *anchor_symbol;
    uint64_t anchor;
    uint64_t text_offset;     /* as in ct_recorded_binary */
    uint64_t generated_size;  /* of a function that the kernel made itself, such as a BPF program */
    uint64_t code_offset;     /* in the file, of its latest executable mapping */
    const char *jitdump_path; /* for anonymous memory; or NULL */
    bool holds_libraries;     /* an APK, parts of which were mapped */

    struct ct_once located;
    enum ct_binary_status status;
    struct ct_file file;
    char *refused_path;
    const char *refusal; /* why an unusable file is */
    struct ct_build_id refused_id;
    ct_segments segments;
    struct ct_elf_symbols symtab; /* for the kernel and modules */
    uint64_t bias;                /* for the kernel and modules: a run-time address less the binary's own */
    struct ct_module *module;     /* for a relocatable file */
    struct ct_jitdump jitdump;

    struct ct_once patch_sites_listed;
    ct_patch_sites patch_sites;   /* in order */
    struct ct_file *patched_file; /* the kernel's, with those sites rewritten; or NULL */

    struct ct_once debug_located;
    struct ct_file debug_file; /* a separate one */
    const char *dwarf_path;
    struct ct_download downloads[CT_DOWNLOAD_KINDS];

    struct ct_once symbols_loaded, source_opened;
    struct ct_symbol_table *symbols;
    struct ct_source *source;
    /* Set by whoever makes those two. */
    void (*destroy_symbols)(struct ct_symbol_table *symbols);
    void (*destroy_source)(struct ct_source *source);
};

struct ct_binaries {
    const struct ct_open_options *options;
    const struct ct_capture *capture; /* or NULL */
    const char *bundle, *kcore_dir;   /* from the capture, or NULL */
    bool is_from_this_host;           /* under the release of the kernel that runs now */
    uint16_t machine;
    char *cache; /* the build-id cache, or NULL */
    CT_VEC(struct ct_file) given;
    struct ct_names names;
    struct ct_table by_identity;
    CT_VEC(struct ct_binary_state *) all;
    struct ct_binary_state *kernel; /* the host's, or NULL */

    struct ct_once kcore_located;
    struct ct_file kcore;
    ct_segments kcore_segments;

    struct ct_once kallsyms_loaded;
    struct ct_kallsyms *kallsyms;

    struct ct_once exports_gathered;
    struct ct_table exports; /* the addresses of the functions that modules may call */

    struct ct_once descriptions_read;
    struct ct_simpleperf_files descriptions;

    struct ct_once downloader_started;
    struct ct_downloader *downloader; /* NULL unless debuginfod is in use */

    /* Why some lazy work was left undone. */
    atomic_bool out_of_memory;
    struct ct_once failed;
    struct ct_error failure;
};

static inline struct ct_binary_state *ct_state_of(struct ct_binary *binary)
{
    return (struct ct_binary_state *)binary;
}

/* Makes ct_binaries_check fail, with the first such ERROR. */
void ct_binaries_fail(struct ct_binaries *binaries, const struct ct_error *error);

/* Call it when PATH could not be opened or read. Unless errno blames the file, ct_binaries_check then fails.
 * Returns false and keeps errno. */
bool ct_binaries_note_failure(struct ct_binaries *binaries, const char *path);

/* ct_read_text, noting its failure. */
bool ct_binaries_read_text(struct ct_binaries *binaries, const char *path, ct_text *text);

/* What simpleperf recorded of the binary, or NULL. */
const struct ct_simpleperf_file *ct_binary_description(const struct ct_binary_state *state);

#endif
