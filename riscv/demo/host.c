#include "demo/host.h"

enum operation { OPEN = 1, PRINT = 4, WRITE = 5, READ = 6, SEEK = 10, COMMAND_LINE = 0x15, EXIT = 0x18 };
enum { MODE_READ = 1, MODE_WRITE = 5, APPLICATION_EXIT = 0x20026 };

/* The emulator looks for these three instructions, uncompressed and on one page. */
static long semihost(enum operation operation, const void *argument)
{
    register long a0 __asm__("a0") = operation;
    register const void *a1 __asm__("a1") = argument;
    __asm__ volatile(".balign 16; .option push; .option norvc\n"
                     "slli zero, zero, 31; ebreak; srai zero, zero, 7\n"
                     ".option pop"
                     : "+r"(a0)
                     : "r"(a1)
                     : "memory");
    return a0;
}

static long open_file(const char *path, uintptr_t mode)
{
    size_t length = 0;
    while (path[length])
        length++;
    long handle = semihost(OPEN, (uintptr_t[]){(uintptr_t)path, mode, length});
    if (handle < 0) {
        semihost(PRINT, path);
        host_fail(": cannot open it in the emulator's working folder");
    }
    return handle;
}

long host_create(const char *path)
{
    return open_file(path, MODE_WRITE);
}

void host_read_file(const char *path, void *bytes, size_t size)
{
    if (semihost(READ, (uintptr_t[]){(uintptr_t)open_file(path, MODE_READ), (uintptr_t)bytes, size}))
        host_fail("a file is shorter than expected");
}

void host_command_line(char *text, size_t capacity)
{
    if (semihost(COMMAND_LINE, (uintptr_t[]){(uintptr_t)text, capacity}))
        host_fail("the firmware's path is too long; build it in a folder with a shorter one");
}

bool host_write(void *handle, uint64_t offset, const void *bytes, size_t size)
{
    uintptr_t file = (uintptr_t)(*(long *)handle);
    return !semihost(SEEK, (uintptr_t[]){file, offset}) &&
           !semihost(WRITE, (uintptr_t[]){file, (uintptr_t)bytes, size});
}

void host_report(const char *name, uint64_t value)
{
    char text[24] = {[22] = '\n'}, *start = text + 22;
    do
        *--start = (char)('0' + value % 10);
    while (value /= 10);
    *--start = ' ';
    semihost(PRINT, name);
    semihost(PRINT, start);
}

void host_fail(const char *message)
{
    semihost(PRINT, message);
    semihost(PRINT, "\n");
    host_exit(1);
}

void host_exit(int status)
{
    for (;;)
        semihost(EXIT, (uintptr_t[]){APPLICATION_EXIT, (uintptr_t)status});
}
