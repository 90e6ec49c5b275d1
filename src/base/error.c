#include "base/error.h"

#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void ct_error_set(struct ct_error *error, enum ct_status status, const char *format, ...)
{
    char message[sizeof error->message]; /* an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ct_make_printable(message);
    memcpy(error->message, message, strlen(message) + 1);
    error->status = status;
}

void ct_error_set_errno(struct ct_error *error, const char *format, ...)
{
    int cause = errno;
    char subject[sizeof error->message - 128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(subject, sizeof subject, format, arguments);
    va_end(arguments);
    enum ct_status status = cause == ENOMEM  ? CT_ERROR_MEMORY
                            : cause == EPIPE ? CT_ERROR_CLOSED
                                             : CT_ERROR_SYSTEM;
    ct_error_set(error, status, "%s: %s", subject, strerror(cause));
}
