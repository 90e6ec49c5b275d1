/* Lines of source files, for listings. A zeroed one is empty. */
#ifndef CT_FORMAT_REPORT_SOURCE_TEXT_H
#define CT_FORMAT_REPORT_SOURCE_TEXT_H

#include "base/table.h"

struct ct_source_texts {
    struct ct_table files;
};

/* A line, from 1, without its indentation and made printable. Empty if the file cannot be read or has no such
 * line. Equal paths must be the same pointer. */
const char *ct_source_text(struct ct_source_texts *texts, const char *path, uint32_t line);

void ct_source_texts_clear(struct ct_source_texts *texts);

#endif
