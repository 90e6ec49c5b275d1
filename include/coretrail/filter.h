/* Choosing which samples an output covers. */
#ifndef CORETRAIL_FILTER_H
#define CORETRAIL_FILTER_H

#include <stdint.h>

/* Each is written as perf's option of that name, and NULL accepts everything. A sample must pass all of them.
 * Lists are separated by commas; in a list of names, "file://PATH" stands for that file's lines. */
struct ct_filter_options {
    const char *time; /* "START,STOP" in seconds, either may be empty; several are separated by spaces */
    const char *cpus; /* "0,2-5" */
    const char *pids;
    const char *tids;
    const char *comms;
    const char *dsos;    /* paths, or their last parts */
    const char *symbols; /* names, or addresses written with 0x */
    const char *within;  /* names of functions: only what ran in calls of them, callees included */
    const char *parent;  /* the same, by an extended regular expression */
    uint64_t reserved[6];
};

#endif
