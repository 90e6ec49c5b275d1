#include "format/profile/profile.h"

static const struct ct_profile_options defaults;

bool ct_profile(const struct ct_profile_options *options, const struct ct_open_options *open,
                struct ct_profile_summary *summary, struct ct_error *error)
{
    return ct_make_profile(options ? options : &defaults, false, open, summary, error);
}

bool ct_merge(const struct ct_profile_options *options, const struct ct_open_options *open,
              struct ct_profile_summary *summary, struct ct_error *error)
{
    return ct_make_profile(options ? options : &defaults, true, open, summary, error);
}
