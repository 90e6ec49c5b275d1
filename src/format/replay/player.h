/* Moves along a tape as gdb asks, and tells what frames a thread has there. */
#ifndef CT_FORMAT_REPLAY_PLAYER_H
#define CT_FORMAT_REPLAY_PLAYER_H

#include "analysis/calls/tape.h"

struct ct_played_frame {
    uint64_t address;
    bool is_interrupted;
};

/* Set the first three in a zeroed one. */
struct ct_player {
    struct ct_tape *tape;
    /* By thread, zeroed. Each is at its next instruction from there, or else at its last. A step moves only
     * one, so that gdb's steps off breakpoints hide nothing that others do. */
    uint64_t *points;
    uint64_t interruption; /* the address of the frame between a handler and what it interrupted */
    uint32_t thread;       /* that stopped */
    enum { CT_RAN, CT_RAN_BACK, CT_RAN_TO_RESUMPTION, CT_STEPPED, CT_STEPPED_BACK } move;
    CT_VEC(uint64_t) breakpoints;
    CT_VEC(struct ct_played_frame) frames; /* newest first */
    bool is_thumb;
};

/* These return false at an end of the history. A step forwards goes on while it stays in SIZE bytes at START.
 */
bool ct_player_run(struct ct_player *player, bool backwards);
bool ct_player_step(struct ct_player *player, uint32_t thread, uint64_t start, uint64_t size);
bool ct_player_step_back(struct ct_player *player, uint32_t thread);

/* Sets the last two fields. False when memory runs out. */
bool ct_player_view(struct ct_player *player, uint32_t thread);

/* What is at ADDRESS, if that is the same all the time. */
struct ct_cursor ct_player_memory(const struct ct_player *player, uint64_t address);

#endif
