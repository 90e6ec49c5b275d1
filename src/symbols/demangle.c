#include "symbols/demangle.h"

#include <setjmp.h>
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

/* An older Rust name is valid C++ too, and ends in a hash. */
static bool may_be_rust(const char *name)
{
    return name[1] == 'R' || (name[1] == 'Z' && name[2] == 'N' && strstr(name, "17h"));
}

const char *ct_demangle(const char *name, char text[CT_SYMBOL_NAME_SIZE])
{
    if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R' && name[1] != 'G'))
        return name;
    bool demangled = (may_be_rust(name) && run(rust_demangle_callback, name, rust_suffix(name), text)) ||
                     run(cplus_demangle_v3_callback, name, "", text);
    return demangled ? text : name;
}

static bool is_plain(char letter)
{
    return (unsigned)((letter | 0x20) - 'a') < 26 || (unsigned)(letter - '0') < 10 || letter == '_';
}

/* A mangled name starts with its outer scopes, each a length and that many letters. Those that are plain are
 * printed as they stand, but for an anonymous namespace and Rust's hash. */
bool ct_may_print_as(const char *name, const char *printed)
{
    if (name[0] != '_' || name[1] != 'Z')
        return name[0] == '_' || name[0] == printed[0] || !is_plain(name[0]);
    const char *at = name + 2;
    while (*at && strchr("NKVRO", *at))
        at++;
    at += at[0] == 'S' && at[1] == 't' ? 2 : 0;
    while (*at > '0' && *at <= '9') {
        size_t length = 0, plain = 0;
        for (; *at >= '0' && *at <= '9' && length < CT_SYMBOL_NAME_SIZE; at++)
            length = length * 10 + (size_t)(*at - '0');
        while (plain < length && is_plain(at[plain]))
            plain++;
        if (plain < length || (length == 17 && *at == 'h') || strncmp(at, "_GLOBAL_", 8) == 0)
            break;
        if (!memmem(printed, strlen(printed), at, length))
            return false;
        at += length;
    }
    return true;
}
