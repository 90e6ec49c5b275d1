/* A window of trace starts among frames that it did not see begin. Its returns show some of them, and the
 * call chain of the sample that ends it shows the rest. So its moves wait until then. */
#ifndef CT_ANALYSIS_COUNTS_OUTER_FRAMES_H
#define CT_ANALYSIS_COUNTS_OUTER_FRAMES_H

#include "analysis/counts/context_moves.h"
#include "analysis/stacks/follower.h"

/* Its binary is NULL if the code is not available. */
struct ct_own_place {
    struct ct_binary *binary;
    uint64_t address;
};

/* A zeroed one is empty. Functions return false when memory runs out. */
struct ct_waiting_window {
    CT_VEC(struct ct_move) moves;
    /* Where it started, and then the return address of each outer frame, the innermost first. */
    CT_VEC(struct ct_own_place) places;
};

bool ct_window_add_place(struct ct_waiting_window *window, struct ct_code_point point);

/* Adds the frames of SAMPLE's call chain that lie outside THREAD's stack, if the two agree. */
bool ct_window_add_chain(struct ct_waiting_window *window, const struct ct_followed_thread *thread,
                         const struct ct_sample *sample);

/* Gives the empty STACK the outer frames, counts the moves, and leaves the window as a zeroed one. */
bool ct_window_count(struct ct_waiting_window *window, struct ct_move_counts *moves,
                     struct ct_context_stack *stack);

#endif
