/* What the fuzz targets share. They run in a scratch folder that seeds.py has filled, and write files there.
 */
#ifndef FUZZ_SUPPORT_H
#define FUZZ_SUPPORT_H

#include <coretrail/coretrail.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool holds)
{
    if (!holds)
        abort();
}

/* One thread, and the binaries of the seeds. */
extern const struct ct_open_options fuzz_options;

void write_file(const char *path, const void *bytes, size_t size);

/* The caller frees it. It has no byte to spare, so that a sanitizer sees a read past its end. */
uint8_t *read_file(const char *path, size_t *size);

/* Runs info, dump, stat, script, and export or report on TRACE. Any may fail, but must say why. */
void decode_and_print(struct ct_trace *trace);

/* Returns DONE. A failure must have a message, which is safe on a terminal. */
bool explained(bool done, const struct ct_error *error);

#endif
