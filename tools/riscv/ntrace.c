#include "encoder.h"

#include <string.h>

enum code {
    OWNERSHIP = 2,
    DIRECT,
    INDIRECT,
    SYNC = 9,
    DIRECT_SYNC = 11,
    INDIRECT_SYNC,
    FULL = 27,
    HISTORY,
    HISTORY_SYNC,
    REPEAT,
    STOP = 33
};
enum { PERIODIC = 2, ENABLE = 5, DISABLED = 4, MOST_RETURNS = 32, HISTORY_BITS = 31 };

struct message {
    uint64_t code;
    uint64_t fixed, fixed_bits; /* what comes before the first field of variable length */
    uint64_t fields[3], field_count;
};

static struct {
    bool is_on;
    uint64_t count, history, address, synced_at, time, sent_time;
    uint64_t returns[MOST_RETURNS], depth;
    uint64_t full_history, full_repeats;
    struct message latest;
    uint64_t latest_repeats;
} state;

static unsigned put_field(uint8_t *bytes, unsigned size, uint64_t value, uint64_t least_bits)
{
    for (uint64_t bits = 0; value || bits < least_bits; bits += 6, value >>= 6)
        bytes[size++] = (uint8_t)(value << 2);
    bytes[size - 1] |= 1;
    return size;
}

/* Every source runs the same. */
static void send(struct message message)
{
    bool is_sync = message.code == SYNC || message.code == DIRECT_SYNC || message.code == INDIRECT_SYNC ||
                   message.code == HISTORY_SYNC;
    uint64_t before = is_sync ? 0 : state.sent_time, lead = settings.source_bits + message.fixed_bits;
    for (uint64_t source = 0; source < settings.sources; source++) {
        uint8_t bytes[64] = {(uint8_t)(message.code << 2)};
        unsigned size = put_field(
            bytes, 1, source | message.fixed << settings.source_bits | message.fields[0] << lead, lead + 1);
        for (unsigned i = 1; i < message.field_count; i++)
            size = put_field(bytes, size, message.fields[i], 1);
        if (settings.timestamps)
            size = put_field(bytes, size, settings.sifive ? state.time ^ before : state.time - before, 1);
        bytes[size - 1] |= 3;
        emit(bytes, size);
    }
    state.sent_time = state.time;
}

static void send_repeats(void)
{
    uint64_t all_taken = (2ULL << HISTORY_BITS) - 1, history = state.full_history, times = state.full_repeats;
    if (state.latest_repeats)
        send((struct message){REPEAT, 0, 0, {state.latest_repeats}, 1});
    if (times && settings.sifive && (history == all_taken || history == 1ULL << HISTORY_BITS))
        send((struct message){FULL, history == all_taken ? 9 : 8, 4, {times * HISTORY_BITS}, 1});
    else if (times)
        send((struct message){FULL, times > 1 ? 2 : 1, 4, {history, times}, times > 1 ? 2 : 1});
    state.latest_repeats = state.full_repeats = 0;
}

static void send_ownership(unsigned privilege)
{
    if (settings.ownership)
        send((struct message){OWNERSHIP, 0, 0, {CONTEXT << 5 | privilege << 2 | 2}, 1});
}

static void add_outcome(bool taken)
{
    state.history = state.history << 1 | taken;
    if (!(state.history >> HISTORY_BITS))
        return;
    if (state.history != state.full_history || state.latest_repeats)
        send_repeats();
    state.latest.code = 0;
    state.full_history = state.history;
    state.full_repeats++;
    state.history = 1;
    if (!settings.repeats)
        send_repeats();
}

static void send_sync(enum code code, uint64_t reason, uint64_t type, uint64_t address, unsigned privilege)
{
    bool has_type = code == INDIRECT_SYNC || code == HISTORY_SYNC;
    send_repeats();
    send((struct message){code,
                          reason | type << 4,
                          has_type ? 6 : 4,
                          {state.count, address / 2, state.history},
                          code == HISTORY_SYNC ? 3 : 2});
    send_ownership(privilege);
    state.count = state.depth = state.latest.code = 0;
    state.history = 1;
    state.address = address;
    state.synced_at = emitted;
}

static bool is_sync_due(void)
{
    return emitted - state.synced_at >= settings.sync_bytes;
}

static void send_branch(struct message message)
{
    if (settings.repeats && !state.full_repeats && !message.fields[1] &&
        !memcmp(&message, &state.latest, sizeof message)) {
        state.latest_repeats++;
    } else {
        send_repeats();
        send(state.latest = message);
    }
    state.count = 0;
    state.history = 1;
}

static void send_indirect(uint64_t type, uint64_t target, unsigned privilege, bool changes_privilege)
{
    bool has_history = state.history != 1;
    if (is_sync_due()) {
        send_sync(has_history ? HISTORY_SYNC : INDIRECT_SYNC, PERIODIC, type, target, privilege);
        return;
    }
    send_branch((struct message){has_history ? HISTORY : INDIRECT,
                                 type,
                                 2,
                                 {state.count, (target ^ state.address) / 2, state.history},
                                 2U + has_history});
    state.address = target;
    if (changes_privilege) {
        send_repeats();
        send_ownership(privilege);
    }
}

/* Whether a decoder can work out the block's target. */
static bool follow_links(const struct visit *visit)
{
    const struct block *block = visit->block;
    bool is_known =
        !(block->flags & BLOCK_INDIRECT) || (settings.loaded_jumps && block->flags & BLOCK_LOADED);
    if (block->flags & BLOCK_RETURN && state.depth)
        is_known |= state.returns[--state.depth] == visit->next;
    if (block->flags & BLOCK_CALL && settings.return_stack) {
        if (state.depth == settings.return_stack)
            memmove(state.returns, state.returns + 1, --state.depth * sizeof *state.returns);
        state.returns[state.depth++] = block->end;
    }
    return is_known;
}

static void end_block(const struct visit *visit)
{
    const struct block *block = visit->block;
    bool is_conditional = block->flags & BLOCK_CONDITIONAL;
    if (is_conditional && settings.history)
        add_outcome(is_taken(visit));
    if (!follow_links(visit))
        send_indirect(0, visit->next, USER, block->flags & BLOCK_EXCEPTION_RETURN);
    else if (is_sync_due() && !visit->trap)
        send_sync(settings.history                    ? HISTORY_SYNC
                  : is_conditional && is_taken(visit) ? DIRECT_SYNC
                                                      : SYNC,
                  PERIODIC, 0, visit->next, USER);
    else if (is_conditional && !settings.history && is_taken(visit))
        send_branch((struct message){DIRECT, 0, 0, {state.count}, 1});
}

void encode_ntrace(const struct visit *visit)
{
    const struct block *block = visit->block;
    if (!state.is_on)
        send_sync(SYNC, ENABLE, 0, block->start, USER);
    state.is_on = visit->next;
    state.time = visit->time;
    if (state.count >= settings.count_limit) {
        send_repeats();
        send((struct message){FULL, 0, 4, {state.count}, 1});
        state.count = state.latest.code = 0;
    }
    /* By the standard an ECALL does not retire. SiFive's encoders count it, and do not tell traps apart. */
    state.count += (block->end - block->start) / 2 - (visit->trap == SYSTEM_CALL && !settings.sifive ? 2 : 0);
    if (!visit->next) {
        send_repeats();
        send((struct message){
            STOP, DISABLED | settings.history << 4, 6, {state.count, state.history}, 1 + settings.history});
        state.count = 0;
        return;
    }
    end_block(visit);
    if (visit->trap)
        send_indirect(settings.sifive              ? 1
                      : visit->trap == SYSTEM_CALL ? 2
                                                   : 3,
                      settings.handler, MACHINE, true);
}
