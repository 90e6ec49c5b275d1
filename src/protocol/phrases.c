#include "protocol/phrases.h"

#include "protocol/bits.h"

/* A return ends a path, and the atoms after it would only make twins. */
enum { RETURN_STACK_ATOMS = 6 };

/* How far the phrases have been followed. */
struct progress {
    uint32_t atom;
    size_t target, reading;
};

static inline uint32_t phrase_end(const struct ct_phrases *phrases, size_t target)
{
    return target < phrases->target_count ? phrases->ends[target].atoms : phrases->end_atom;
}

/* A long phrase is cut after a taken branch, where a run starts, so that paths meet again. */
static inline uint64_t next_atoms(const uint8_t *bits, uint32_t at, uint32_t left, unsigned most)
{
    if (__builtin_expect(left <= most, true))
        return ct_bits_at(bits, at, left) | 1ULL << left;
    uint64_t atoms = ct_bits_at(bits, at, most);
    return atoms | (atoms ? 2ULL << ct_atom_count(atoms) : 1ULL << most);
}

/* What the fast path keeps in registers. */
struct runner {
    uint64_t start, size, to_position; /* of the window */
    const struct ct_region *region;
    uint64_t position;
};

static inline void move_into(struct runner *runner, const struct ct_code_window *window, uint64_t address)
{
    *runner = (struct runner){window->start, window->size, window->to_position, window->region,
                              address + window->to_position};
}

/* False if the code there is not available. */
static inline bool jump(struct runner *runner, const struct ct_recorder *recorder, uint64_t address)
{
    runner->position = address + runner->to_position;
    if (__builtin_expect(address - runner->start < runner->size, true))
        return true;
    const struct ct_code_window *window =
        ct_walker_window(recorder->walker, recorder->place.space, address, runner->region->mode);
    if (window)
        move_into(runner, window, address);
    return window;
}

/* Adds steps from STEP on until something needs care, and returns their end. Sets *JUMPED to where the last
 * one's indirect branch went, if it has gone on that far. */
static inline __attribute__((always_inline)) struct ct_step *
run(const struct ct_flow *flow, const struct ct_phrases *phrases, struct progress *progress,
    struct runner runner, struct ct_step *step, uint64_t *jumped, bool has_return_stack)
{
    struct ct_recorder *recorder = flow->recorder;
    const struct ct_index_slots *slots = ct_index_slots(&recorder->walker->code->paths);
    uint64_t mask = ct_flow_address_mask(flow), instructions = recorder->log->instructions, taken = 0;
    size_t target = progress->target;
    uint32_t at = progress->atom;
    for (uint32_t end = phrase_end(phrases, target); at < end;) {
        struct ct_key key = {
            runner.position,
            next_atoms(phrases->bits, at, end - at, has_return_stack ? RETURN_STACK_ATOMS : CT_PATH_ATOMS)};
        const struct ct_path *path = ct_slots_find(slots, key);
        if (__builtin_expect(!path, false))
            path = ct_walk_path(recorder->walker, runner.region, key);
        if (__builtin_expect(path->outcome > CT_NEEDS_TARGET, false)) {
            *jumped = runner.position - runner.to_position;
            break;
        }
        *step++ = (struct ct_step){path, runner.start, instructions};
        instructions += path->instructions;
        taken += path->taken;
        if (has_return_stack)
            ct_flow_push_returns(flow->state, step - 1);
        if (__builtin_expect(path->outcome == CT_NEEDS_TARGET && path->atoms_used == end - at, true)) {
            /* The same as adding the path's atoms, but the next lookup need not wait for this one. */
            __asm__("" : "+r"(end));
            at = end;
            if (target == phrases->target_count || (end = phrase_end(phrases, target + 1)) == at ||
                !jump(&runner, recorder, phrases->targets[target] & mask))
                break;
            target++;
            continue;
        }
        at += path->atoms_used;
        if (path->outcome == CT_GOES_ON)
            runner.position = runner.start + runner.to_position + (uint32_t)path->next;
        else if (has_return_stack && flow->state->return_count &&
                 jump(&runner, recorder, ct_flow_newest_return(flow->state) & mask))
            ct_flow_pop_return(flow->state);
        else
            break;
    }
    progress->atom = at;
    progress->target = target;
    recorder->taken_branches += taken;
    return step;
}

static inline void log_reading(struct ct_recorder *recorder, const struct ct_reading *reading,
                               uint64_t instructions)
{
    if (reading->kind == CT_READING_TIMESTAMP)
        ct_log_timestamp(recorder, instructions, reading->value);
    else if (reading->kind == CT_READING_CYCLES)
        ct_log_cycles(recorder, instructions, reading->value);
    else
        recorder->marker = instructions + 1;
}

/* Logs the readings among the atoms of some steps, which start at the atom FIRST. Each has a range. */
static void log_readings(struct ct_recorder *recorder, const struct ct_phrases *phrases,
                         struct progress *progress, uint32_t first, const struct ct_step *steps,
                         struct ct_atom_steps *room)
{
    typedef uint16_t eight __attribute__((vector_size(16), aligned(2), may_alias));
    _Static_assert(CT_PATH_ATOMS <= 16, "two vectors cover a step");
    for (uint16_t step = 0; first < progress->atom; first += steps[step++].path->atoms_used) {
        eight *atoms = (eight *)&room->step_of_atom[first];
        atoms[0] = atoms[1] = (eight){0} + step;
        room->first_atom_of_step[step] = (uint16_t)first;
    }
    const struct ct_reading *reading = phrases->readings + progress->reading,
                            *end = phrases->readings + phrases->reading_count;
    for (; reading < end && reading->atoms < progress->atom; reading++) {
        unsigned step = room->step_of_atom[reading->atoms];
        unsigned range = reading->atoms - room->first_atom_of_step[step];
        log_reading(recorder, reading, steps[step].before + steps[step].path->ranges[range].before);
    }
    progress->reading = (size_t)(reading - phrases->readings);
}

static void follow_quickly(const struct ct_flow *flow, const struct ct_phrases *phrases,
                           struct progress *progress, struct ct_atom_steps *room)
{
    struct ct_recorder *recorder = flow->recorder;
    struct ct_log *log = recorder->log;
    uint64_t address = flow->state->address & ct_flow_address_mask(flow);
    uint32_t first_atom = progress->atom;
    const struct ct_code_window *window = ct_recorder_enter(recorder, address, ct_flow_mode(flow));
    recorder->walker->failed |= !CT_RESERVE(log->steps, phrases->end_atom - first_atom);
    if (!window || ct_recorder_failed(recorder))
        return;
    struct runner runner;
    move_into(&runner, window, address);
    struct ct_step *first = log->steps.items + log->steps.count;
    uint64_t jumped = UINT64_MAX;
    const struct ct_step *end = flow->rules->return_stack
                                    ? run(flow, phrases, progress, runner, first, &jumped, true)
                                    : run(flow, phrases, progress, runner, first, &jumped, false);
    if (end == first)
        return;
    ct_recorder_leave(recorder, end - 1);
    ct_flow_moved(flow);
    if (jumped != UINT64_MAX) {
        flow->state->position = CT_POSITION_KNOWN;
        flow->state->address = jumped;
    }
    if (progress->reading < phrases->reading_count)
        log_readings(recorder, phrases, progress, first_atom, first, room);
}

/* Takes one address, or the atoms of one step. */
static void follow_carefully(const struct ct_flow *flow, const struct ct_phrases *phrases,
                             struct progress *progress)
{
    uint32_t end = phrase_end(phrases, progress->target);
    if (progress->reading < phrases->reading_count)
        end = CT_MIN(end, phrases->readings[progress->reading].atoms);
    if (progress->atom < end)
        progress->atom += ct_flow_step(
            flow, next_atoms(phrases->bits, progress->atom, end - progress->atom, CT_PATH_ATOMS));
    else
        flow->rules->take_target(flow, phrases->targets[progress->target++]);
}

static void catch_up(const struct ct_flow *flow, const struct ct_phrases *phrases, struct progress *progress)
{
    for (const struct ct_reading *reading;
         progress->reading < phrases->reading_count &&
         (reading = &phrases->readings[progress->reading])->atoms <= progress->atom;
         progress->reading++)
        log_reading(flow->recorder, reading, flow->recorder->log->instructions);
}

void ct_follow_phrases(const struct ct_flow *flow, const struct ct_phrases *phrases,
                       struct ct_atom_steps *room)
{
    for (struct progress progress = {.atom = phrases->first_atom}; !ct_recorder_failed(flow->recorder);) {
        catch_up(flow, phrases, &progress);
        if (ct_flow_is_plain(flow) && progress.atom < phrase_end(phrases, progress.target))
            follow_quickly(flow, phrases, &progress, room);
        catch_up(flow, phrases, &progress);
        if (progress.atom == phrases->end_atom && progress.target == phrases->target_count)
            return;
        follow_carefully(flow, phrases, &progress);
    }
}
