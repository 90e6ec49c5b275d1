#include "symbols/demangle.h"

#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

struct output {
    char *at, *end;
    jmp_buf overflow;
};

/* Back references let a short name stand for gigabytes, and a callback has no other way to stop that. */
static void append(const char *piece, size_t size, void *context)
{
    struct output *output = context;
    if (size >= (size_t)(output->end - output->at))
        longjmp(output->overflow, 1);
    output->at = mempcpy(output->at, piece, size);
}

static bool run(int (*demangler)(const char *, int, demangle_callbackref, void *), const char *name,
                const char *suffix, char *text)
{
    struct output output = {.at = text, .end = text + CT_SYMBOL_NAME_SIZE};
    if (setjmp(output.overflow))
        return false;
    if (!demangler(name, DMGL_PARAMS | DMGL_ANSI, append, &output))
        return false;
    append(suffix, strlen(suffix), &output);
    *output.at = '\0';
    return true;
}

/* What a compiler added to a Rust name, such as ".cold", which the demangler drops. LLVM's hash stays out. */
static const char *rust_suffix(const char *name)
{
    const char *suffix = strchr(name, '.');
    if (name[1] == 'Z') {
        /* An older name has dots of its own, and ends in a hash. */
        size_t ending = strlen("17h0123456789abcdefE");
        while (suffix && !((size_t)(suffix - name) > ending && strncmp(suffix - ending, "17h", 3) == 0))
            suffix = strchr(suffix + 1, '.');
    }
    bool is_hash =
        suffix && strncmp(suffix, ".llvm.", 6) == 0 && !suffix[6 + strspn(suffix + 6, "0123456789ABCDEF")];
    return suffix && !is_hash ? suffix : "";
}

const char *ct_demangle(const char *name, char text[CT_SYMBOL_NAME_SIZE])
{
    if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R' && name[1] != 'G'))
        return name;
    /* Rust's older names are valid C++ too. */
    bool demangled = run(rust_demangle_callback, name, rust_suffix(name), text) ||
                     run(cplus_demangle_v3_callback, name, "", text);
    return demangled ? text : name;
}
