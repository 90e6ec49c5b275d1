/* The writers of one binary's profile, in each consumer's format. */
#ifndef CT_FORMAT_PROFILE_FORMATS_H
#define CT_FORMAT_PROFILE_FORMATS_H

#include "analysis/source/source_counts.h"
#include "base/writer.h"

/* BOLT's pre-aggregated profile. False when memory runs out. */
bool ct_write_bolt(struct ct_writer *writer, const struct ct_binary_counts *counts);

/* The text input of create_gcov and create_llvm_prof. */
bool ct_write_autofdo(struct ct_writer *writer, const struct ct_binary_counts *counts);

/* llvm-profgen's unsymbolized profile, for --use-offset=0. */
bool ct_write_llvm_ranges(struct ct_writer *writer, const struct ct_binary_counts *counts);

/* LLVM's text sample profile. */
void ct_write_llvm_profile(struct ct_writer *writer, const struct ct_source_counts *counts);

/* GCC's .afdo, version 2. */
void ct_write_gcc_profile(struct ct_writer *writer, const struct ct_source_counts *counts);

#endif
