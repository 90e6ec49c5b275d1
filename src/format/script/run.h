/* Sets script up, and prints the lines that are not samples. */
#ifndef CT_FORMAT_SCRIPT_RUN_H
#define CT_FORMAT_SCRIPT_RUN_H

#include <coretrail/script.h>

bool ct_write_script(struct ct_trace *trace, const struct ct_script_options *options, struct ct_error *error);

#endif
