#include "engine/contradictions.h"

#include <inttypes.h>

/* Damaged trace and hardware faults contradict the right file too, but seldom. */
enum { FEWEST = 16, INSTRUCTIONS_FOR_EACH = 10000 };

/* A runtime may change code after it has logged it, and a snapshot's memory may have changed since. */
static bool is_unverified(const struct ct_binary *binary)
{
    return !binary->build_id.size && (binary->kind == CT_BINARY_USER || binary->kind == CT_BINARY_VDSO) &&
           !ct_is_jitted(binary);
}

bool ct_suspects_add(ct_suspects *suspects, struct ct_binary *binary)
{
    if (!is_unverified(binary))
        return true;
    if (!CT_REACH(*suspects, binary->number))
        return false;
    suspects->items[binary->number].binary = binary;
    suspects->items[binary->number].contradictions++;
    return true;
}

void ct_suspects_watch(ct_suspects *suspects, const struct ct_step *steps, size_t first, size_t end)
{
    for (size_t i = first; suspects->count && i < end; i++) {
        uint32_t number = steps[i].path->region->mapping.binary->number;
        if (number < suspects->count && suspects->items[number].binary)
            suspects->items[number].instructions += steps[i].path->instructions;
    }
}

bool ct_suspects_judge(const ct_suspects *suspects, struct ct_error *error)
{
    CT_EACH (suspect, *suspects)
        if (suspect->contradictions >= FEWEST &&
            suspect->contradictions > suspect->instructions / INSTRUCTIONS_FOR_EACH)
            return ct_fail(error, CT_ERROR_FORMAT,
                           "%s was recorded without a build ID, and the trace contradicts %s %" PRIu64
                           " times in %" PRIu64 " instructions, so that is not the file that ran; give "
                           "`symfs` a folder that has the right one, or none",
                           suspect->binary->path, ct_binary_local_path(suspect->binary),
                           suspect->contradictions, suspect->instructions);
    return true;
}
