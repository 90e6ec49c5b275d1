/* How libcoretrail reports failure. It never prints, exits or aborts. */
#ifndef CORETRAIL_ERROR_H
#define CORETRAIL_ERROR_H

#define CT_API __attribute__((visibility("default")))

enum ct_status {
    CT_OK,
    CT_ERROR_USAGE,       /* the caller's options are wrong */
    CT_ERROR_SYSTEM,      /* a file could not be read or written */
    CT_ERROR_MEMORY,      /* memory ran out */
    CT_ERROR_FORMAT,      /* the input is damaged, or is not what it should be */
    CT_ERROR_UNSUPPORTED, /* the input is sound, but cannot give what was asked for */
    CT_ERROR_LIMIT,       /* the input passes a stated limit */
    CT_ERROR_EMPTY,       /* nothing came out; the message says why */
    CT_ERROR_CLOSED,      /* whoever read the output has gone away */
    CT_ERROR_CANCELLED,   /* a callback asked to stop */
};

/* Filled by any function that returns false or NULL. The message names the cause and the remedy, and holds no
 * control characters. */
struct ct_error {
    enum ct_status status;
    char message[1024];
};

#endif
