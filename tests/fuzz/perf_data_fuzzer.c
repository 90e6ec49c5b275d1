/* Any bytes as a perf.data, through each command that reads records. What inject writes must open again. */
#include "support.h"

static void inject(struct ct_trace *trace, const char *itrace)
{
    struct ct_error error = {0};
    if (!explained(ct_inject(trace, &(struct ct_inject_options){"output", itrace, .build_ids = true}, &error),
                   &error))
        return;
    struct ct_trace *written = ct_trace_open("output", &fuzz_options, &error);
    require(written);
    ct_trace_close(written);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ct_error error = {0};
    struct ct_trace *trace = ct_trace_open_memory(data, size, &fuzz_options, &error);
    if (!explained(trace, &error))
        return 0;
    decode_and_print(trace);
    explained(ct_buildid_list(trace, true, "/dev/null", &error), &error);
    explained(ct_archive(trace, "/dev/null", &error), &error);
    inject(trace, (const char *[]){NULL, "i100ibel4", "G4L4"}[size / 8 % 3]);
    ct_trace_close(trace);
    return 0;
}
