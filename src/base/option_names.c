#include "base/option_names.h"

#include "base/vec.h"

#include <string.h>

static const struct {
    const char *field, *flag;
} options[] = {
    {"`allow_missing_shards`", "--allow-missing-shards"},
    {"`annotate`", "--annotate"},
    {"`binaries`", "--with-binary"},
    {"`binary`", "--binary"},
    {"`branch_history`", "--branch-history"},
    {"`branch_stack`", "-b"},
    {"`buildid_dir`", "--buildid-dir"},
    {"`call_graph`", "-g"},
    {"`children`", "--children"},
    {"`contexts`", "--contexts"},
    {"`cpus`", "--cpu"},
    {"`delta_time`", "--deltatime"},
    {"`event`", "--event"},
    {"`fields`", "-F"},
    {"`format`", "--format"},
    {"`gcc_version`", "--gcc-version"},
    {"`guest_vmlinux`", "--guestvmlinux"},
    {"`inputs`", "-i"},
    {"`itrace`", "--itrace"},
    {"`jobs`", "-j"},
    {"`max_calls`", "--max-calls"},
    {"`max_contexts`", "--max-contexts"},
    {"`max_stack`", "--max-stack"},
    {"`min_duration`", "--min-duration"},
    {"`no_itrace`", "--no-itrace"},
    {"`order`", "--order"},
    {"`output`", "-o"},
    {"`parent`", "--parent"},
    {"`path`", "-i"},
    {"`pids`", "--pid"},
    {"`raw.core`", "--core"},
    {"`raw.encoder`", "--raw-encoder"},
    {"`raw.register_file`", "--raw-register-file"},
    {"`raw.framing`", "--raw-framing"},
    {"`raw.images`", "--raw-image"},
    {"`raw.profile`", "--raw-profile"},
    {"`raw.protocol`", "--raw-protocol"},
    {"`raw.registers`", "--raw-registers"},
    {"`relative_time`", "--reltime"},
    {"`shard`", "--shard"},
    {"`sort`", "--sort"},
    {"`stack_event`", "profile --event"},
    {"`strict`", "--strict"},
    {"`strip`", "--strip"},
    {"`symfs`", "--symfs"},
    {"`tids`", "--tid"},
    {"`time`", "--time"},
    {"`vmlinux`", "--vmlinux"},
    {"`weight`", "--weight"},
    {"`within`", "--within"},
};

void ct_spell_with_flags(const char *message, char *text, size_t size)
{
    for (const char *end = text + size - 1; *message && text < end;) {
        size_t i = *message == '`' ? 0 : CT_LENGTH(options);
        while (i < CT_LENGTH(options) && strncmp(message, options[i].field, strlen(options[i].field)) != 0)
            i++;
        if (i == CT_LENGTH(options)) {
            *text++ = *message++;
        } else {
            text = mempcpy(text, options[i].flag, strnlen(options[i].flag, (size_t)(end - text)));
            message += strlen(options[i].field);
        }
    }
    *text = '\0';
}
