/* Files from the servers in DEBUGINFOD_URLS. Without that variable nothing is loaded or sent. */
#ifndef CT_IMAGE_DEBUGINFOD_H
#define CT_IMAGE_DEBUGINFOD_H

#include "capture/capture.h"

enum ct_debuginfod_kind { CT_DEBUGINFOD_EXECUTABLE, CT_DEBUGINFOD_DEBUG_FILE };

/* The path of the downloaded file, which the caller frees, or NULL. */
char *ct_debuginfod_find(const struct ct_build_id *id, enum ct_debuginfod_kind kind);

#endif
