/* simpleperf notes where one function of each kernel module is, in the file and in memory. That places the
 * module's .text, which on Android follows sections whose size only the kernel knows. */
#include "capture/container.h"
#include "capture/perf/simpleperf_files.h"

bool ct_read_module_offsets(struct ct_container_state *self, struct ct_error *error)
{
    struct ct_simpleperf_files files = {0};
    bool done = ct_simpleperf_files_read(&files, &self->capture, error);
    CT_EACH (binary, self->capture.binaries) {
        const struct ct_simpleperf_file *file = ct_simpleperf_file(&files, binary->path);
        binary->text_offset =
            file && file->type == CT_SIMPLEPERF_MODULE && file->has_offset ? file->offset - file->address : 0;
    }
    ct_simpleperf_files_clear(&files);
    return done;
}
