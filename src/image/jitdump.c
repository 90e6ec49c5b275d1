#include "image/jitdump.h"

#include "base/search.h"

#include <fnmatch.h>

enum { MAGIC = 0x4a695444, HEADER_SIZE = 40, RECORD_HEADER_SIZE = 16, CODE_LOAD = 0, CODE_MOVE = 1 };

bool ct_is_jitdump_path(const char *path)
{
    const char *name = strstr(path, "/jit-");
    return name && fnmatch("*/jit-[0-9]*.dump", name, 0) == 0;
}

bool ct_is_jitdump(const uint8_t *bytes, size_t size)
{
    return size >= HEADER_SIZE && ct_load(bytes, 4) == MAGIC;
}

/* Code that moves may be changed on the way, so its new place counts as taken by something unknown. */
static bool add_record(struct ct_jitdump *dump, uint32_t type, struct ct_cursor body)
{
    if (type != CODE_LOAD && type != CODE_MOVE)
        return true;
    ct_take(&body, type == CODE_LOAD ? 16 : 24); /* the process, the thread and other addresses */
    uint64_t start = ct_take_u64(&body), size = ct_take_u64(&body);
    struct ct_jit_function function = {start, start + size, NULL, NULL};
    ct_take(&body, sizeof(uint64_t)); /* its number */
    if (type == CODE_LOAD) {
        function.name = ct_take_text(&body);
        function.code = size <= ct_cursor_left(&body) ? body.end - size : NULL;
    }
    return body.overrun || function.end <= start || CT_PUSH(dump->functions, function);
}

static bool is_repeat(const struct ct_jit_function *a, const struct ct_jit_function *b)
{
    return a->start == b->start && a->end == b->end && a->code && b->code &&
           memcmp(a->code, b->code, (size_t)(a->end - a->start)) == 0;
}

/* Of functions at one address, the first logged comes first. */
static int compare_functions(const void *left, const void *right)
{
    const struct ct_jit_function *a = left, *b = right;
    return a->start != b->start ? CT_COMPARE(a->start, b->start)
                                : CT_COMPARE((uintptr_t)a->code, (uintptr_t)b->code);
}

static void drop_overlaps(struct ct_jitdump *dump)
{
    struct ct_jit_function *functions = dump->functions.items;
    size_t count = dump->functions.count, kept = 0;
    for (size_t first = 0, next; first < count; first = next) {
        bool is_sure = functions[first].code;
        uint64_t end = functions[first].end;
        for (next = first + 1; next < count && functions[next].start < end; next++) {
            is_sure = is_sure && is_repeat(&functions[first], &functions[next]);
            end = CT_MAX(end, functions[next].end);
        }
        if (is_sure)
            functions[kept++] = functions[first];
    }
    dump->functions.count = kept;
}

bool ct_jitdump_read(struct ct_jitdump *dump, const uint8_t *bytes, size_t size)
{
    if (!ct_is_jitdump(bytes, size))
        return true;
    struct ct_cursor rest = ct_cursor_over(bytes, size);
    dump->machine = (uint16_t)ct_load(bytes + 12, 4);
    ct_take(&rest, ct_load(bytes + 8, 4));
    for (const uint8_t *header; (header = ct_take(&rest, RECORD_HEADER_SIZE));) {
        uint64_t body_size = ct_load(header + 4, 4) - RECORD_HEADER_SIZE;
        const uint8_t *body = ct_take(&rest, body_size);
        if (body &&
            !add_record(dump, (uint32_t)ct_load(header, 4), ct_cursor_over(body, (size_t)body_size))) {
            dump->functions.count = 0;
            return false;
        }
    }
    CT_SORT(dump->functions, compare_functions);
    drop_overlaps(dump);
    return true;
}

const uint8_t *ct_jitdump_code(const struct ct_jitdump *dump, uint64_t address, size_t *available)
{
    const struct ct_jit_function *function =
        CT_SPAN_AT(dump->functions.items, dump->functions.count, address);
    *available = function ? (size_t)(function->end - address) : 0;
    return function ? function->code + (address - function->start) : NULL;
}
