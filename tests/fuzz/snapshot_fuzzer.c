/* Any files as a snapshot folder, each after a line "\f\fNAME"; or, without such lines, any bytes as an
 * archive. */
#include "support.h"

#include <ctype.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void empty_folder(void)
{
    glob_t files = {0};
    mkdir("folder", 0700);
    glob("folder/*", 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++)
        unlink(files.gl_pathv[i]);
    globfree(&files);
}

static void write_member(const uint8_t *at, const uint8_t *end)
{
    const uint8_t *name = at;
    while (at < end && at - name < 32 && (isalnum(*at) || (*at == '.' && at > name)))
        at++;
    if (at == name || at == end)
        return;
    char path[64];
    snprintf(path, sizeof path, "folder/%.*s", (int)(at - name), name);
    write_file(path, at + 1, (size_t)(end - at - 1));
}

static const char *write_input(const uint8_t *data, size_t size)
{
    const uint8_t *end = data + size, *mark = memmem(data, size, "\f\f", 2);
    if (mark != data) {
        write_file("input.tar", data, size);
        return "input.tar";
    }
    empty_folder();
    while (mark) {
        const uint8_t *start = mark + 2;
        mark = memmem(start, (size_t)(end - start), "\f\f", 2);
        write_member(start, mark ? mark : end);
    }
    return "folder";
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ct_error error = {0};
    struct ct_profile_input input = {.path = write_input(data, size)};
    struct ct_trace *trace = ct_trace_open(input.path, &fuzz_options, &error);
    if (!explained(trace, &error))
        return 0;
    decode_and_print(trace);
    explained(ct_archive(trace, "/dev/null", &error), &error);
    ct_trace_close(trace);
    struct ct_profile_options profile = {&input, 1, "counts", .output = "/dev/null"};
    explained(ct_profile(&profile, &fuzz_options, NULL, &error), &error);
    return 0;
}
