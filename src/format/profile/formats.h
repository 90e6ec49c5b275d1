/* The writers of a profile, in each consumer's format. Each returns false when memory runs out. */
#ifndef CT_FORMAT_PROFILE_FORMATS_H
#define CT_FORMAT_PROFILE_FORMATS_H

#include "analysis/counts/layout.h"
#include "analysis/source/source_counts.h"
#include "base/writer.h"

/* A profile, with everything done that could fail for want of a binary or its debug information. Each format
 * fills the parts that it needs. */
struct ct_draft {
    struct ct_binary_counts *entry;
    struct ct_source_counts source;
    struct ct_names known_functions; /* those that the profile has, and those that did not run */
    struct ct_code_layout layout;
    uint64_t attributed; /* instructions */
};

typedef bool ct_draft_writer(struct ct_writer *writer, const struct ct_draft *draft);

/* These need only the entry. */
ct_draft_writer ct_write_bolt;        /* BOLT's pre-aggregated profile */
ct_draft_writer ct_write_autofdo;     /* the text input of create_gcov and create_llvm_prof */
ct_draft_writer ct_write_llvm_ranges; /* llvm-profgen's unsymbolized profile, for --use-offset=0 */

/* These need the source counts. */
ct_draft_writer ct_write_llvm_profile; /* LLVM's text sample profile */
ct_draft_writer ct_write_llvm_binary;  /* its extended binary one, with the known functions */
ct_draft_writer ct_write_gcc_profile;  /* GCC's .afdo */

/* These need the layout. */
ct_draft_writer ct_write_function_order;
ct_draft_writer ct_write_propeller_compiler;
ct_draft_writer ct_write_propeller_linker;

#endif
