/* A file that holds code. Everything about it is worked out on first use, from any thread, and lives as long
 * as it does.
 *
 * A binary's own addresses are its ELF virtual addresses. A kernel module's are offsets from where it was
 * loaded. Those of a binary that was not found are file offsets, or run-time addresses for the kernel and for
 * anonymous memory. */
#ifndef CT_IMAGE_BINARY_H
#define CT_IMAGE_BINARY_H

#include "image/file.h"
#include "image/identity.h"
#include "isa/range.h"

/* Finds binaries without a capture, where OPTIONS say and in the usual places. OPTIONS outlives it. */
struct ct_binaries;
struct ct_binaries *ct_binaries_create(const struct ct_open_options *options, struct ct_error *error);
void ct_binaries_destroy(struct ct_binaries *binaries);

/* False if some code, symbols or DWARF only seemed to be missing, because memory or descriptors ran out or a
 * file could not be read. Call it before any result is given, and before such a lack is blamed on the input.
 */
bool ct_binaries_check(const struct ct_binaries *binaries, struct ct_error *error);

/* The binary that was recorded as PATH with BUILD_ID, which may be NULL or empty. The same arguments give the
 * same binary. NULL when memory runs out. For one thread at a time. */
struct ct_binary *ct_binaries_add(struct ct_binaries *binaries, const char *path,
                                  const struct ct_build_id *build_id);

enum ct_binary_status ct_binary_status(struct ct_binary *binary);

/* The file that was found, or the one that was turned down; NULL if there is neither. Perhaps not printable.
 */
const char *ct_binary_local_path(struct ct_binary *binary);

/* The recorded build ID, or else that of the file that was found. Its size is 0 if neither has one. */
const struct ct_build_id *ct_binary_build_id(struct ct_binary *binary);

/* Why its code is not available and what to do, as ct_binary_report_missing words it. */
void ct_binary_explain_missing(struct ct_binary *binary, char *text, size_t size);

/* Adds a loss notice that says why BINARY's code is not available, and what to do. */
void ct_binary_report_missing(struct ct_binary *binary, struct ct_notices *notices);

/* NULL unless an ELF file was found. libelf's handles are for one thread at a time. */
Elf *ct_binary_elf(struct ct_binary *binary);

/* The found file's e_machine, or EM_NONE. */
uint16_t ct_binary_machine(struct ct_binary *binary);

/* Which kind of RISC-V its code is, if it is RISC-V. */
enum ct_isa ct_binary_riscv_isa(struct ct_binary *binary);

/* The file that holds its DWARF: itself, a separate debug file, or NULL. */
const char *ct_binary_debug_path(struct ct_binary *binary);

/* In order of address; none unless it was found. */
const struct ct_segment *ct_binary_segments(struct ct_binary *binary, size_t *count);

/* Between file offsets and the binary's own addresses. A value outside every segment comes back unchanged. */
uint64_t ct_binary_address(struct ct_binary *binary, uint64_t file_offset);
uint64_t ct_binary_file_offset(struct ct_binary *binary, uint64_t address);

/* The bytes at one of its own addresses and how many follow, or NULL. */
const uint8_t *ct_binary_code(struct ct_binary *binary, uint64_t address, size_t *available);

struct ct_mapping {
    uint64_t start, end, file_offset;
    struct ct_binary *binary;
    bool is_kernel;
};

/* The code at ADDRESS and how many bytes of it follow, never past the mapping's end. The binary is found and
 * checked on first use. NULL if it is missing or wrong, or has no bytes there. */
const uint8_t *ct_mapping_code(const struct ct_mapping *mapping, uint64_t address, size_t *available);

/* A run-time ADDRESS as the mapped binary's own. Subtract the two for the load bias. */
uint64_t ct_mapping_address(const struct ct_mapping *mapping, uint64_t address);

/* A run-time ADDRESS as perf's brstackoff has it: a file offset, but unchanged for the kernel and anonymous
 * memory. It needs no file. */
uint64_t ct_mapping_offset(const struct ct_mapping *mapping, uint64_t address);

#endif
