/* What a recording by simpleperf says of the files that were hit: their symbols, and where their code lies.
 */
#ifndef CT_CAPTURE_PERF_SIMPLEPERF_FILES_H
#define CT_CAPTURE_PERF_SIMPLEPERF_FILES_H

#include "capture/capture.h"

enum ct_simpleperf_type { CT_SIMPLEPERF_KERNEL, CT_SIMPLEPERF_MODULE, CT_SIMPLEPERF_ELF };

struct ct_simpleperf_symbol {
    uint64_t address, size;
    const char *name;
};

struct ct_simpleperf_file {
    const char *path;
    uint32_t type; /* the addresses of other types are file offsets */
    /* Some address of its code, and where that is: in an ELF file, or from where a module was loaded. Old
     * recordings have no offset, and mean the start of the mapping. */
    uint64_t address, offset;
    bool has_offset;
    CT_VEC(struct ct_simpleperf_symbol) symbols;
};

/* A zeroed one is empty. */
struct ct_simpleperf_files {
    struct ct_names names;
    struct ct_table by_path;
};

/* There are none in any other kind of capture. Any thread may call it. */
bool ct_simpleperf_files_read(struct ct_simpleperf_files *files, const struct ct_capture *capture,
                              struct ct_error *error);
const struct ct_simpleperf_file *ct_simpleperf_file(const struct ct_simpleperf_files *files,
                                                    const char *path);
void ct_simpleperf_files_clear(struct ct_simpleperf_files *files);

#endif
