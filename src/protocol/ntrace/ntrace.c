/* A message says how many halfwords ran, and the history says which way the branches among them went. Full
 * histories are followed as they come, and what they cover is taken off the next count. No mode need be
 * given: a count that goes on past a jump shows that the encoder left its target out. */
#include "protocol/ntrace/ntrace.h"

#include "protocol/ntrace/bulk.h"
#include "protocol/ntrace/message.h"
#include "protocol/ntrace/returns.h"
#include "protocol/trial.h"

_Static_assert((int)CT_MESSAGE_MAX_SIZE <= (int)CT_DECODER_LOOKAHEAD, "no message is cut");

enum { TYPE_JUMP, TYPE_TRAP, TYPE_EXCEPTION, TYPE_INTERRUPT };
enum { SYNC_RESET = 1, SYNC_DEBUG_EXIT = 3, SYNC_ENABLE = 5, SYNC_OVERRUN = 7, SYNC_POWER_UP = 9 };

enum { SYNC_SAMPLE = 15 }; /* SiFive's, of the program counter, while instructions are not traced */

/* The specification allows counts of 22 bits and repeats of 18, and the reference encoder goes further. */
enum { MOST_IN_FIELD = 1 << 24 };

/* A return ends a path, and the outcomes after it would only make twins. */
enum { PATH_OUTCOMES = 12, OUTCOMES_AMONG_RETURNS = 6 };

struct state {
    struct ct_ntrace_progress progress;
    struct ct_returns returns;
};

struct ntrace {
    const struct ct_encoder *encoder;
    struct ct_ntrace_progress *progress;
    struct ct_returns *returns;
    size_t steps_in_returns; /* most traces never need the stack, so it is brought up to date on demand */
    unsigned most_outcomes;
    struct ct_hart hart;
};

static struct ntrace typed(const struct ct_decoder *decoder)
{
    struct state *state = decoder->state;
    return (struct ntrace){decoder->config, &state->progress,
                           &state->returns, decoder->recorder->log->steps.count,
                           PATH_OUTCOMES,   {.recorder = decoder->recorder, .state = &state->progress.hart}};
}

static uint64_t update_returns(struct ntrace *self)
{
    const struct ct_log *log = self->hart.recorder->log;
    size_t first = self->steps_in_returns;
    self->steps_in_returns = log->steps.count;
    return first < log->steps.count ? ct_returns_follow(self->returns, log->steps.items + first,
                                                        log->steps.items + log->steps.count)
                                    : 0;
}

static void empty_returns(struct ntrace *self)
{
    self->returns->count = 0;
    self->steps_in_returns = self->hart.recorder->log->steps.count;
}

/* Goes on from an indirect jump that has no message. */
static unsigned infer_target(struct ntrace *self)
{
    struct ct_hart *hart = &self->hart;
    const struct ct_log *log = hart->recorder->log;
    uint64_t target = update_returns(self);
    if (target) {
        self->most_outcomes = OUTCOMES_AMONG_RETURNS;
    } else if (!ct_loaded_target(&log->steps.items[log->steps.count - 1], &target)) {
        if (!self->progress->missing_code || !(hart->last->last_flags & CT_IS_RETURN))
            return CT_MISMATCH;
        hart->state->address = self->progress->missing_code;
        return CT_NO_CODE;
    }
    ct_hart_jump(hart, target);
    return 0;
}

static void give_up(struct ntrace *self, unsigned trouble)
{
    self->progress->missing_code = trouble == CT_NO_CODE ? self->hart.state->address : 0;
    ct_hart_give_up(&self->hart, trouble);
    empty_returns(self);
}

/* Follows LEFT bytes, and leaves the outcomes that it has not used. RULE is for branches that have none. */
static inline __attribute__((always_inline)) unsigned run_bytes(struct ntrace *self, int64_t left,
                                                                uint64_t *outcomes, uint64_t rule)
{
    struct ct_hart *hart = &self->hart;
    while (left > 0) {
        unsigned trouble = ct_hart_awaits_target(hart) ? infer_target(self) : 0;
        if (trouble)
            return trouble;
        /* A question with no size has the same answer for many messages, so it is tried first. */
        uint64_t question = ct_hart_route(*outcomes, self->most_outcomes, CT_ROUTE_GOES_ON) | rule;
        const struct ct_path *path = !rule || left > CT_NTRACE_LONGEST_IN_KEY
                                         ? ct_hart_ask(hart, question & ~CT_ROUTE_LAST_IS_TAKEN)
                                         : NULL;
        if (!path || !path->size || path->size + !!rule > left)
            path = ct_hart_ask(hart, question | ct_route_size((uint32_t)CT_MIN(left, INT32_MAX)));
        left -= path->size;
        *outcomes >>= path->atoms_used;
        if ((trouble = ct_hart_run(hart, path)) && (left || trouble == CT_MISMATCH))
            return trouble;
    }
    return left ? CT_MISMATCH : 0;
}

static inline __attribute__((always_inline)) unsigned run_owed(struct ntrace *self, uint64_t outcomes,
                                                               uint64_t rule)
{
    unsigned trouble = run_bytes(self, self->progress->owed, &outcomes, rule);
    return trouble || outcomes == CT_NO_ATOMS ? trouble : CT_MISMATCH;
}

/* What taking steps back does to the stack of return addresses. */
struct kept_returns {
    struct ct_returns returns;
    size_t steps;
};

static struct kept_returns keep_returns(const struct ntrace *self)
{
    return (struct kept_returns){*self->returns, self->steps_in_returns};
}

static void take_back(struct ntrace *self, const struct kept_returns *kept)
{
    ct_hart_take_back(&self->hart);
    *self->returns = kept->returns;
    self->steps_in_returns = kept->steps;
}

static inline bool is_followed(const struct ntrace *self)
{
    return self->progress->hart.phase == CT_HART_FOLLOWED;
}

static inline uint64_t usual_rule(const struct ntrace *self)
{
    return self->progress->uses_history ? 0 : CT_ROUTE_PASSES_BRANCHES;
}

/* The new thread is named when the write to `scontext` retires, which is before the message that covers the
 * write. That has these OUTCOMES and ends within REACH bytes. Returns the outcomes after the write. */
static uint64_t switch_thread(struct ntrace *self, uint64_t outcomes, int64_t reach)
{
    enum { FARTHEST = 1 << 16 };
    struct ct_hart *hart = &self->hart;
    if (is_followed(self)) {
        const struct ct_log *log = hart->recorder->log;
        struct kept_returns kept = keep_returns(self);
        uint64_t tried = outcomes;
        ct_hart_mark(hart);
        run_bytes(self, CT_MIN(reach, FARTHEST), &tried, usual_rule(self));
        int64_t size = ct_size_to_context_write(log, hart->marked_steps);
        take_back(self, &kept);
        run_bytes(self, size, &outcomes, usual_rule(self));
        self->progress->owed -= size;
    }
    struct ct_context context = hart->recorder->core->context;
    context.thread = (int32_t)(self->progress->next_thread - 1);
    context.names_thread = true;
    ct_hart_note_context(hart, context);
    self->progress->next_thread = 0;
    return outcomes;
}

/* For a message with a count. */
static inline struct ct_leg after_switch(struct ntrace *self, struct ct_leg leg)
{
    if (__builtin_expect(self->progress->next_thread, false))
        leg.outcomes = switch_thread(self, leg.outcomes, self->progress->owed + leg.size);
    return leg;
}

static void follow_history(struct ntrace *self, uint64_t outcomes)
{
    struct ct_hart *hart = &self->hart;
    if (self->progress->next_thread)
        outcomes = switch_thread(self, outcomes, INT64_MAX);
    ct_hart_mark(hart);
    unsigned trouble = 0;
    for (unsigned idle = 0; outcomes != CT_NO_ATOMS && !trouble;) {
        if (ct_hart_awaits_target(hart) && (trouble = infer_target(self)))
            break;
        const struct ct_path *path = ct_hart_ask(hart, ct_hart_route(outcomes, self->most_outcomes, 0));
        idle = path->atoms_used ? 0 : idle + 1;
        trouble = idle > CT_HART_MOST_IDLE_PATHS ? CT_MISMATCH : ct_hart_run(hart, path);
        self->progress->owed -= path->size;
        outcomes >>= path->atoms_used;
    }
    if (trouble)
        give_up(self, trouble);
}

static inline bool is_history(uint64_t field)
{
    return field - 1 < UINT32_MAX;
}

/* A short history is followed many times at once. */
static void repeat_history(struct ntrace *self, uint64_t outcomes, uint64_t times)
{
    enum { AT_ONCE = 4 * PATH_OUTCOMES };
    unsigned count = ct_atom_count(outcomes);
    self->progress->uses_history = true;
    while (times && count && is_followed(self) && !ct_hart_must_stop(&self->hart)) {
        uint64_t many = outcomes;
        for (unsigned length = count; --times && length + count <= AT_ONCE; length += count)
            many = many << count | (outcomes ^ 1ULL << count);
        follow_history(self, many);
    }
}

static bool take_full(struct ntrace *self, const struct ct_message *message)
{
    uint64_t value = message->fields[0], times = message->reason == CT_FULL_REPEATED ? message->fields[1] : 1;
    if (message->reason == CT_FULL_HISTORY || message->reason == CT_FULL_REPEATED) {
        if (!is_history(value) || times > MOST_IN_FIELD)
            return false;
        repeat_history(self, ct_history_outcomes(value), times);
        return true;
    }
    if (value > MOST_IN_FIELD)
        return false;
    if (message->reason == CT_FULL_COUNT) {
        self->progress->owed += 2 * (int64_t)value;
        return true;
    }
    if (message->reason != CT_FULL_TAKEN_RUN && message->reason != CT_FULL_UNTAKEN_RUN)
        return false;
    repeat_history(self, CT_NO_ATOMS << 1 | (message->reason == CT_FULL_TAKEN_RUN), value);
    return true;
}

static void take_trap(struct ntrace *self, unsigned type)
{
    static const enum ct_trap traps[] = {
        [TYPE_EXCEPTION] = CT_TRAP_EXCEPTION, [TYPE_INTERRUPT] = CT_TRAP_INTERRUPT};
    bool knows_address = !ct_hart_awaits_target(&self->hart) || !infer_target(self);
    ct_hart_trap(&self->hart, traps[type], CT_UNKNOWN_EXCEPTION, knows_address);
}

/* Follows a leg with no sync. An indirect one leads to `base`. */
static inline __attribute__((always_inline)) void follow_leg(struct ntrace *self, struct ct_leg leg)
{
    struct ct_hart *hart = &self->hart;
    bool is_direct = leg.code == CT_MESSAGE_DIRECT;
    leg = after_switch(self, leg);
    if (__builtin_expect(is_followed(self), true)) {
        ct_hart_mark(hart);
        self->progress->owed += leg.size;
        unsigned trouble =
            run_owed(self, leg.outcomes,
                     is_direct ? CT_ROUTE_PASSES_BRANCHES | CT_ROUTE_LAST_IS_TAKEN : usual_rule(self));
        /* SiFive's encoders report direct jumps too. The reference one takes an ECALL for a jump. */
        unsigned ending = hart->last ? hart->last->last_flags & (CT_IS_TAKEN | CT_IS_INDIRECT) : 0;
        if (!trouble && leg.type == TYPE_JUMP &&
            ending != (is_direct ? CT_IS_TAKEN : CT_IS_TAKEN | CT_IS_INDIRECT)) {
            trouble = !is_direct && ct_hart_ends_in_ecall(hart) ? 0 : CT_MISMATCH;
            leg.type = trouble ? TYPE_JUMP : TYPE_EXCEPTION;
        }
        if (__builtin_expect(trouble, false))
            give_up(self, trouble);
    }
    self->progress->owed = 0;
    if (is_direct || hart->state->phase < CT_HART_ADRIFT)
        return;
    if (__builtin_expect(leg.type != TYPE_JUMP, false))
        take_trap(self, leg.type);
    ct_hart_jump(hart, hart->state->base);
    hart->state->phase = CT_HART_FOLLOWED;
}

/* A sync's leg may end anywhere, and its last branch may have no outcome, so the address decides. */
static unsigned run_to_sync(struct ntrace *self, struct ct_leg leg, uint64_t address, bool leads_anywhere)
{
    struct ct_hart *hart = &self->hart;
    uint64_t rule = usual_rule(self), newest = 1ULL << ct_atom_count(leg.outcomes);
    const struct {
        uint64_t outcomes, rule;
    } ways[] = {
        {leg.outcomes, rule},
        {leg.outcomes + (rule ? 0 : 2 * newest), rule ? rule | CT_ROUTE_LAST_IS_TAKEN : 0},
        {leg.outcomes + (rule ? 0 : newest), rule},
    };
    struct kept_returns kept = keep_returns(self);
    for (size_t way = 0; way < (leads_anywhere ? 1 : CT_LENGTH(ways)); way++) {
        unsigned trouble = run_owed(self, ways[way].outcomes, ways[way].rule);
        bool ends_well = way ? hart->last && hart->last->last_flags & CT_IS_CONDITIONAL : true;
        bool arrives = leads_anywhere || ct_hart_awaits_target(hart) || hart->state->address == address;
        if (trouble ? trouble == CT_NO_CODE && !way : ends_well && arrives)
            return trouble;
        take_back(self, &kept);
    }
    return CT_MISMATCH;
}

static void take_sync(struct ntrace *self, struct ct_leg leg, unsigned reason, uint64_t address)
{
    enum { RESTARTS = 1 << SYNC_RESET | 1 << SYNC_DEBUG_EXIT | 1 << SYNC_ENABLE | 1 << SYNC_POWER_UP };
    struct ct_hart *hart = &self->hart;
    struct ct_ntrace_progress *progress = self->progress;
    bool restarts = RESTARTS >> reason & 1 && leg.code == CT_MESSAGE_SYNC;
    if (reason == SYNC_OVERRUN && hart->state->phase >= CT_HART_ADRIFT)
        ct_hart_lose(hart, CT_GAP_OVERFLOW);
    if (is_followed(self)) {
        ct_hart_mark(hart);
        /* What a restart cuts short has no count. */
        progress->owed = restarts && !leg.size ? 0 : progress->owed + leg.size;
        unsigned trouble = run_to_sync(self, leg, address, restarts || leg.type != TYPE_JUMP);
        if (trouble)
            give_up(self, trouble);
    }
    if (leg.type != TYPE_JUMP && hart->state->phase >= CT_HART_ADRIFT)
        take_trap(self, leg.type);
    if (restarts && is_followed(self))
        hart->state->phase = CT_HART_STOPPED;
    ct_hart_jump(hart, address);
    ct_hart_resume(hart, address);
    ct_note_sync(hart->recorder);
    empty_returns(self);
    *progress = (struct ct_ntrace_progress){.hart = progress->hart, .timestamp = progress->timestamp};
}

static void take_stop(struct ntrace *self, struct ct_leg leg)
{
    if (is_followed(self)) {
        ct_hart_mark(&self->hart);
        self->progress->owed += leg.size;
        unsigned trouble = run_to_sync(self, leg, 0, true);
        if (trouble)
            give_up(self, trouble);
        ct_hart_jump(&self->hart, 0);
    }
    if (self->hart.state->phase >= CT_HART_ADRIFT)
        *self->hart.state = (struct ct_hart_state){.phase = CT_HART_STOPPED};
}

static bool take_ownership(struct ntrace *self, uint64_t process)
{
    enum { PRIVILEGE, RESERVED, SUPERVISOR_CONTEXT, HYPERVISOR_CONTEXT };
    if (self->progress->next_thread && process % 4 == SUPERVISOR_CONTEXT)
        switch_thread(self, CT_NO_ATOMS, self->progress->owed);
    struct ct_context context = self->hart.recorder->core->context;
    int32_t thread = (int32_t)(process >> 5 & INT32_MAX);
    context.level = process >> 2 & 3;
    context.is_guest = process >> 4 & 1;
    if (process % 4 == SUPERVISOR_CONTEXT && context.names_thread && context.thread != thread) {
        self->progress->next_thread = (uint32_t)thread + 1;
    } else if (process % 4 == SUPERVISOR_CONTEXT) {
        context.thread = thread;
        context.names_thread = true;
    }
    if (process % 4 != RESERVED)
        ct_hart_note_context(&self->hart, context);
    return process % 4 != RESERVED || self->encoder->is_sifive;
}

/* SiFive's events carry addresses, which later ones are relative to. */
static void take_event(struct ntrace *self, const struct ct_message *message)
{
    enum { CONTROL = 0 };
    struct ct_hart_state *state = self->hart.state;
    if ((message->reason != CONTROL || message->type) && state->phase >= CT_HART_ADRIFT)
        state->base = (message->code == CT_MESSAGE_EVENT ? state->base : 0) ^ message->fields[0] << 1;
}

static inline bool is_sync(unsigned code)
{
    return code == CT_MESSAGE_SYNC || code == CT_MESSAGE_DIRECT_SYNC || code == CT_MESSAGE_INDIRECT_SYNC ||
           code == CT_MESSAGE_HISTORY_SYNC;
}

/* False if a field is out of range. */
static inline bool read_leg(struct ntrace *self, const struct ct_message *message, struct ct_leg *leg)
{
    bool stops = message->code == CT_MESSAGE_STOP, has_history = message->field_count > (stops ? 1 : 2);
    uint64_t history = has_history ? message->fields[message->field_count - 1] : 1;
    if (!is_history(history) || message->fields[0] > MOST_IN_FIELD)
        return false;
    self->progress->uses_history |= has_history;
    *leg =
        (struct ct_leg){has_history ? ct_history_outcomes(history) : CT_NO_ATOMS,
                        2 * (uint32_t)message->fields[0], message->code, stops ? TYPE_JUMP : message->type};
    return true;
}

static bool take_repeat(struct ntrace *self, uint64_t times)
{
    if (!self->progress->latest.code || times > MOST_IN_FIELD)
        return false;
    for (; times && !ct_hart_must_stop(&self->hart); times--) {
        uint64_t instructions = self->hart.recorder->log->instructions;
        follow_leg(self, self->progress->latest);
        if (instructions == self->hart.recorder->log->instructions && self->progress->latest.size)
            break;
    }
    return true;
}

/* Any but the commonest. False if it cannot be right. */
static bool take_other(struct ntrace *self, const struct ct_message *message)
{
    struct ct_leg leg;
    switch (message->code) {
    case CT_MESSAGE_OWNERSHIP:
        return self->hart.state->phase < CT_HART_ADRIFT || take_ownership(self, message->fields[0]);
    case CT_MESSAGE_ERROR:
        ct_hart_lose(&self->hart, CT_GAP_OVERFLOW);
        return true;
    case CT_MESSAGE_EVENT:
    case CT_MESSAGE_EVENT_SYNC:
        take_event(self, message);
        return true;
    case CT_MESSAGE_REPEAT:
        return take_repeat(self, message->fields[0]);
    case CT_MESSAGE_STOP:
    case CT_MESSAGE_SYNC:
    case CT_MESSAGE_DIRECT_SYNC:
    case CT_MESSAGE_INDIRECT_SYNC:
    case CT_MESSAGE_HISTORY_SYNC:
        if (self->encoder->is_sifive && message->code == CT_MESSAGE_SYNC && message->reason == SYNC_SAMPLE)
            return true;
        if (!read_leg(self, message, &leg))
            return false;
        leg = after_switch(self, leg);
        if (message->code == CT_MESSAGE_STOP)
            take_stop(self, leg);
        else
            take_sync(self, leg, message->reason,
                      ct_message_address(self->encoder, message->fields[1], message->second_bits));
        return true;
    default:
        return true;
    }
}

/* A count overflows at an instruction that the log has not got to, so its time is of no use. */
static void take_timestamp(struct ntrace *self, const struct ct_message *message)
{
    uint64_t *timestamp = &self->progress->timestamp, field = message->fields[message->field_count];
    if (is_sync(message->code) || message->code == CT_MESSAGE_EVENT_SYNC)
        *timestamp = field;
    else if (self->hart.state->phase >= CT_HART_ADRIFT || message->code == CT_MESSAGE_STOP)
        *timestamp = self->encoder->is_sifive ? *timestamp ^ field : *timestamp + field;
    bool is_placed = self->hart.last || message->code != CT_MESSAGE_FULL;
    if (is_placed && (is_followed(self) || self->hart.state->phase == CT_HART_STOPPED))
        ct_note_timestamp(self->hart.recorder, *timestamp);
}

static void reject(struct ntrace *self, size_t size)
{
    if (self->hart.state->phase >= CT_HART_ADRIFT)
        ct_hart_lose(&self->hart, CT_GAP_BAD_PACKET);
    if (self->encoder->is_first_source)
        ct_hart_skip(&self->hart, size);
}

static inline __attribute__((always_inline)) void take_message(struct ntrace *self,
                                                               const struct ct_message *message)
{
    const uint64_t needs_sync = CT_BRANCH_MESSAGES | 1 << CT_MESSAGE_FULL | 1 << CT_MESSAGE_REPEAT;
    struct ct_ntrace_progress *progress = self->progress;
    bool is_good = true;
    self->hart.last = NULL;
    if (__builtin_expect(progress->hart.phase < CT_HART_ADRIFT && needs_sync >> message->code & 1, false)) {
        ct_hart_skip(&self->hart, message->size);
    } else if (CT_BRANCH_MESSAGES >> message->code & 1) {
        is_good = read_leg(self, message, &progress->latest);
        if (message->code != CT_MESSAGE_DIRECT)
            progress->hart.base ^=
                ct_message_address(self->encoder, message->fields[1], message->second_bits);
        if (is_good)
            follow_leg(self, progress->latest);
    } else {
        is_good = message->code == CT_MESSAGE_FULL ? take_full(self, message) : take_other(self, message);
    }
    if (__builtin_expect(!is_good, false))
        reject(self, message->size);
    else if (message->has_timestamp && self->encoder->has_timestamps)
        take_timestamp(self, message);
}

static size_t decode(const struct ct_decoder *decoder, size_t at, size_t stop);

static void try_sync(struct ntrace *self, const struct ct_decoder *decoder, size_t end)
{
    struct state copy = {*self->progress, *self->returns};
    if (is_followed(self) && !ct_passes_trial(decoder, (struct ct_trial){decode, &copy, end, 0}))
        ct_hart_lose(&self->hart, CT_GAP_MISMATCH);
}

static size_t decode(const struct ct_decoder *decoder, size_t at, size_t stop)
{
    struct ntrace self = typed(decoder);
    struct ct_message message = {0};
    size_t bulk_stop = CT_MIN(stop, decoder->size - CT_MIN(decoder->size, CT_MESSAGE_MAX_SIZE));
    for (; at < stop && !ct_hart_must_stop(&self.hart); at += message.size) {
        if (ct_ntrace_may_be_bulk(self.encoder, self.progress, decoder->bytes[at]) && at < bulk_stop)
            at += ct_ntrace_follow_bulk(&self.hart, self.encoder, self.progress, decoder->bytes + at,
                                        bulk_stop - at, self.most_outcomes);
        if (at >= stop)
            break;
        const uint8_t *bytes = decoder->bytes + at;
        if (__builtin_expect(self.progress->is_inside, false))
            message = (struct ct_message){.code = CT_MESSAGE_BAD, .size = 1};
        else if (__builtin_expect(decoder->size - at < CT_MESSAGE_MAX_SIZE, false))
            ct_read_message(bytes, decoder->size - at, self.encoder->source_bits, &message);
        else
            ct_read_whole_message(bytes, self.encoder->source_bits, &message);
        if (__builtin_expect(message.code < CT_MESSAGE_IDLE, true)) {
            if (message.source != self.encoder->source)
                continue;
            take_message(&self, &message);
            if (is_sync(message.code) && ct_needs_trial(decoder->recorder))
                try_sync(&self, decoder, at + message.size);
        } else if (message.code == CT_MESSAGE_BAD) {
            reject(&self, 1);
            self.progress->is_inside = !ct_ends_message(*bytes);
        } else if (message.code == CT_MESSAGE_INCOMPLETE && self.encoder->is_first_source) {
            decoder->recorder->undecoded_bytes += message.size;
        }
    }
    update_returns(&self);
    return at;
}

/* The messages just after a sync say who is running, so it waits until code has run. */
static size_t find_sync(const struct ct_decoder *decoder, size_t stop)
{
    ((struct state *)decoder->state)->progress.is_inside = true;
    return ct_hart_find_sync(decoder, stop, decode);
}

static bool states_agree(const void *left, const void *right)
{
    const struct state *a = left, *b = right;
    return !memcmp(&a->progress, &b->progress, sizeof a->progress) &&
           ct_returns_agree(&a->returns, &b->returns);
}

static bool copy_state(void *to, const void *from)
{
    *(struct state *)to = *(const struct state *)from;
    return true;
}

/* What has been counted did run, and is known up to the first branch with no outcome. */
static void flush(const struct ct_decoder *decoder)
{
    struct ntrace self = typed(decoder);
    after_switch(&self, (struct ct_leg){.outcomes = CT_NO_ATOMS});
    ct_hart_mark(&self.hart);
    if (is_followed(&self) && run_owed(&self, CT_NO_ATOMS, 0) && !ct_hart_awaits_target(&self.hart))
        ct_hart_run_up_to_branch(&self.hart);
    *(struct state *)decoder->state = (struct state){0};
}

const struct ct_decoder_methods ct_ntrace_decoder = {
    .config_size = sizeof(struct ct_encoder),
    .state_size = sizeof(struct state),
    .holds_trials = true,
    .configure = ct_hart_configure,
    .find_sync = find_sync,
    .states_agree = states_agree,
    .copy_state = copy_state,
    .decode = decode,
    .flush = flush,
    .free_state = ct_hart_free_state,
};
