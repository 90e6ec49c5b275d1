#include "api/output.h"
#include "format/replay/remote.h"

#include <coretrail/replay.h>

bool ct_replay(struct ct_trace *trace, const struct ct_filter_options *filter,
               void (*ready)(const struct ct_trace *trace), struct ct_error *error)
{
    static const struct ct_filter_options everything;
    if (!ct_require_whole(trace, error))
        return false;
    struct ct_tape tape;
    bool done = ct_tape_fill(&tape, trace, filter ? filter : &everything, error) &&
                ct_trace_accept_losses(trace, error);
    if (done && ready)
        ready(trace);
    done = done && ct_serve_debugger(&tape, stdin, stdout, error);
    ct_tape_clear(&tape);
    return done;
}
