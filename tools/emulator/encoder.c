#include "encoder.h"

#include <err.h>
#include <string.h>

enum { LONGEST_ATOM_PACKET = 24 };

void encoder_put(struct encoder *encoder, uint64_t byte)
{
    if (!CT_PUSH(encoder->bytes, (uint8_t)byte))
        errx(1, "out of memory");
}

void encoder_put_fixed(struct encoder *encoder, uint64_t value, unsigned size)
{
    for (unsigned i = 0; i < size; i++)
        encoder_put(encoder, value >> 8 * i);
}

void encoder_put_variable(struct encoder *encoder, uint64_t value)
{
    for (; value > 0x7f; value >>= 7)
        encoder_put(encoder, value | 0x80);
    encoder_put(encoder, value);
}

void encoder_put_time(struct encoder *encoder, uint64_t time)
{
    uint64_t changed = time ^ encoder->timestamp;
    encoder->timestamp = time;
    for (; changed > 0x7f; changed >>= 7, time >>= 7)
        encoder_put(encoder, time | 0x80);
    encoder_put(encoder, time & 0x7f);
}

void encoder_push_return(struct encoder *encoder, const struct block *block)
{
    if (block->flags & BLOCK_CALL && encoder->options->return_stack) {
        if (encoder->return_count == RETURN_STACK_DEPTH)
            memmove(encoder->returns, encoder->returns + 1, --encoder->return_count * sizeof(location));
        encoder->returns[encoder->return_count++] = locate(block->end, block);
    }
}

unsigned encoder_random(struct encoder *encoder, unsigned limit)
{
    encoder->random = encoder->random * 6364136223846793005ULL + 1442695040888963407ULL;
    return (unsigned)((encoder->random >> 32) * limit >> 32);
}

/* Some blocks stall, so that functions differ in their instructions per cycle. */
uint64_t encoder_spend_cycles(struct encoder *encoder, const struct block *block)
{
    uint64_t cycles = block->instructions / 2 + 1 + (block->start % 44 == 0 ? 20 : 0);
    encoder->cycles += cycles;
    return cycles;
}

bool encoder_varies(struct encoder *encoder)
{
    return encoder->options->seed && encoder_random(encoder, 4) == 0;
}

/* Writes one packet with up to LIMIT of the oldest atoms, and returns how many it took. */
static unsigned put_atom_packet(struct encoder *encoder, unsigned limit)
{
    static const struct {
        uint8_t count, atoms, header;
    } patterns[] = {{5, 0x1e, 0xf5}, {5, 0x00, 0xd5}, {5, 0x0a, 0xd6}, {5, 0x15, 0xd7},
                    {4, 0x0e, 0xdc}, {4, 0x00, 0xdd}, {4, 0x0a, 0xde}, {4, 0x05, 0xdf}};
    static const uint8_t short_headers[] = {0, 0xf6, 0xd8, 0xf8};
    uint64_t atoms = encoder->atoms;
    unsigned run = CT_MIN((unsigned)__builtin_ctzll(~atoms), CT_MIN(limit, LONGEST_ATOM_PACKET) - 1);
    if (run >= 3) {
        encoder_put(encoder, (atoms >> run & 1 ? 0xc0 : 0xe0) + run - 3);
        return run + 1;
    }
    for (size_t i = 0; limit >= 4 && i < CT_LENGTH(patterns); i++) {
        if (limit >= patterns[i].count && (atoms & ((1u << patterns[i].count) - 1)) == patterns[i].atoms) {
            encoder_put(encoder, patterns[i].header);
            return patterns[i].count;
        }
    }
    unsigned count = CT_MIN(limit, 3);
    encoder_put(encoder, short_headers[count] | (atoms & ((1u << count) - 1)));
    return count;
}

static void put_atoms_until(struct encoder *encoder, unsigned left)
{
    while (encoder->atom_count > left) {
        unsigned limit = encoder->atom_count;
        unsigned count =
            put_atom_packet(encoder, encoder_varies(encoder) ? 1 + encoder_random(encoder, limit) : limit);
        encoder->atoms >>= count;
        encoder->atom_count -= count;
    }
}

/* Starts a packet other than an atom packet. */
static void put_header(struct encoder *encoder, unsigned header)
{
    put_atoms_until(encoder, 0);
    encoder_put(encoder, header);
}

/* Elements beyond the greatest depth commit the oldest ones without a packet. */
static void count_element(struct encoder *encoder)
{
    encoder->uncommitted += encoder->uncommitted < encoder->options->speculation;
}

static void add_atom(struct encoder *encoder, bool executed)
{
    put_atoms_until(encoder, LONGEST_ATOM_PACKET);
    encoder->atoms |= (uint64_t)executed << encoder->atom_count++;
    count_element(encoder);
}

static void remember(struct encoder *encoder, location target)
{
    memmove(encoder->history + 1, encoder->history, sizeof encoder->history - sizeof target);
    encoder->history[0] = target;
}

static void put_long_address(struct encoder *encoder, location target, unsigned size)
{
    encoder_put(encoder, target >> (target & 1 ? 1 : 2) & 0x7f);
    encoder_put(encoder, target & 1 ? target >> 8 : target >> 9 & 0x7f);
    encoder_put_fixed(encoder, target >> 16, size - 2);
}

static void put_address(struct encoder *encoder, location target)
{
    unsigned thumb = target & 1, shift = 2 - thumb, match = 0;
    uint64_t changed = (target ^ encoder->history[0]) >> shift;
    while (match < ADDRESS_HISTORY && encoder->history[match] != target)
        match++;
    if (match < ADDRESS_HISTORY && !encoder_varies(encoder)) {
        put_header(encoder, 0x90 + match);
    } else if (changed >> 7 == 0 && !encoder_varies(encoder)) {
        put_header(encoder, 0x95 + thumb);
        encoder_put(encoder, target >> shift & 0x7f);
    } else if (changed >> 15 == 0 && !encoder_varies(encoder)) {
        put_header(encoder, 0x95 + thumb);
        encoder_put(encoder, target >> shift | 0x80);
        encoder_put(encoder, target >> (shift + 7));
    } else {
        bool wide = changed >> (32 - shift) || encoder_varies(encoder);
        put_header(encoder, (wide ? 0x9d : 0x9a) + thumb);
        put_long_address(encoder, target, wide ? 8 : 4);
    }
    remember(encoder, target);
}

static void put_context(struct encoder *encoder, bool wide, uint32_t tid)
{
    enum { AARCH64 = 0x10, NON_SECURE = 0x20, HAS_VMID = 0x40, HAS_CONTEXT_ID = 0x80 };
    bool has_vmid = encoder->options->vmids, has_id = encoder->options->context_ids;
    encoder_put(encoder, encoder->level | NON_SECURE | (wide ? AARCH64 : 0) | (has_vmid ? HAS_VMID : 0) |
                             (has_id ? HAS_CONTEXT_ID : 0));
    encoder_put_fixed(encoder, tid, has_vmid ? 4 : 0);
    encoder_put_fixed(encoder, tid, has_id ? 4 : 0);
}

static void put_address_and_context(struct encoder *encoder, const struct block *block, uint32_t tid)
{
    location target = locate(block->start, block);
    bool wide = block->isa == ISA_A64, apart = encoder_varies(encoder);
    if (apart) {
        put_header(encoder, 0x81);
    } else {
        put_header(encoder, (wide ? 0x85 : 0x82) + (unsigned)(target & 1));
        put_long_address(encoder, target, wide ? 8 : 4);
        remember(encoder, target);
    }
    put_context(encoder, wide, tid);
    if (apart)
        put_address(encoder, target);
}

static void put_commit(struct encoder *encoder, unsigned count)
{
    if (count == 0)
        return;
    put_header(encoder, 0x2d);
    encoder_put_variable(encoder, count);
    encoder->uncommitted -= count;
}

void encode_flush(struct encoder *encoder)
{
    put_atoms_until(encoder, 0);
    put_commit(encoder, encoder->uncommitted);
}

static void put_trace_info(struct encoder *encoder)
{
    enum { HAS_INFO = 1, HAS_DEPTH = 4, HAS_THRESHOLD = 8 };
    uint64_t threshold = encoder->options->cycle_threshold;
    /* libopencsd 1.3 empties its return stack on reading a Trace Info, before earlier atoms have used it. */
    if (encoder->options->return_stack)
        encode_flush(encoder);
    put_atoms_until(encoder, 0);
    encoder->sync_offset = encoder->bytes.count;
    encoder_put_fixed(encoder, 0, 8);
    encoder_put_fixed(encoder, 0x80000000, 4);
    encoder_put(encoder, 0x01);
    encoder_put(encoder, HAS_INFO | (encoder->uncommitted ? HAS_DEPTH : 0) | (threshold ? HAS_THRESHOLD : 0));
    encoder_put(encoder, threshold != 0);
    if (encoder->uncommitted)
        encoder_put_variable(encoder, encoder->uncommitted);
    if (threshold)
        encoder_put_variable(encoder, threshold);
    memset(encoder->history, 0, sizeof encoder->history);
    encoder->return_count = 0;
    encoder->timestamp = 0;
}

void encode_sync(struct encoder *encoder, const struct block *block, uint32_t tid)
{
    put_trace_info(encoder);
    put_address_and_context(encoder, block, tid);
}

void encode_trace_on(struct encoder *encoder, const struct block *block, uint32_t tid)
{
    encode_flush(encoder);
    if (encoder->bytes.count == 0)
        put_trace_info(encoder);
    put_header(encoder, 0x04);
    put_address_and_context(encoder, block, tid);
    encoder->return_count = 0;
}

void encode_exception(struct encoder *encoder, unsigned type, location preferred_return)
{
    put_header(encoder, 0x06);
    encoder_put(encoder, type << 1 | 1);
    put_address(encoder, preferred_return);
    count_element(encoder);
}

void encode_exception_return(struct encoder *encoder)
{
    add_atom(encoder, true);
    put_header(encoder, 0x07);
}

void encode_arrival(struct encoder *encoder, const struct block *block, unsigned level, uint32_t tid)
{
    if (level == encoder->level) {
        put_address(encoder, locate(block->start, block));
    } else {
        encoder->level = level;
        put_address_and_context(encoder, block, tid);
    }
}

void encode_context(struct encoder *encoder, uint32_t tid)
{
    put_header(encoder, 0x81);
    put_context(encoder, true, tid);
}

void encode_timestamp(struct encoder *encoder, uint64_t time)
{
    if (!encoder->options->timestamps)
        return;
    put_header(encoder, 0x02);
    encoder_put_time(encoder, time);
}

static void put_cycle_count(struct encoder *encoder)
{
    bool commits = encoder->options->speculation;
    uint64_t excess = encoder->cycles - encoder->options->cycle_threshold;
    unsigned count = commits ? 1 + encoder_random(encoder, encoder->uncommitted) : 1;
    if (excess < 4 && count <= 4 && !encoder_varies(encoder)) {
        put_header(encoder, 0x10 | (count - 1) << 2 | (unsigned)excess);
    } else if (excess < 16 && count <= 16 && !encoder_varies(encoder)) {
        put_header(encoder, 0x0c);
        encoder_put(encoder, (count - 1) << 4 | excess);
    } else {
        put_header(encoder, 0x0e);
        if (commits)
            encoder_put_variable(encoder, count);
        encoder_put_variable(encoder, excess);
    }
    encoder->uncommitted -= commits ? count : 0;
    encoder->cycles_written += encoder->cycles;
    encoder->cycles = 0;
}

/* Traces a conditional branch, rightly or not, and some elements of a wrong path, and then corrects it. */
static void put_wrong_path(struct encoder *encoder, bool taken)
{
    bool mispredicted = encoder_random(encoder, 4) != 0;
    unsigned room = (unsigned)CT_MIN(encoder->options->speculation, 8);
    unsigned count = encoder_random(encoder, room);
    add_atom(encoder, taken != (mispredicted || count == 0));
    for (unsigned i = 0; i < count; i++) {
        add_atom(encoder, encoder_random(encoder, 2));
        if (encoder_varies(encoder))
            put_address(encoder, encoder->history[0] + 8 * (uint64_t)encoder_random(encoder, 64));
    }
    encoder->uncommitted -= count;
    if (count > 0 && (!mispredicted || count > 5 || encoder_varies(encoder))) {
        put_header(encoder, 0x2e + mispredicted);
        encoder_put_variable(encoder, count);
        return;
    }
    /* The one-byte forms can carry the newest atom themselves. */
    bool carries_e = encoder->atom_count == 1 && encoder->atoms == 1;
    if (carries_e)
        encoder->atoms = encoder->atom_count = 0;
    put_header(encoder, (count < 2 ? 0x30 + 4 * count : 0x38 + 2 * (count - 2)) + carries_e);
}

static void put_target(struct encoder *encoder, const struct block *block, location target)
{
    bool predicted = !(block->flags & BLOCK_CALL) && encoder->return_count &&
                     encoder->returns[encoder->return_count - 1] == target;
    if (block->flags & BLOCK_INDIRECT && predicted)
        encoder->return_count--;
    else if (block->flags & BLOCK_INDIRECT || encoder->options->broadcast)
        put_address(encoder, target);
    encoder_push_return(encoder, block);
}

void encode_waypoint(struct encoder *encoder, const struct block *block, const struct block *next, bool taken)
{
    const struct encoder_options *options = encoder->options;
    if (options->speculation && block->flags & BLOCK_CONDITIONAL && encoder_random(encoder, 16) == 0)
        put_wrong_path(encoder, taken);
    else
        add_atom(encoder, taken || block->flags & BLOCK_BARRIER);
    if (taken)
        put_target(encoder, block, locate(next->start, next));
    if (options->cycle_threshold && encoder->cycles >= options->cycle_threshold)
        put_cycle_count(encoder);
    else if (options->speculation && encoder_random(encoder, 8) == 0)
        put_commit(encoder, 1 + encoder_random(encoder, encoder->uncommitted));
    /* An Ignore packet or an event. */
    if (options->seed && encoder_random(encoder, 64) == 0)
        put_header(encoder, 0x70 + encoder_random(encoder, 16));
}

static void encode_nothing(struct encoder *encoder, const struct block *block)
{
    (void)encoder, (void)block;
}

const struct encoding etm4_encoding = {encode_trace_on,  encode_sync,      encode_nothing, encode_waypoint,
                                       encode_exception, encode_timestamp, encode_flush};
