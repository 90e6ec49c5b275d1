/* Files, console and exit status of the machine that runs the emulator, through semihosting. */
#ifndef DEMO_HOST_H
#define DEMO_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These stop the firmware if they fail. */
long host_create(const char *path);
void host_read_file(const char *path, void *bytes, size_t size);
void host_command_line(char *text, size_t capacity);

/* A ct_perf_file_callback whose context points to the result of host_create. */
bool host_write(void *handle, uint64_t offset, const void *bytes, size_t size);

/* Prints a line "NAME VALUE". */
void host_report(const char *name, uint64_t value);

_Noreturn void host_fail(const char *message);
_Noreturn void host_exit(int status);

#endif
