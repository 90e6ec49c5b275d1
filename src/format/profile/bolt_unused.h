/* BOLT builds no flow graph for a PLT, nor for an AArch64 function with a jump table or a computed goto. It
 * throws the runs in them away, and takes a tenth of such runs for a sign of the wrong binary. */
#ifndef CT_FORMAT_PROFILE_BOLT_UNUSED_H
#define CT_FORMAT_PROFILE_BOLT_UNUSED_H

#include "analysis/counts/counts.h"

/* Fills an empty list with that code, settled, each item from a start up to an end. It stays empty unless the
 * binary is at hand and was linked for BOLT, with its relocations. False when memory runs out. */
bool ct_find_code_bolt_skips(const struct ct_binary_counts *counts, struct ct_count_list *spans);

#endif
