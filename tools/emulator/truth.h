/* What really ran while trace was on, worked out with no decoder. docs/testing.md describes the files. */
#ifndef TOOLS_EMULATOR_TRUTH_H
#define TOOLS_EMULATOR_TRUTH_H

#include "base/table.h"
#include "base/vec.h"
#include "run.h"

#include <stdio.h>

enum { HISTORY_DEPTH = 16 };

struct truth {
    const char *folder;
    uint64_t shadow_period; /* in a thread's traced instructions; 0 for no shadow stacks */
    FILE *shadow, *stacks;
};

struct thread_truth {
    uint32_t tid;
    uint64_t instructions;
    struct ct_table steps;      /* how often each block led to each address */
    struct ct_table call_sites; /* the depth of the stack at the latest call from each */
    CT_VEC(uint64_t) returns;   /* the shadow stack */
    size_t hidden_returns;      /* the oldest ones, pushed before trace last started */
    uint64_t history[HISTORY_DEPTH][2];
    uint64_t history_count;
};

void truth_open(struct truth *truth);
void truth_start_thread(struct thread_truth *thread, uint32_t tid);
/* Trace starts again: a decoder cannot know what came before. */
void truth_restart(struct thread_truth *thread);
/* BLOCK ran while traced. TARGET is where its branch went, or 0 if it took none. */
void truth_count(struct truth *truth, struct thread_truth *thread, const struct block *block,
                 uint64_t target);
/* BLOCK's branch went to TARGET, traced or not. */
void truth_follow(struct thread_truth *thread, const struct block *block, uint64_t target);
void truth_sample(struct truth *truth, struct thread_truth *thread, uint64_t ip);
/* Writes the totals and frees the threads' contents. */
void truth_close(struct truth *truth, struct thread_truth *threads, size_t count, uint64_t cycles);

#endif
