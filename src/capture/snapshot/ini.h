/* An .ini file of a snapshot as a list of entries. Names are compared without regard to case. */
#ifndef CT_CAPTURE_SNAPSHOT_INI_H
#define CT_CAPTURE_SNAPSHOT_INI_H

#include "capture/container.h"

struct ct_ini_entry {
    const char *section, *key, *value;
    unsigned line;
    unsigned section_number; /* tells sections of the same name apart */
    bool is_cut;             /* the line was too long to read whole */
};

struct ct_ini {
    const char *path;
    CT_VEC(struct ct_ini_entry) entries; /* free() its items; the text lives as long as the capture */
};

bool ct_ini_read(struct ct_container_state *self, const char *name, struct ct_ini *ini,
                 struct ct_error *error);

/* The last such entry, or NULL. */
const struct ct_ini_entry *ct_ini_find(const struct ct_ini *ini, const char *section, const char *key);

/* The same, but one that is absent, empty or cut is an error. */
const struct ct_ini_entry *ct_ini_require(const struct ct_ini *ini, const char *section, const char *key,
                                          struct ct_error *error);

bool ct_ini_number(const struct ct_ini *ini, const struct ct_ini_entry *entry, uint64_t *number,
                   struct ct_error *error);

/* Names the entry's line, and then PROBLEM. Returns false. */
bool ct_ini_fail(const struct ct_ini *ini, const struct ct_ini_entry *entry, const char *problem,
                 struct ct_error *error);

/* A file name as it was written, which may be with backslashes. NULL when memory runs out. */
const char *ct_snapshot_file_name(struct ct_container_state *self, const char *text, size_t length);

#endif
