/* Any text as --itrace, and what it then makes of a sound recording. */
#include "support.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *itrace = strndup((const char *)data, size);
    struct ct_error error = {0};
    struct ct_trace *trace = ct_trace_open("carrier.data", &fuzz_options, &error);
    require(itrace && trace);
    explained(ct_script(trace, &(struct ct_script_options){"/dev/null", .itrace = itrace}, &error), &error);
    explained(ct_inject(trace, &(struct ct_inject_options){"/dev/null", .itrace = itrace}, &error), &error);
    ct_trace_close(trace);
    free(itrace);
    return 0;
}
