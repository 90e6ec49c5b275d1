#include "analysis/follower.h"

static bool follow_slice(void *context, const struct ct_slice *slice, struct ct_error *error)
{
    (void)error; /* the follower has it */
    return ct_follow(context, slice);
}

bool ct_walk(struct ct_trace *trace, const struct ct_walk_options *options, ct_walk_visitor *visit,
             void *context, struct ct_error *error)
{
    struct ct_follower follower = {
        .options = {.stacks = options->stacks,
                    .resume_stacks = options->resume_stacks,
                    .visit = visit,
                    .context = context},
        .error = error,
    };
    bool done = ct_each_slice(trace, &options->session, follow_slice, &follower, error);
    ct_follower_free(&follower);
    return done;
}
