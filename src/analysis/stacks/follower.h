/* Follows slices on the caller's thread, to give each the state that it starts from. It gives each slice's
 * last branch its target, makes exceptions and the ends of trace into branches, and keeps each thread's
 * history and stack. It passes over steps by the summaries that the threads made of them. */
#ifndef CT_ANALYSIS_STACKS_FOLLOWER_H
#define CT_ANALYSIS_STACKS_FOLLOWER_H

#include "analysis/stacks/suspensions.h"
#include "analysis/stacks/threads.h"
#include "engine/session.h"

/* A zeroed one is stopped. */
struct ct_followed_lane {
    enum { CT_LANE_STOPPED, CT_LANE_ARRIVED, CT_LANE_AFTER_RANGE, CT_LANE_AFTER_EVENT } state;
    struct ct_branch pending; /* in the last two states, the branch that waits for its target */
    uint32_t previous_flags;  /* of the branch before it */
    struct ct_place place;
    struct ct_followed_thread *thread;
    struct ct_suspensions tasks;
    uint64_t switchless; /* instructions ahead, among which no return is into another task */
    /* An indirect branch that an interrupt followed before its target was traced, and the stack before it.
     * Its flags are 0 if there is none. */
    struct ct_branch hidden;
    const struct ct_call *hidden_stack;
    bool is_chained; /* the pending exception took the place of a return from another */
};

struct ct_follower_options {
    unsigned kept_branches; /* in each history */
    bool stacks;
    /* Or NULL. It gets every branch that is not within a slice, when the lane's place is still its source's.
     */
    bool (*take)(void *context, const struct ct_branch *branch, size_t depth);
    void *context;
};

/* A function that returns false has filled in the error. */
struct ct_follower {
    struct ct_follower_options options;
    struct ct_error *error;
    struct ct_session *session;
    struct ct_walker *walker;
    unsigned jobs;
    struct ct_summing *summings; /* by thread */
    struct ct_index calls;
    struct ct_stack stack;
    ct_words summary; /* of a slice that was cut */
    CT_VEC(struct ct_followed_lane) lanes;
    struct ct_followed_threads threads;
    const struct ct_slice *slice;
    struct ct_followed_lane *lane; /* the slice's */
};

/* Clear it even if this fails, after closing the session. */
bool ct_follower_init(struct ct_follower *follower, struct ct_session *session, unsigned jobs,
                      const struct ct_follower_options *options, struct ct_error *error);
void ct_follower_clear(struct ct_follower *follower);

/* Entering makes a slice the present one. Then comes its event, or else arriving at its steps and passing
 * them. Arriving may cut the slice. In between, the lane and its thread can be read. */
bool ct_follower_enter(struct ct_follower *follower, const struct ct_slice *slice);
bool ct_follow_event(struct ct_follower *follower);
bool ct_follower_arrive(struct ct_follower *follower);
bool ct_follower_pass(struct ct_follower *follower);

#endif
