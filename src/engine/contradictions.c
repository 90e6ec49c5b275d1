#include "engine/contradictions.h"

#include "protocol/protocols.h"

#include <inttypes.h>

/* Damaged trace and hardware faults contradict the right file too, but seldom. A probe does it more often. */
enum { FEWEST = 16, INSTRUCTIONS_FOR_EACH = 10000, INSTRUCTIONS_FOR_EACH_IN_IMAGE = 500 };

/* A runtime may change code after it has logged it, and a snapshot's memory may have changed since. Of bare
 * trace, the other protocols have been tried against the code as they were decoded. */
static bool is_unverified(const struct ct_capture *capture, const struct ct_binary *binary)
{
    if (capture->container == CT_CONTAINER_RAW)
        return !ct_decoder_for(capture->layout.units.items)->holds_trials;
    return !binary->build_id.size && (binary->kind == CT_BINARY_USER || binary->kind == CT_BINARY_VDSO) &&
           !ct_is_jitted(binary);
}

bool ct_suspects_add(ct_suspects *suspects, const struct ct_capture *capture, struct ct_binary *binary)
{
    if (!is_unverified(capture, binary))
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
    CT_EACH (suspect, *suspects) {
        if (suspect->contradictions < FEWEST)
            continue;
        bool is_image = suspect->binary->kind == CT_BINARY_MEMORY;
        if (suspect->contradictions <=
            suspect->instructions / (is_image ? INSTRUCTIONS_FOR_EACH_IN_IMAGE : INSTRUCTIONS_FOR_EACH))
            continue;
        if (is_image)
            return ct_fail(error, CT_ERROR_FORMAT,
                           "the trace contradicts %s %" PRIu64 " times in %" PRIu64
                           " instructions; give `raw.images` the very build that ran, and check the trace "
                           "unit's registers",
                           suspect->binary->path, suspect->contradictions, suspect->instructions);
        return ct_fail(error, CT_ERROR_FORMAT,
                       "%s was recorded without a build ID, and the trace contradicts %s %" PRIu64
                       " times in %" PRIu64 " instructions, so that is not the file that ran; give "
                       "`symfs` a folder that has the right one, or none",
                       suspect->binary->path, ct_binary_local_path(suspect->binary), suspect->contradictions,
                       suspect->instructions);
    }
    return true;
}
