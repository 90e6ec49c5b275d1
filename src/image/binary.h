/* A file that holds code. Everything about it is worked out on first use, from any thread, and lives as long
 * as it does.
 *
 * A binary's own addresses are its ELF virtual addresses. A kernel module's are offsets from where it was
 * loaded. Those of a binary that was not found are file offsets, or run-time addresses for the kernel and for
 * anonymous memory. */
#ifndef CT_IMAGE_BINARY_H
#define CT_IMAGE_BINARY_H

#include "machine/machine.h"

#include <libelf.h>

enum ct_binary_kind {
    CT_BINARY_USER,
    CT_BINARY_VDSO,
    CT_BINARY_ANONYMOUS, /* code made at run time; its path is perf's "/tmp/perf-PID.map" */
    CT_BINARY_KERNEL,
    CT_BINARY_MODULE,
    CT_BINARY_MEMORY, /* an image of a snapshot, or an ELF file given with a bare buffer */
};

struct ct_binary {
    const char *recorded_path; /* perhaps not printable */
    const char *path; /* printable, as perf script prints a dso: "/usr/bin/xz", "[kernel.kallsyms]" */
    const char *name; /* printable, as perf report prints it: "xz", "[ext4]" */
    struct ct_build_id build_id; /* as recorded */
    enum ct_binary_kind kind;
    bool is_guest;
    bool has_code;   /* some mapping of it is executable */
    uint32_t number; /* its index among the machine's binaries */
};

/* Each distinct path and build ID that was mapped, in order of first appearance. */
size_t ct_machine_binary_count(const struct ct_machine *machine);
struct ct_binary *ct_machine_binary(const struct ct_machine *machine, size_t number);

/* Finds binaries without a capture, where OPTIONS say and in the usual places. OPTIONS outlives it. */
struct ct_binaries;
struct ct_binaries *ct_binaries_create(const struct ct_open_options *options, struct ct_error *error);
void ct_binaries_destroy(struct ct_binaries *binaries);

/* The binary that was recorded as PATH with BUILD_ID, which may be NULL or empty. The same arguments give the
 * same binary. NULL when memory runs out. For one thread at a time. */
struct ct_binary *ct_binaries_add(struct ct_binaries *binaries, const char *path,
                                  const struct ct_build_id *build_id);

enum ct_binary_status {
    CT_BINARY_FOUND,
    CT_BINARY_NOT_FOUND,
    CT_BINARY_WRONG_BUILD_ID, /* the local path has another */
    CT_BINARY_UNUSABLE,       /* the local path is not ELF, is for another machine, or holds no code */
    CT_BINARY_NO_FILE,        /* anonymous memory */
};

enum ct_binary_status ct_binary_status(struct ct_binary *binary);

/* The file that was found, or the one that was turned down; NULL if there is neither. Perhaps not printable.
 */
const char *ct_binary_local_path(struct ct_binary *binary);

/* The recorded build ID, or else that of the file that was found. Its size is 0 if neither has one. */
const struct ct_build_id *ct_binary_build_id(struct ct_binary *binary);

/* Why its code is not available and what to do, as ct_binary_report_missing words it. */
void ct_binary_explain_missing(struct ct_binary *binary, char *text, size_t size);

/* NULL unless an ELF file was found. libelf's handles are for one thread at a time. */
Elf *ct_binary_elf(struct ct_binary *binary);

/* The found file's e_machine, or EM_NONE. */
uint16_t ct_binary_machine(struct ct_binary *binary);

/* The file that holds its DWARF: itself, a separate debug file, or NULL. */
const char *ct_binary_debug_path(struct ct_binary *binary);

/* A PT_LOAD segment, or a section of a module. */
struct ct_segment {
    uint64_t address, file_offset, file_size, alignment;
    bool executable;
};

/* In order of address; none unless it was found. */
const struct ct_segment *ct_binary_segments(struct ct_binary *binary, size_t *count);

/* Between file offsets and the binary's own addresses. A value outside every segment comes back unchanged. */
uint64_t ct_binary_address(struct ct_binary *binary, uint64_t file_offset);
uint64_t ct_binary_file_offset(struct ct_binary *binary, uint64_t address);

/* The bytes at one of its own addresses and how many follow, or NULL. */
const uint8_t *ct_binary_code(struct ct_binary *binary, uint64_t address, size_t *available);

/* A run-time ADDRESS as the mapped binary's own. Subtract the two for the load bias. */
uint64_t ct_mapping_address(const struct ct_mapping *mapping, uint64_t address);

/* A run-time ADDRESS as perf's brstackoff has it: a file offset, but unchanged for the kernel and anonymous
 * memory. It needs no file. */
uint64_t ct_mapping_offset(const struct ct_mapping *mapping, uint64_t address);

/* The build ID of the ELF file at PATH, of size 0 if it has none. False if it is not a readable ELF file. */
bool ct_file_build_id(const char *path, struct ct_build_id *build_id);

enum { CT_BUILD_ID_TEXT = 41 };

/* Writes it in hex with a NUL, and returns TEXT. */
char *ct_build_id_text(const struct ct_build_id *build_id, char text[CT_BUILD_ID_TEXT]);

#endif
