/* Which fields script prints for an event: perf's defaults, changed by -F. */
#ifndef CT_FORMAT_SCRIPT_FIELDS_H
#define CT_FORMAT_SCRIPT_FIELDS_H

#include "capture/capture.h"

enum ct_script_field {
    CT_FIELD_COMM = 1 << 0,
    CT_FIELD_PID = 1 << 1,
    CT_FIELD_TID = 1 << 2,
    CT_FIELD_CPU = 1 << 3,
    CT_FIELD_TIME = 1 << 4,
    CT_FIELD_PERIOD = 1 << 5,
    CT_FIELD_EVENT = 1 << 6,
    CT_FIELD_FLAGS = 1 << 7,
    CT_FIELD_CALLINDENT = 1 << 8,
    CT_FIELD_IP = 1 << 9,
    CT_FIELD_ADDR = 1 << 10,
    CT_FIELD_SYM = 1 << 11,
    CT_FIELD_SYMOFF = 1 << 12,
    CT_FIELD_DSO = 1 << 13,
    CT_FIELD_DSOFF = 1 << 14,
    CT_FIELD_SRCLINE = 1 << 15,
    CT_FIELD_BRSTACK = 1 << 16,
    CT_FIELD_BRSTACKSYM = 1 << 17,
    CT_FIELD_BRSTACKOFF = 1 << 18,
    CT_FIELD_BRSTACKINSN = 1 << 19,
    CT_FIELD_BRSTACKINSNLEN = 1 << 20,
    CT_FIELD_BRSTACKDISASM = 1 << 21,
    CT_FIELD_INSNLEN = 1 << 22,
    CT_FIELD_INSN = 1 << 23,
    CT_FIELD_DISASM = 1 << 24,

    /* These follow from the event, and -F cannot name them. */
    CT_STYLE_BRANCH = 1 << 25,       /* "IP => ADDR" */
    CT_STYLE_ADDR_IS_CODE = 1 << 26, /* ADDR has a symbol and a dso */
    CT_STYLE_CHAIN = 1 << 27,        /* a call chain stands in for IP */

    CT_FIELDS_STACK = CT_FIELD_BRSTACK | CT_FIELD_BRSTACKSYM | CT_FIELD_BRSTACKOFF,
    CT_FIELDS_BLOCKS = CT_FIELD_BRSTACKINSN | CT_FIELD_BRSTACKINSNLEN | CT_FIELD_BRSTACKDISASM,
};

enum ct_event_class {
    CT_CLASS_HARDWARE,
    CT_CLASS_SOFTWARE,
    CT_CLASS_TRACEPOINT,
    CT_CLASS_RAW,
    CT_CLASS_BREAKPOINT,
    CT_CLASS_OTHER,
    CT_CLASSES,
};

struct ct_field_choice {
    struct ct_class_fields {
        uint32_t shown;
        uint32_t named; /* asked for, so that an event without them is an error */
        bool changed;
    } classes[CT_CLASSES];
};

bool ct_fields_parse(const char *const *lists, size_t count, struct ct_field_choice *choice,
                     struct ct_error *error);

/* The fields and style of EVENT's lines, but for CT_STYLE_CHAIN. What its samples lack is left out, unless it
 * was asked for and LENIENT is set. */
uint32_t ct_fields_for(const struct ct_field_choice *choice, const struct ct_perf_event *event, bool lenient);

/* Fails if a field was asked for that EVENT's samples lack. */
bool ct_fields_check(const struct ct_field_choice *choice, const struct ct_perf_event *event, bool lenient,
                     struct ct_error *error);

#endif
