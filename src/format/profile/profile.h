#ifndef CT_FORMAT_PROFILE_PROFILE_H
#define CT_FORMAT_PROFILE_PROFILE_H

#include <coretrail/profile.h>

/* The work of ct_profile() and ct_merge(). */
bool ct_make_profile(const struct ct_profile_options *options, bool is_merge,
                     const struct ct_open_options *open, struct ct_profile_summary *summary,
                     struct ct_error *error);

#endif
