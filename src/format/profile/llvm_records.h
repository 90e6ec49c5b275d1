/* What stands at the top level of an LLVM sample profile, in either encoding. */
#ifndef CT_FORMAT_PROFILE_LLVM_RECORDS_H
#define CT_FORMAT_PROFILE_LLVM_RECORDS_H

#include "analysis/source/source_counts.h"

enum { CT_LLVM_WAS_INLINED = 1 }; /* an attribute of a context */

typedef CT_VEC(const struct ct_function_count *) ct_llvm_records;

/* Appends each out-of-line function or, with contexts, each one that has counts, before those that it called.
 * False when memory runs out. */
bool ct_list_llvm_records(const struct ct_source_counts *counts, ct_llvm_records *records);

/* How many of FUNCTION's inlinees belong inside its record. */
static inline size_t ct_llvm_nested_count(const struct ct_source_counts *counts,
                                          const struct ct_function_count *function)
{
    return counts->has_contexts ? 0 : function->inlinee_count;
}

#endif
