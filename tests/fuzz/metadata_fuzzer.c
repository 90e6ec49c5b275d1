/* Any bytes as the CoreSight metadata of a sound recording. They go ahead of its own, and so replace it. */
#include "capture/perf_layout.h"
#include "support.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { PIPE_HEADER_SIZE = 16 };
    struct ct_perf_record_header header = {CT_PERF_RECORD_AUXTRACE_INFO, 0, (uint16_t)(sizeof header + size)};
    if (sizeof header + size > UINT16_MAX)
        return 0;
    size_t carrier_size;
    uint8_t *carrier = read_file("carrier.data", &carrier_size), *file = malloc(carrier_size + header.size);
    require(file);
    uint8_t *end = mempcpy(mempcpy(file, carrier, PIPE_HEADER_SIZE), &header, sizeof header);
    memcpy(mempcpy(end, data, size), carrier + PIPE_HEADER_SIZE, carrier_size - PIPE_HEADER_SIZE);

    struct ct_error error = {0};
    struct ct_trace *trace = ct_trace_open_memory(file, carrier_size + header.size, &fuzz_options, &error);
    if (explained(trace, &error))
        decode_and_print(trace);
    ct_trace_close(trace);
    free(file);
    free(carrier);
    return 0;
}
