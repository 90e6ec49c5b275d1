/* A packet reports an instruction that retired, and the outcomes of the branches up to it, its own included.
 * Mostly that instruction is the target of the next indirect jump. But before a packet of format 3 it is the
 * first time that the way gets there, so each address is held until the next packet says which. */
#include "protocol/etrace/etrace.h"

#include "protocol/etrace/te_packet.h"
#include "protocol/riscv/hart.h"
#include "protocol/trial.h"

_Static_assert((int)CT_TE_MAX_SIZE <= (int)CT_DECODER_LOOKAHEAD, "no packet is cut");

enum { PATH_OUTCOMES = 12, TAKEN = 3 };

/* What is known of the instruction at the hart's address, which is not yet in the log. */
enum report { UNREPORTED, PLAIN, BRANCH /* whose outcome is the oldest */ };

/* It has no padding. */
struct state {
    struct ct_hart_state hart;
    uint64_t outcomes; /* not yet followed, as atoms */
    uint64_t time;
    uint16_t serial; /* of the next packet */
    uint8_t report;
    bool holds;      /* the way to `base` has not been followed */
    bool holds_time; /* and `time` is of when it got there */
    bool has_jumped; /* the latest packet said that its address is a jump's target */
    uint8_t offered; /* the options of a support packet that has started the trace, until the next packet */
    bool is_full;    /* a support packet has said that addresses are */
};

struct etrace {
    const struct ct_encoder *encoder;
    struct state *state;
    struct ct_hart hart;
};

static struct etrace typed(const struct ct_decoder *decoder)
{
    struct state *state = decoder->state;
    return (struct etrace){decoder->config, state, {.recorder = decoder->recorder, .state = &state->hart}};
}

static inline bool is_followed(const struct etrace *self)
{
    return self->state->hart.phase == CT_HART_FOLLOWED;
}

static inline uint64_t joined(uint64_t older, uint64_t newer)
{
    unsigned count = ct_atom_count(older);
    return (older ^ 1ULL << count) | newer << count;
}

static bool is_branch(struct etrace *self, uint64_t address)
{
    struct ct_instruction instruction;
    return ct_hart_instruction(&self->hart, address, &instruction) && instruction.flags & CT_IS_CONDITIONAL;
}

/* Takes up the trace at a reported instruction, whose outcome, if it needs one, is the newest. */
static void start_at(struct etrace *self, uint64_t address, uint64_t outcomes)
{
    struct state *state = self->state;
    bool has_outcome = outcomes != CT_NO_ATOMS && is_branch(self, address);
    ct_hart_resume(&self->hart, address);
    state->report = has_outcome ? BRANCH : PLAIN;
    state->outcomes = has_outcome ? outcomes >> (ct_atom_count(outcomes) - 1) : CT_NO_ATOMS;
}

/* Whether the first path from a reported instruction shows it to be what its packet implied. */
static inline bool fits_report(const struct ct_path *path, enum report report)
{
    return report == UNREPORTED || !path->instructions ||
           ((path->ranges[0].instructions == 1) & !!(path->ranges[0].flags & CT_IS_CONDITIONAL)) ==
               (report == BRANCH);
}

/* Follows *OUTCOMES to the last, or with CT_ROUTE_GOES_ON to the next indirect jump. */
static inline __attribute__((always_inline)) unsigned run_outcomes(struct etrace *self, uint64_t *outcomes,
                                                                   uint64_t goes_on)
{
    struct ct_hart *hart = &self->hart;
    for (unsigned idle = 0; goes_on || *outcomes != CT_NO_ATOMS;) {
        const struct ct_path *path = ct_hart_ask(hart, ct_hart_route(*outcomes, PATH_OUTCOMES, goes_on));
        idle = path->atoms_used ? 0 : idle + 1;
        if (idle > CT_HART_MOST_IDLE_PATHS || !fits_report(path, self->state->report))
            return CT_MISMATCH;
        self->state->report = UNREPORTED;
        unsigned trouble = ct_hart_run(hart, path);
        *outcomes >>= path->atoms_used;
        if (trouble || path->outcome & CT_NEEDS_TARGET)
            return trouble ? trouble : goes_on ? 0 : CT_MISMATCH;
    }
    return 0;
}

static inline __attribute__((always_inline)) unsigned run_to_jump(struct etrace *self, uint64_t target)
{
    struct state *state = self->state;
    uint64_t outcomes = state->outcomes;
    unsigned trouble = run_outcomes(self, &outcomes, CT_ROUTE_GOES_ON);
    if (trouble || outcomes > TAKEN)
        return trouble ? trouble : CT_MISMATCH;
    ct_hart_jump(&self->hart, target);
    state->outcomes = outcomes;
    state->report = outcomes == CT_NO_ATOMS ? PLAIN : BRANCH;
    return 0;
}

/* With no conditional branch on the way. */
static unsigned run_straight_to(struct etrace *self, uint64_t target)
{
    struct ct_hart *hart = &self->hart;
    for (unsigned idle = 0; idle < CT_HART_MOST_IDLE_PATHS; idle++) {
        uint64_t distance = target - hart->state->address;
        if (!distance && self->state->report == UNREPORTED)
            return 0;
        const struct ct_path *path =
            distance && distance < INT32_MAX ? ct_hart_ask(hart, CT_ASK_UNTIL | distance) : NULL;
        if (!path || !path->instructions)
            path = ct_hart_ask(hart, TAKEN);
        self->state->report = UNREPORTED;
        unsigned trouble = path->last_flags & CT_IS_CONDITIONAL ? CT_MISMATCH : ct_hart_run(hart, path);
        if (trouble)
            return trouble;
        if (ct_hart_awaits_target(hart))
            ct_hart_jump(hart, target);
    }
    return CT_MISMATCH;
}

static unsigned run_to_first(struct etrace *self, uint64_t target)
{
    struct state *state = self->state;
    unsigned count = ct_atom_count(state->outcomes), kept = is_branch(self, target);
    if (count < kept)
        return CT_MISMATCH;
    uint64_t before = ct_te_low_bits(state->outcomes, count - kept) | 1ULL << (count - kept);
    unsigned trouble = run_outcomes(self, &before, 0);
    if (trouble || (trouble = run_straight_to(self, target)))
        return trouble;
    state->outcomes >>= count - kept;
    state->report = kept ? BRANCH : PLAIN;
    return 0;
}

/* Follows the way to `base`. Where code is missing, it goes on from there. */
static inline __attribute__((always_inline)) void arrive(struct etrace *self, bool by_jump)
{
    struct state *state = self->state;
    uint64_t target = state->hart.base, outcomes = state->outcomes;
    ct_hart_mark(&self->hart);
    unsigned trouble = by_jump ? run_to_jump(self, target) : run_to_first(self, target);
    if (__builtin_expect(trouble, false)) {
        ct_hart_give_up(&self->hart, trouble);
        if (trouble == CT_NO_CODE)
            start_at(self, target, outcomes);
    }
    if (__builtin_expect(state->holds_time, false))
        ct_note_timestamp(self->hart.recorder, state->time);
    state->holds = state->holds_time = false;
}

static void release(struct etrace *self, bool by_jump)
{
    if (self->state->holds)
        arrive(self, by_jump);
}

/* The last instruction of a trace is reported again if it had a packet of its own. An ESP32 may do the same
 * before any packet of format 3, and for a notification. */
static void drop_second_report(struct etrace *self)
{
    struct state *state = self->state;
    if (state->hart.base == state->hart.address &&
        state->report == (state->outcomes == CT_NO_ATOMS ? PLAIN : BRANCH) && state->outcomes <= TAKEN)
        state->holds = state->holds_time = false;
}

/* Logs the reported instruction, after which the way is not followed. */
static void run_reported(struct etrace *self)
{
    struct ct_hart *hart = &self->hart;
    struct state *state = self->state;
    struct ct_instruction instruction;
    ct_hart_mark(hart);
    if (!is_followed(self) || state->report == UNREPORTED)
        return;
    unsigned trouble = CT_NO_CODE;
    if (ct_hart_instruction(hart, state->hart.address, &instruction)) {
        const struct ct_path *path =
            ct_hart_ask(hart, !(instruction.flags & CT_IS_BRANCH) ? CT_ASK_UNTIL | instruction.size
                              : state->report == BRANCH           ? state->outcomes
                                                                  : TAKEN);
        trouble = fits_report(path, state->report) ? ct_hart_run(hart, path) : CT_MISMATCH;
    }
    if (trouble)
        ct_hart_give_up(hart, trouble);
    state->report = UNREPORTED;
}

/* All that is certain is logged first. */
static void lose(struct etrace *self, enum ct_gap_cause cause)
{
    if (cause == CT_GAP_OVERFLOW) {
        release(self, false);
        run_reported(self);
    }
    self->state->holds = self->state->holds_time = false;
    ct_hart_lose(&self->hart, cause);
}

static void take_time(struct etrace *self, const struct ct_te_packet *packet)
{
    struct state *state = self->state;
    uint64_t low = ct_te_low_bits(state->time, packet->time_bits);
    state->time +=
        packet->time - low + (packet->time < low ? ct_te_low_bits(UINT64_MAX, packet->time_bits) + 1 : 0);
    state->holds_time = state->holds;
    if (!state->holds)
        ct_note_timestamp(self->hart.recorder, state->time);
}

/* For the address before, which is added to a difference. */
static inline uint64_t relative_mask(const struct etrace *self)
{
    return self->encoder->has_full_addresses || self->state->is_full ? 0 : UINT64_MAX;
}

static inline __attribute__((always_inline)) void take_address(struct etrace *self,
                                                               const struct ct_te_packet *packet)
{
    struct state *state = self->state;
    uint64_t address = ct_widened_address(
        self->encoder, packet->address + ((state->hart.base + packet->extension) & relative_mask(self)));
    state->has_jumped = packet->follows_jump;
    if (__builtin_expect((address & 1) != 0, false)) {
        lose(self, CT_GAP_BAD_PACKET);
    } else if (__builtin_expect(!is_followed(self), false)) {
        start_at(self, address, packet->outcomes);
    } else {
        state->outcomes = joined(state->outcomes, packet->outcomes);
        state->hart.base = address;
        state->holds = true;
        if (packet->notifies && self->encoder->encapsulation == CT_ENCAPSULATION_ESP32)
            drop_second_report(self);
        if (__builtin_expect(packet->follows_jump | packet->notifies, false))
            release(self, packet->follows_jump);
    }
}

static void take_branches(struct etrace *self, uint64_t outcomes)
{
    if (!is_followed(self))
        return;
    ct_hart_mark(&self->hart);
    outcomes = joined(self->state->outcomes, outcomes);
    unsigned trouble = run_outcomes(self, &outcomes, 0);
    self->state->outcomes = CT_NO_ATOMS;
    if (trouble)
        ct_hart_give_up(&self->hart, trouble);
}

static struct ct_context context_of(const struct etrace *self, const struct ct_te_packet *packet)
{
    enum { VIRTUAL_USER = 5, VIRTUAL_SUPERVISOR };
    bool is_guest = packet->privilege >= VIRTUAL_USER;
    return (struct ct_context){.thread = (int32_t)(packet->context & INT32_MAX),
                               .names_thread = self->encoder->context_bits,
                               .is_guest = is_guest,
                               .level = is_guest ? packet->privilege == VIRTUAL_SUPERVISOR
                                                 : CT_MIN(packet->privilege, 3)};
}

static void take_options(struct etrace *self, unsigned options)
{
    struct ct_recorder *recorder = self->hart.recorder;
#define REFUSAL(mode)                                                                                        \
    "the encoder used E-Trace's " mode ", which cannot be decoded; trace again with that mode off"
    if (options & CT_TE_IMPLICIT_RETURNS)
        ct_refuse(recorder, REFUSAL("implicit returns"));
    else if (options & CT_TE_IMPLICIT_EXCEPTIONS)
        ct_refuse(recorder, REFUSAL("implicit exceptions"));
    else if (options & CT_TE_JUMP_CACHE)
        ct_refuse(recorder, REFUSAL("jump target cache"));
    else if (options & CT_TE_PREDICTION)
        ct_refuse(recorder, REFUSAL("branch prediction"));
    self->state->is_full = options & CT_TE_FULL_ADDRESSES;
}

static void sync_at(struct etrace *self, const struct ct_te_packet *packet)
{
    ct_hart_note_context(&self->hart, context_of(self, packet));
    start_at(self, ct_widened_address(self->encoder, packet->address), packet->outcomes);
    ct_note_sync(self->hart.recorder);
}

static void take_start(struct etrace *self, const struct ct_te_packet *packet)
{
    struct state *state = self->state;
    uint64_t address = ct_widened_address(self->encoder, packet->address);
    release(self, false);
    if (is_followed(self)) {
        struct ct_context before = self->hart.recorder->core->context, after = context_of(self, packet);
        state->outcomes = joined(state->outcomes, is_branch(self, address) ? packet->outcomes : CT_NO_ATOMS);
        state->hart.base = address;
        arrive(self, before.level != after.level || before.is_guest != after.is_guest);
    }
    sync_at(self, packet);
}

/* A loop with no conditional branch leaves no trace of how often it went round. */
static bool may_have_spun(struct etrace *self)
{
    struct ct_hart *hart = &self->hart;
    if (!hart->last || ct_hart_awaits_target(hart))
        return false;
    uint32_t last = ct_path_range_last(ct_last_range(hart->last));
    const struct ct_path *ahead = ct_hart_ask(hart, CT_ASK_ROUTE | CT_ROUTE_GOES_ON | CT_NO_ATOMS);
    for (unsigned i = 0; i < ahead->range_count && ahead->range_count == CT_MOST_ATOMS; i++)
        if (last - ahead->ranges[i].start < ahead->ranges[i].size)
            return true;
    return false;
}

static void take_trap(struct etrace *self, const struct ct_te_packet *packet)
{
    struct ct_hart *hart = &self->hart;
    struct state *state = self->state;
    release(self, false);
    /* These chips report the instruction that traps, where others report the one before. */
    if (self->encoder->encapsulation == CT_ENCAPSULATION_ESP32 &&
        (!packet->is_interrupt || state->has_jumped))
        state->report = UNREPORTED;
    run_reported(self);
    if (may_have_spun(self)) {
        const struct ct_path *last = hart->last;
        ct_note_gap(hart->recorder, CT_GAP_UNTRACED, state->hart.address);
        hart->last = last;
    }
    if (ct_hart_awaits_target(hart) && !packet->names_handler)
        ct_hart_jump(hart, ct_widened_address(self->encoder, packet->address));
    if (state->hart.phase >= CT_HART_ADRIFT)
        ct_hart_trap(
            hart, packet->is_interrupt ? CT_TRAP_INTERRUPT : CT_TRAP_EXCEPTION,
            (uint16_t)((packet->is_interrupt ? CT_RISCV_INTERRUPT : CT_RISCV_EXCEPTION) + packet->cause % 64),
            !ct_hart_awaits_target(hart));
    if (packet->names_handler)
        sync_at(self, packet);
    else if (state->hart.phase >= CT_HART_ADRIFT)
        state->hart = (struct ct_hart_state){.base = ct_widened_address(self->encoder, packet->address),
                                             .phase = CT_HART_ADRIFT};
}

static void finish(struct etrace *self, bool by_jump)
{
    struct state *state = self->state;
    if (!by_jump)
        drop_second_report(self);
    release(self, by_jump);
    run_reported(self);
    ct_hart_jump(&self->hart, 0);
    if (state->hart.phase >= CT_HART_ADRIFT)
        state->hart = (struct ct_hart_state){.phase = CT_HART_STOPPED};
}

static void take_support(struct etrace *self, const struct ct_te_packet *packet)
{
    enum { ANY = 0x80 };
    if (packet->status == CT_TE_LOST)
        lose(self, CT_GAP_OVERFLOW);
    else if (packet->status != CT_TE_GOES_ON || !packet->is_enabled)
        finish(self, packet->status == CT_TE_ENDED_AFTER_JUMP);
    else if (self->state->hart.phase <= CT_HART_STOPPED)
        self->state->offered = packet->options | ANY;
}

static void reject(struct etrace *self, size_t size, bool counts)
{
    if (self->state->hart.phase >= CT_HART_ADRIFT)
        lose(self, CT_GAP_BAD_PACKET);
    if (counts)
        ct_hart_skip(&self->hart, size);
}

static inline __attribute__((always_inline)) void take_flow(struct etrace *self,
                                                            const struct ct_te_packet *packet)
{
    if (__builtin_expect(self->state->holds, true))
        arrive(self, true);
    if (__builtin_expect(self->state->hart.phase < CT_HART_ADRIFT, false))
        ct_hart_skip(&self->hart, packet->size);
    else if (packet->kind == CT_TE_ADDRESS)
        take_address(self, packet);
    else
        take_branches(self, packet->outcomes);
}

/* When the trace is not being followed, any bytes may be taken for a sync. A false one has no code. */
static bool is_credible(struct etrace *self, const struct ct_te_packet *packet)
{
    struct ct_instruction instruction;
    uint64_t address = ct_widened_address(self->encoder, packet->address), phase = self->state->hart.phase;
    return !(address & 1) && ((phase != CT_HART_SKIPPING && phase != CT_HART_LOST) ||
                              ct_hart_instruction(&self->hart, address, &instruction));
}

static void take_packet(struct etrace *self, const struct ct_te_packet *packet)
{
    struct state *state = self->state;
    unsigned offered = state->offered;
    state->offered = 0;
    if (packet->serial != state->serial && state->hart.phase >= CT_HART_ADRIFT)
        lose(self, CT_GAP_LOST);
    state->serial = (uint16_t)(packet->serial + (self->encoder->encapsulation == CT_ENCAPSULATION_ESP32));
    if (packet->kind == CT_TE_OPTIONAL || (packet->kind <= CT_TE_TRAP && !is_credible(self, packet))) {
        reject(self, packet->size, true);
    } else if (packet->kind <= CT_TE_TRAP) {
        if (offered)
            take_options(self, offered);
        if (self->encoder->encapsulation == CT_ENCAPSULATION_ESP32)
            drop_second_report(self);
        (packet->kind == CT_TE_START ? take_start : take_trap)(self, packet);
        state->has_jumped = false;
    } else if (packet->kind == CT_TE_SUPPORT) {
        take_support(self, packet);
    } else if (packet->kind != CT_TE_CONTEXT) {
        take_flow(self, packet);
    } else if (state->hart.phase >= CT_HART_ADRIFT) {
        ct_hart_note_context(&self->hart, context_of(self, packet));
    }
    if (packet->time_bits && is_followed(self))
        take_time(self, packet);
}

/* The fast path: short packets with an address, each of which shows the one before to be the target of a
 * known path. CT_TE_MAX_SIZE bytes can be read after STOP. */
static __attribute__((noinline)) size_t follow_bulk(struct etrace *self, const uint8_t *bytes, size_t at,
                                                    size_t stop)
{
    struct state *state = self->state;
    const struct ct_encoder encoder = *self->encoder;
    struct ct_hart_stride stride = ct_hart_begin_stride(&self->hart);
    uint64_t address = state->hart.address, base = state->hart.base, outcomes = state->outcomes;
    uint64_t base_mask = relative_mask(self);
    enum report report = state->report;
    struct ct_te_packet packet;
    while (at < stop && outcomes < 2 << PATH_OUTCOMES && ct_te_read_short(&encoder, bytes + at, &packet) &&
           packet.kind == CT_TE_ADDRESS) {
        const struct ct_path *path =
            ct_stride_recall(&stride, address, CT_ASK_ROUTE | CT_ROUTE_GOES_ON | outcomes);
        uint64_t target = ct_widened_address(&encoder, packet.address + (base & base_mask));
        if (!path || path->outcome != CT_NEEDS_TARGET || !fits_report(path, report) || target & 1)
            break;
        /* Few jumps lead to a branch, so the next lookup need not wait for this one. */
        uint64_t left = outcomes >> path->atoms_used;
        if (__builtin_expect(left == CT_NO_ATOMS, true)) {
            report = PLAIN;
            outcomes = packet.outcomes;
        } else if (left <= TAKEN) {
            report = BRANCH;
            outcomes = joined(left, packet.outcomes);
        } else {
            break;
        }
        ct_stride_add(&stride, path);
        address = base;
        base = target;
        at += packet.size;
    }
    state->hart.base = base;
    state->outcomes = outcomes;
    state->report = (uint8_t)report;
    ct_hart_end_stride(&self->hart, &stride, address);
    return at;
}

static size_t decode(const struct ct_decoder *decoder, size_t at, size_t stop);

static void try_sync(struct etrace *self, const struct ct_decoder *decoder, size_t end)
{
    struct state copy = *self->state;
    if (is_followed(self) && !ct_passes_trial(decoder, (struct ct_trial){decode, &copy, end, 0}))
        lose(self, CT_GAP_MISMATCH);
}

static size_t decode(const struct ct_decoder *decoder, size_t at, size_t stop)
{
    struct etrace self = typed(decoder);
    size_t bulk_stop = CT_MIN(stop, decoder->size - CT_MIN(decoder->size, CT_TE_MAX_SIZE));
    while (at < stop && !ct_hart_must_stop(&self.hart)) {
        struct ct_te_packet common, packet;
        if (self.state->holds && !self.state->holds_time && ct_hart_can_stride(&self.hart) &&
            (at = follow_bulk(&self, decoder->bytes, at, bulk_stop)) >= stop)
            break;
        if (decoder->size - at >= CT_TE_MAX_SIZE &&
            ct_te_read_short(self.encoder, decoder->bytes + at, &common)) {
            take_flow(&self, &common);
            at += common.size;
            continue;
        }
        ct_te_read(self.encoder, decoder->bytes + at, decoder->size - at, &packet);
        if (packet.kind < CT_TE_PADDING && packet.source == self.encoder->source) {
            take_packet(&self, &packet);
            if (packet.kind <= CT_TE_TRAP && ct_needs_trial(decoder->recorder))
                try_sync(&self, decoder, at + packet.size);
        } else if (packet.kind == CT_TE_BAD) {
            reject(&self, 1, self.encoder->is_first_source);
        } else if (packet.kind == CT_TE_INCOMPLETE && self.encoder->is_first_source) {
            decoder->recorder->undecoded_bytes += packet.size;
        }
        at += packet.size;
    }
    return at;
}

/* Lengths that are read from the wrong bytes soon lead to a true header. */
static size_t find_sync(const struct ct_decoder *decoder, size_t stop)
{
    ((struct state *)decoder->state)->hart.phase = CT_HART_LOST;
    return ct_hart_find_sync(decoder, stop, decode);
}

static bool states_agree(const void *a, const void *b)
{
    return !memcmp(a, b, sizeof(struct state));
}

static bool copy_state(void *to, const void *from)
{
    *(struct state *)to = *(const struct state *)from;
    return true;
}

static void flush(const struct ct_decoder *decoder)
{
    struct etrace self = typed(decoder);
    finish(&self, false);
    *self.state = (struct state){0};
}

const struct ct_decoder_methods ct_etrace_decoder = {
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
