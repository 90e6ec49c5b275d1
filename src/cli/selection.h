/* The options that report and export share, which fill a ct_selection. */
#ifndef CT_CLI_SELECTION_H
#define CT_CLI_SELECTION_H

#include "cli.h"

#define CLI_SELECTION_OPTIONS(selection)                                                                     \
    {"itrace",                                                                                               \
     0,                                                                                                      \
     "OPTIONS",                                                                                              \
     "Take samples from the trace as perf does, and not every instruction",                                  \
     .optional = &(selection).itrace,                                                                        \
     .adds_up = true},                                                                                       \
        {"no-itrace", 0, NULL, "Take only the recorded samples", .flag = &(selection).no_itrace},            \
        {"weight",                                                                                           \
         0,                                                                                                  \
         "WHAT",                                                                                             \
         "What to count in the trace",                                                                       \
         .choice = (unsigned *)&(selection).weight,                                                          \
         .choices = (const char *const[]){"instructions", "cycles", "time", "calls", NULL}},                 \
        {"max-stack",                                                                                        \
         0,                                                                                                  \
         "N",                                                                                                \
         "Keep at most N frames of a call stack (default 1024)",                                             \
         .number = &(selection).max_stack,                                                                   \
         .positive = true},                                                                                  \
    {                                                                                                        \
        "no-inline", 0, NULL, "Leave inlined functions out of call stacks", .flag = &(selection).no_inline   \
    }

#endif
