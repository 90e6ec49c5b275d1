#include "protocol/phrases.h"

#include "protocol/bits.h"

/* A return ends a path, and the atoms after it would only make twins. */
enum { RETURN_STACK_ATOMS = 6 };

/* How far the phrases have been followed. */
struct progress {
    uint32_t atom;
    size_t target, reading;
    bool has_starts;
};

static inline uint32_t phrase_end(const struct ct_phrases *phrases, size_t target)
{
    return target < phrases->target_count ? phrases->ends[target].atoms : phrases->end_atom;
}

/* A long phrase is cut after a taken branch, where a run starts, so that paths meet again. */
static inline uint64_t next_atoms(const uint8_t *bits, uint32_t at, uint32_t left, unsigned most)
{
    uint64_t atoms = ct_bits_at(bits, at, CT_MIN(left, most)), end = 1ULL << CT_MIN(left, most);
    return atoms | (left > most && atoms ? 2ULL << ct_atom_count(atoms) : end);
}

/* The most atoms, if so few of them are N that there cannot be many such paths; else 0. */
static inline uint64_t atoms_of_loop(const uint8_t *bits, uint32_t at)
{
    uint64_t atoms = ct_bits_at(bits, at, CT_MOST_ATOMS), end = 1ULL << CT_MOST_ATOMS;
    uint64_t untaken = atoms ^ (end - 1);
    untaken &= untaken - 1;
    return untaken & (untaken - 1) || atoms < end / 2 ? 0 : atoms | end;
}

/* What differs between the loops that the compiler makes. */
struct variant {
    bool has_return_stack, tells_targets, has_atom_per_instruction;
};

#define NOWHERE UINT64_MAX /* the position of code that is not available */

static const struct ct_code_window *window_of(const struct ct_flow *flow, uint64_t address)
{
    return ct_walker_window(flow->recorder->walker, flow->recorder->place.space, address, ct_flow_mode(flow));
}

static const struct ct_path no_path;

/* Works out where each phrase after the FIRST starts, and guesses its path. A lookup takes two cache misses,
 * one after the other, so each is asked for a whole window before it is needed. A long phrase gets no valid
 * key. */
static inline __attribute__((always_inline)) void
find_starts_with(const struct ct_flow *flow, const struct ct_phrases *phrases, size_t first,
                 struct ct_code_window window, struct ct_phrase_start *starts, bool tells_targets)
{
    const struct ct_index_slots slots = *ct_index_slots(&flow->recorder->walker->code->paths);
    const uint8_t *bits = phrases->bits;
    const uint64_t *targets = phrases->targets, mask = ct_flow_address_mask(flow);
    const struct ct_hop *ends = phrases->ends;
    struct ct_phrase_start *start = starts + first, *last = starts + phrases->target_count;
    struct ct_code_window earlier = {0};
    uint64_t position = 0;
    for (size_t i = first, at = phrase_end(phrases, first); start < last; at = ends[i++].atoms, start++) {
        size_t count = ends[i].atoms - at;
        uint64_t address = targets[i] & mask, end = 1ULL << count % 64;
        struct ct_key key = {position, (ct_load(bits + at / 8, 8) >> at % 8 & (end - 1)) | end};
        if (__builtin_expect(address - window.start >= window.size, false)) {
            /* Most crossings go back to where the last came from. */
            struct ct_code_window left = window;
            const struct ct_code_window *other =
                address - earlier.start < earlier.size ? &earlier : window_of(flow, address);
            window = other ? *other : (struct ct_code_window){.to_position = NOWHERE - address};
            count = other ? count : SIZE_MAX;
            earlier = left;
        }
        position = address + window.to_position;
        key.second = (key.second | (tells_targets ? ct_ask_towards(position) : 0)) &
                     -(uint64_t)(count <= CT_PATH_ATOMS);
        start->key.second = key.second;
        __builtin_prefetch(ct_home_slot(&slots, start->hash = ct_key_hash(key)));
        start[1].key.first = position;
        start[1].bias = window.start;
    }
    last->guess = &no_path;
    last[1].key.first = NOWHERE;
    bool reads_ranges = phrases->reading_count;
    for (start = starts + first + 1; start < last; start++) {
        const struct ct_path *guess = ct_slots_guess(&slots, start->hash);
        __builtin_prefetch(start->guess = guess ? guess : &no_path);
        if (reads_ranges)
            __builtin_prefetch(start->guess->ranges + 1);
    }
}

/* Apart, so that the loops have all the registers. */
static __attribute__((noinline)) void find_starts(const struct ct_flow *flow,
                                                  const struct ct_phrases *phrases, size_t first,
                                                  const struct ct_code_window *window,
                                                  struct ct_phrase_start *starts)
{
    if (flow->recorder->settings->tells_targets)
        find_starts_with(flow, phrases, first, *window, starts, true);
    else
        find_starts_with(flow, phrases, first, *window, starts, false);
}

/* Where phrases are followed to. */
struct output {
    struct ct_step *step;
    uint64_t instructions, taken;
};

static inline void add_step(struct output *output, const struct ct_path *path, uint64_t bias)
{
    uint64_t instructions = path->instructions, taken = path->taken;
    *output->step++ = (struct ct_step){path, bias, output->instructions};
    output->instructions += instructions;
    output->taken += taken;
}

/* Follows whole phrases for as long as each is the path that was guessed, and returns the first that is not.
 */
static inline const struct ct_phrase_start *run_guesses(const struct ct_phrase_start *start,
                                                        struct output *output)
{
    for (; __builtin_expect(start->guess->key.first == start->key.first, true) &&
           __builtin_expect(start->guess->key.second == start->key.second, true) &&
           __builtin_expect(start->guess->is_phrase, true);
         start++)
        add_step(output, start->guess, start->bias);
    return start;
}

static __attribute__((noinline)) const struct ct_path *walk(const struct ct_flow *flow, struct ct_key key,
                                                            uint64_t bias)
{
    const struct ct_code_window *window = window_of(flow, bias + (uint32_t)key.first);
    return window && window->start == bias ? ct_walk_path(flow->recorder->walker, window->region, key) : NULL;
}

/* Adds steps until something needs care. Returns true if execution is then AT, and false if it has yet to be
 * learnt where the last step's indirect branch went. */
static inline __attribute__((always_inline)) bool
run(const struct ct_flow *flow, const struct ct_phrases *phrases, struct progress *progress,
    const struct ct_phrase_start *starts, struct ct_phrase_start *at, struct output *output,
    struct variant variant)
{
    const struct ct_index *paths = &flow->recorder->walker->code->paths;
    unsigned most = variant.has_return_stack ? RETURN_STACK_ATOMS : CT_PATH_ATOMS;
    for (uint32_t left; (left = phrase_end(phrases, progress->target) - progress->atom);) {
        const struct ct_phrase_start *next = &starts[progress->target + 1];
        struct ct_key key = {at->key.first,
                             left > CT_MOST_ATOMS ? atoms_of_loop(phrases->bits, progress->atom) : 0};
        /* Only the code then knows the branches, and it does the cutting. */
        if (variant.has_atom_per_instruction)
            key.second = ct_bits_at(phrases->bits, progress->atom, CT_MIN(left, CT_MOST_ATOMS)) |
                         1ULL << CT_MIN(left, CT_MOST_ATOMS);
        else if (!key.second)
            key.second = next_atoms(phrases->bits, progress->atom, left, most);
        if (variant.tells_targets && left <= most)
            key.second |= ct_ask_towards(next->key.first);
        const struct ct_path *path = ct_index_find(paths, key);
        if ((!path && !(path = walk(flow, key, at->bias))) || path->outcome > CT_NEEDS_TARGET)
            break;
        add_step(output, path, at->bias);
        progress->atom += path->atoms_used;
        if (variant.has_return_stack)
            ct_flow_push_returns(flow->state, output->step - 1);
        if (path->outcome == CT_GOES_ON) {
            at->key.first = at->key.first >> 32 << 32 | (uint32_t)path->next;
        } else if (path->atoms_used == left && next->key.first != NOWHERE) {
            if (!variant.has_return_stack)
                next = run_guesses(next, output);
            progress->target = (size_t)(next - starts);
            progress->atom = phrases->ends[progress->target - 1].atoms;
            at->key.first = next->key.first;
            at->bias = next->bias;
        } else if (variant.has_return_stack && path->atoms_used < left && flow->state->return_count &&
                   !(path->last_flags & CT_IS_CALL)) {
            uint64_t address = ct_flow_newest_return(flow->state) & ct_flow_address_mask(flow);
            if (address - at->bias >= ct_region_size(path->region)) {
                const struct ct_code_window *window = window_of(flow, address);
                if (!window)
                    return false;
                at->bias = window->start;
                at->key.first = window->region->position;
            }
            at->key.first = at->key.first >> 32 << 32 | (address - at->bias);
            ct_flow_pop_return(flow->state);
        } else {
            return false;
        }
    }
    return true;
}

static inline __attribute__((always_inline)) void
follow_plainly(const struct ct_flow *flow, const struct ct_phrases *phrases, struct progress *progress,
               struct ct_phrase_room *room, struct variant variant)
{
    struct ct_recorder *recorder = flow->recorder;
    struct ct_log *log = recorder->log;
    uint64_t address = flow->state->address & ct_flow_address_mask(flow);
    const struct ct_code_window *window = ct_recorder_enter(recorder, address, ct_flow_mode(flow));
    recorder->walker->failed |= !CT_RESERVE(log->steps, phrases->end_atom - progress->atom);
    if (!window || ct_recorder_failed(recorder))
        return;
    struct ct_phrase_start at = {.key.first = address + window->to_position, .bias = window->start};
    if (!progress->has_starts)
        find_starts(flow, phrases, progress->target, window, room->starts);
    progress->has_starts = true;
    struct output output = {log->steps.items + log->steps.count, log->instructions, 0};
    struct progress reached = *progress;
    bool is_known = run(flow, phrases, &reached, room->starts, &at, &output, variant);
    *progress = reached;
    if (output.step == log->steps.items + log->steps.count)
        return;
    recorder->taken_branches += output.taken;
    ct_recorder_leave(recorder, output.step - 1);
    ct_flow_moved(flow, output.step[-1].path);
    if (is_known) {
        flow->state->position = CT_POSITION_KNOWN;
        flow->state->address = at.bias + (uint32_t)at.key.first;
    }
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
static __attribute__((noinline)) void log_readings(struct ct_recorder *recorder,
                                                   const struct ct_phrases *phrases,
                                                   struct progress *progress, uint32_t first,
                                                   const struct ct_step *steps, struct ct_phrase_room *room)
{
    typedef uint16_t eight __attribute__((vector_size(16), aligned(2), may_alias));
    _Static_assert(CT_MOST_ATOMS <= 32, "four vectors cover a step");
    for (uint16_t step = 0; first < progress->atom; first += steps[step++].path->atoms_used) {
        eight *atoms = (eight *)&room->step_of_atom[first];
        atoms[0] = atoms[1] = (eight){0} + step;
        if (__builtin_expect(steps[step].path->atoms_used > 16, false))
            atoms[2] = atoms[3] = (eight){0} + step;
        room->first_atom_of_step[step] = (uint16_t)first;
    }
    const struct ct_reading *reading = phrases->readings + progress->reading,
                            *end = phrases->readings + phrases->reading_count;
    struct ct_log *log = recorder->log;
    bool is_plain = phrases->has_only_timestamps && !recorder->marker;
    if (is_plain && !CT_RESERVE(log->ticks[CT_METER_TIME], (size_t)(end - reading)))
        is_plain = false;
    struct ct_tick *ticks =
        is_plain ? log->ticks[CT_METER_TIME].items + log->ticks[CT_METER_TIME].count : NULL;
    size_t count = 0;
    for (uint32_t last = progress->atom; reading < end && reading->atoms < last; reading++) {
        unsigned step = room->step_of_atom[reading->atoms];
        unsigned range = reading->atoms - room->first_atom_of_step[step];
        uint64_t instructions = steps[step].before + steps[step].path->ranges[range].before;
        if (ticks)
            ticks[count++] = (struct ct_tick){instructions, reading->value};
        else
            log_reading(recorder, reading, instructions);
    }
    if (count)
        ct_log_timestamps(recorder, count);
    progress->reading = (size_t)(reading - phrases->readings);
}

/* The same where atoms are instructions, of which the log has ORIGIN before the string's first. */
static void log_by_instruction(struct ct_recorder *recorder, const struct ct_phrases *phrases,
                               struct progress *progress, uint64_t origin)
{
    for (const struct ct_reading *reading;
         progress->reading < phrases->reading_count &&
         (reading = &phrases->readings[progress->reading])->atoms < progress->atom;
         progress->reading++)
        log_reading(recorder, reading, origin + reading->atoms);
}

static void follow_quickly(const struct ct_flow *flow, const struct ct_phrases *phrases,
                           struct progress *progress, struct ct_phrase_room *room)
{
    const struct ct_log *log = flow->recorder->log;
    size_t first_step = log->steps.count;
    uint32_t first_atom = progress->atom;
    if (flow->rules->scan & CT_ATOM_PER_INSTRUCTION) {
        uint64_t origin = log->instructions - first_atom;
        follow_plainly(flow, phrases, progress, room, (struct variant){.has_atom_per_instruction = true});
        log_by_instruction(flow->recorder, phrases, progress, origin);
        return;
    }
    if (flow->rules->return_stack)
        follow_plainly(flow, phrases, progress, room, (struct variant){.has_return_stack = true});
    else if (flow->recorder->settings->tells_targets)
        follow_plainly(flow, phrases, progress, room, (struct variant){.tells_targets = true});
    else
        follow_plainly(flow, phrases, progress, room, (struct variant){0});
    if (first_step < log->steps.count && progress->reading < phrases->reading_count)
        log_readings(flow->recorder, phrases, progress, first_atom, log->steps.items + first_step, room);
}

/* Takes one address, or the atoms of one step. */
static void follow_carefully(const struct ct_flow *flow, const struct ct_phrases *phrases,
                             struct progress *progress)
{
    uint32_t end = phrase_end(phrases, progress->target);
    if (progress->reading < phrases->reading_count)
        end = CT_MIN(end, phrases->readings[progress->reading].atoms);
    if (progress->atom < end)
        progress->atom += (flow->rules->take_atoms ? flow->rules->take_atoms : ct_flow_step)(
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
                       struct ct_phrase_room *room)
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
