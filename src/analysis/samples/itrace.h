/* perf's --itrace option. */
#ifndef CT_ANALYSIS_SAMPLES_ITRACE_H
#define CT_ANALYSIS_SAMPLES_ITRACE_H

#include "capture/capture.h"

enum { CT_ITRACE_MAX_SIZE = 1024 }; /* of a call chain or a branch stack, as in perf */

struct ct_itrace {
    bool instructions, branches, calls, returns, errors; /* i, b, c, r, e */
    bool callchain, last_branch;                         /* g, l */
    bool add_callchain, add_last_branch;                 /* G, L */
    bool timeless, time_from_trace;                      /* Z, T */
    uint64_t period;                                     /* in instructions */
    uint64_t skip;                                       /* s */
    unsigned callchain_size, last_branch_size;
};

/* The commands whose defaults for --itrace differ. */
enum ct_itrace_user { CT_ITRACE_SCRIPT, CT_ITRACE_REPORT, CT_ITRACE_INJECT };

/* TEXT is NULL when the option was not given, and empty when it was given bare. */
bool ct_itrace_parse(const char *text, enum ct_itrace_user user, const struct ct_capture *capture,
                     struct ct_itrace *itrace, struct ct_error *error);

#endif
