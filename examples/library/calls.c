/* Prints every call in a perf.data, by name.
 * usage: calls PERF_DATA [BUILD_ID_CACHE] */
#include <coretrail/coretrail.h>
#include <stdio.h>

static const char *name_at(const struct ct_space *space, uint64_t address)
{
    struct ct_code_address code;
    if (!ct_space_resolve(space, address, &code))
        return "?";
    return code.symbol ? code.symbol : code.binary;
}

static bool print_calls(void *context, const struct ct_trace_sample *samples, size_t count)
{
    for (const struct ct_trace_sample *sample = samples; sample < samples + count; sample++)
        if (sample->flags == (CT_FLAG_BRANCH | CT_FLAG_CALL))
            fprintf(context, "%s -> %s\n", name_at(sample->space, sample->ip),
                    name_at(sample->space, sample->addr));
    return !ferror(context);
}

int main(int count, char **arguments)
{
    if (count < 2)
        return 2;
    struct ct_error error;
    struct ct_trace *trace =
        ct_trace_open(arguments[1], &(struct ct_open_options){.buildid_dir = arguments[2]}, &error);
    bool done = trace && ct_trace_samples(trace, &(struct ct_sample_options){.itrace = "c"}, print_calls,
                                          stdout, &error);
    for (size_t i = 0; trace && ct_trace_notice(trace, i); i++)
        fprintf(stderr, "%s\n", ct_trace_notice(trace, i));
    if (!done)
        fprintf(stderr, "%s\n", error.message);
    if (trace)
        ct_trace_close(trace);
    return !done;
}
