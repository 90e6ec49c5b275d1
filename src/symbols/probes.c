#include "symbols/probes.h"

#include <md5.h>

enum { DEEPEST_INLINING = 1024 };

enum probe_flags {
    KIND_MASK = 0x0f, /* 0 for a block */
    NAMES_SYMBOL = 0x20,
    HAS_DISCRIMINATOR = 0x40,
    IS_RELATIVE = 0x80, /* to the probe before it */
};

uint64_t ct_probe_guid(const char *name, size_t length)
{
    MD5_CTX context;
    uint8_t digest[MD5_DIGEST_LENGTH];
    MD5Init(&context);
    MD5Update(&context, (const uint8_t *)name, length);
    MD5Final(digest, &context);
    return ct_load(digest, sizeof(uint64_t));
}

bool ct_take_probed_function(struct ct_cursor *cursor, struct ct_probed_function *function)
{
    function->guid = ct_take_u64(cursor);
    function->checksum = ct_take_u64(cursor);
    function->name_length = ct_take_uleb(cursor);
    function->name = (const char *)ct_take(cursor, function->name_length);
    return !cursor->overrun;
}

struct reading {
    struct ct_cursor *cursor;
    struct ct_probe_group *group;
    uint64_t offset; /* of the latest probe */
};

static enum ct_probe_status take_probe(struct reading *reading, uint32_t scope)
{
    struct ct_cursor *cursor = reading->cursor;
    struct ct_probe probe = {.scope = scope, .number = (uint32_t)ct_take_uleb(cursor)};
    uint8_t flags = ct_take_u8(cursor);
    if (flags & IS_RELATIVE)
        reading->offset += (uint64_t)ct_take_sleb(cursor);
    else if (flags & NAMES_SYMBOL)
        reading->group->symbol = ct_take_u64(cursor);
    else
        return cursor->overrun ? CT_PROBES_DAMAGED : CT_PROBES_TOO_OLD;
    probe.offset = reading->offset;
    probe.is_call = flags & KIND_MASK;
    probe.discriminator = flags & HAS_DISCRIMINATOR ? (uint32_t)ct_take_uleb(cursor) : 0;
    if (cursor->overrun)
        return CT_PROBES_DAMAGED;
    return (flags & NAMES_SYMBOL) || CT_PUSH(reading->group->probes, probe) ? CT_PROBES_READ
                                                                            : CT_PROBES_NO_MEMORY;
}

static enum ct_probe_status take_scope(struct reading *reading, uint32_t caller, unsigned depth)
{
    struct ct_cursor *cursor = reading->cursor;
    struct ct_probe_group *group = reading->group;
    struct ct_probe_scope scope = {.caller = caller, .call = depth ? (uint32_t)ct_take_uleb(cursor) : 0};
    scope.guid = ct_take_u64(cursor);
    uint64_t probes = ct_take_uleb(cursor), inlinees = ct_take_uleb(cursor);
    uint32_t index = (uint32_t)group->scopes.count;
    if (cursor->overrun || depth > DEEPEST_INLINING || index == UINT32_MAX)
        return CT_PROBES_DAMAGED;
    if (!CT_PUSH(group->scopes, scope))
        return CT_PROBES_NO_MEMORY;
    if (!depth)
        group->symbol = scope.guid;
    enum ct_probe_status status = CT_PROBES_READ;
    for (; probes && status == CT_PROBES_READ; probes--)
        status = take_probe(reading, index);
    for (; inlinees && status == CT_PROBES_READ; inlinees--)
        status = take_scope(reading, index, depth + 1);
    return status;
}

enum ct_probe_status ct_take_probe_group(struct ct_cursor *cursor, struct ct_probe_group *group)
{
    group->scopes.count = group->probes.count = 0;
    return take_scope(&(struct reading){cursor, group, 0}, 0, 0);
}

void ct_probe_group_clear(struct ct_probe_group *group)
{
    free(group->scopes.items);
    free(group->probes.items);
    *group = (struct ct_probe_group){0};
}
