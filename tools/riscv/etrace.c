#include "encoder.h"

enum { START, TRAP, SUPPORT = 3 };
enum { ENDED = 1, ENDED_AFTER_JUMP = 3, FULL_MAP = 31, USER_CALL = 8, TIMER = 7 };

static struct {
    bool is_on, after_jump, needs_sync;
    enum trap trap; /* just before the next instruction */
    uint64_t map, branches, address, synced_at, time;
    uint16_t serial;
} state;

static struct {
    bool bits[512];
    unsigned count;
} payload;

static void put(uint64_t value, uint64_t width)
{
    for (unsigned i = 0; i < width; i++)
        payload.bits[payload.count++] = value >> i & 1;
}

static void pack(uint8_t *bytes, unsigned *at, uint64_t value, uint64_t width)
{
    for (unsigned i = 0; i < width; i++, ++*at)
        bytes[*at / 8] |= (uint8_t)((value >> i & 1) << *at % 8);
}

/* Every source runs the same. */
static void send(void)
{
    bool last = payload.bits[payload.count - 1];
    while (!settings.esp32 && payload.count > 1 && payload.bits[payload.count - 2] == last)
        payload.count--;
    unsigned length = (payload.count + (unsigned)settings.source_bits % 8 + 7) / 8;
    for (uint64_t source = 0; source < settings.sources; source++) {
        uint8_t bytes[64] = {(uint8_t)(settings.esp32
                                           ? length + 3
                                           : length | settings.reference << 6 | settings.timestamps << 7)};
        unsigned at = 8;
        pack(bytes, &at, state.serial, settings.esp32 ? 16 : 0);
        pack(bytes, &at, source, settings.source_bits);
        pack(bytes, &at, state.time, settings.timestamps ? 32 : 0);
        for (unsigned i = 0; i < payload.count || at % 8; i++)
            pack(bytes, &at, i < payload.count ? payload.bits[i] : last && !settings.esp32, 1);
        emit(bytes, at / 8);
    }
    state.serial++;
    payload.count = 0;
}

static void put_address(uint64_t address)
{
    put(address >> settings.dropped_bits, settings.address_bits - settings.dropped_bits);
}

static void send_support(bool is_enabled, unsigned status)
{
    put(3 | SUPPORT << 2, 4);
    put(is_enabled, settings.old_packets ? 1 : 2);
    put(status, 2);
    put((settings.reference || settings.esp32) && settings.full_addresses ? 4 : 0,
        settings.old_packets ? 0 : 6);
    send();
}

static void send_sync(uint64_t address, unsigned privilege)
{
    put(3 | (unsigned)(state.trap ? TRAP : START) << 2, 4);
    put(state.branches ? state.map : 1, 1);
    put(privilege, settings.privilege_bits);
    put(CONTEXT, settings.context_bits);
    if (state.trap) {
        put(state.trap == SYSTEM_CALL ? USER_CALL : TIMER, settings.cause_bits);
        put(state.trap == INTERRUPT, 1);
        put(1, !settings.old_packets);
    }
    put_address(address);
    put(0, state.trap == SYSTEM_CALL || (state.trap && settings.old_packets) ? settings.address_bits : 0);
    send();
    state.map = state.branches = 0;
    state.address = address;
    state.synced_at = emitted;
}

static void put_address_and_flags(uint64_t address, bool updiscon)
{
    put_address(address);
    bool top = payload.bits[payload.count - 1];
    put(top, 1);
    put(top != updiscon ? 3 : 0, settings.esp32 ? 1 : 2);
}

/* A difference has a sign, and a full address has none. */
static void put_flags_and_address(uint64_t address, bool updiscon)
{
    int64_t field = (int64_t)address / 2;
    unsigned width = 8;
    while (width < 32 && (settings.full_addresses ? field >> width : (field + (1LL << (width - 1))) >> width))
        width += 8;
    bool top = field >> (width - 1) & 1;
    put(top, 1);
    put(top != updiscon, 1);
    put(0, -payload.count % 8);
    put((uint64_t)field, width);
}

static void send_address(uint64_t address, bool updiscon)
{
    unsigned width = 1;
    while (width < state.branches)
        width = 2 * width + 1;
    put(state.branches ? 1 : 2, 2);
    put(state.branches | state.map << 5, state.branches ? 5 + width : 0);
    (settings.esp32 && !settings.old_packets ? put_flags_and_address : put_address_and_flags)(
        settings.full_addresses ? address : address - state.address, updiscon);
    send();
    state.map = state.branches = 0;
    state.address = address;
}

/* An instruction whose branch outcome, if any, is in the map. With IS_LAST a packet of format 3 follows. */
static void retire(uint64_t address, unsigned privilege, bool is_last, bool flags_jump)
{
    if (state.needs_sync || state.trap) {
        send_sync(address, privilege);
    } else if (state.after_jump || is_last) {
        send_address(address, state.after_jump && flags_jump);
    } else if (state.branches == FULL_MAP) {
        put(1 | state.map << 7, 7 + FULL_MAP);
        send();
        state.map = state.branches = 0;
    }
    state.after_jump = state.needs_sync = false;
    state.trap = NO_TRAP;
}

/* Only a block's first and last instructions can cause a packet. */
void encode_etrace(const struct visit *visit)
{
    const struct block *block = visit->block;
    if (!state.is_on)
        send_support(state.needs_sync = true, 0);
    state.is_on = visit->next;
    state.time = visit->time - block->instructions;
    if (block->instructions > 1)
        retire(block->start, visit->privilege, false, false);
    if (block->flags & BLOCK_CONDITIONAL)
        state.map |= (uint64_t)!is_taken(visit) << state.branches++;
    state.time = visit->time - 1;
    bool syncs = block->flags & BLOCK_EXCEPTION_RETURN || emitted - state.synced_at >= settings.sync_bytes;
    bool was_after_jump = state.after_jump && !state.needs_sync;
    /* To an ESP32, the flag before an interrupt says that a jump's target has not run. So that is reported
     * twice. */
    if (settings.esp32 && visit->trap && block->instructions == 1)
        retire(block->start, visit->privilege, false, false);
    retire(block_last(block), visit->privilege, syncs || visit->trap || !visit->next,
           visit->next && (syncs || visit->trap));
    state.after_jump = block->flags & BLOCK_INDIRECT;
    state.needs_sync = syncs;
    state.trap = visit->trap;
    if (!visit->next)
        send_support(false, was_after_jump ? ENDED_AFTER_JUMP : ENDED);
}
