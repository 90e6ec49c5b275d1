/* Filling in a ct_error. Each function returns false, so that `return ct_fail(...)` reads well. */
#ifndef CT_BASE_ERROR_H
#define CT_BASE_ERROR_H

#include <coretrail/error.h>
#include <stdbool.h>

#define CT_PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

CT_PRINTF(3, 4) void ct_error_set(struct ct_error *error, enum ct_status status, const char *format, ...);
CT_PRINTF(2, 3) void ct_error_set_errno(struct ct_error *error, const char *format, ...);

/* Macros, so that static analysis sees the false. */
#define ct_fail(...) (ct_error_set(__VA_ARGS__), ct_failed())
#define ct_fail_errno(...)                                                                                   \
    (ct_error_set_errno(__VA_ARGS__), ct_failed()) /* appends ": " and errno's text                          \
                                                    */
#define ct_fail_memory(error)                                                                                \
    ct_fail(error, CT_ERROR_MEMORY, "out of memory; free some, or use fewer jobs (`jobs`)")

static inline bool ct_failed(void)
{
    return false;
}

#endif
