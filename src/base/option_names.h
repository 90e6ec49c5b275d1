/* A message names an option by its field, as in `buildid_dir`. The program shows the flag that sets it. */
#ifndef CT_BASE_OPTION_NAMES_H
#define CT_BASE_OPTION_NAMES_H

#include <stddef.h>

/* Copies as much of MESSAGE as fits in SIZE bytes, which is not 0, with flags in place of fields. */
void ct_spell_with_flags(const char *message, char *text, size_t size);

#endif
