/* A model of one ETMv3 or PTM trace unit of an A-profile core. */
#include "encoder.h"

enum { PERIODIC = 0, TRACE_ON = 1, NON_SECURE = 1, CANCELS = 0x20 };

static bool is_ptm(const struct encoder *encoder)
{
    return encoder->options->protocol == PROTOCOL_PTM;
}

static bool counts_cycles(const struct encoder *encoder)
{
    return encoder->options->cycle_threshold;
}

/* Returns how many of the oldest atoms it took. */
static unsigned put_ptm_atoms(struct encoder *encoder, unsigned limit)
{
    unsigned count = CT_MIN(limit, 5), field = 1;
    for (unsigned i = 0; i < count; i++)
        field = field << 1 | !(encoder->atoms >> i & 1);
    encoder_put(encoder, 0x80 | (count == 1 ? field & 1 : field) << 1);
    return count;
}

static unsigned put_p_header(struct encoder *encoder, unsigned limit)
{
    unsigned run =
        CT_MIN((unsigned)__builtin_ctzll(~encoder->atoms), CT_MIN(limit, counts_cycles(encoder) ? 7U : 15U));
    bool skips = run < limit && !(encoder->atoms >> run & 1);
    bool is_pair = limit >= 2 && (run == 0 || encoder_varies(encoder));
    if (is_pair)
        encoder_put(encoder, 0x82 | (~encoder->atoms & 1) << 3 | (~encoder->atoms & 2) << 1);
    else
        encoder_put(encoder, 0x80 | (unsigned)skips << 6 | run << 2);
    if (counts_cycles(encoder))
        encoder->cycles_written += is_pair ? 1 : run + skips;
    return is_pair ? 2 : run + skips;
}

static void put_atoms_until(struct encoder *encoder, unsigned left)
{
    while (encoder->atom_count > left) {
        unsigned limit = encoder->atom_count;
        limit = encoder_varies(encoder) ? 1 + encoder_random(encoder, limit) : limit;
        unsigned count = (is_ptm(encoder) ? put_ptm_atoms : put_p_header)(encoder, limit);
        encoder->atoms >>= count;
        encoder->atom_count -= count;
    }
}

static void flush(struct encoder *encoder)
{
    put_atoms_until(encoder, 0);
}

/* PTM's count of the cycles since the last, in a first byte that has the bits of FIRST too. */
static void put_ptm_cycles(struct encoder *encoder, unsigned first)
{
    if (!is_ptm(encoder) || !counts_cycles(encoder))
        return;
    uint64_t cycles = encoder->cycles;
    encoder->cycles_written += cycles;
    encoder->cycles = 0;
    encoder_put(encoder, first | (cycles & 15) << 2 | (cycles > 15 ? 0x40 : 0));
    if (cycles > 15)
        encoder_put_variable(encoder, cycles >> 4);
}

static void add_atom(struct encoder *encoder, bool executed)
{
    if (is_ptm(encoder) && counts_cycles(encoder)) {
        put_ptm_cycles(encoder, executed ? 0x80 : 0x82);
        return;
    }
    put_atoms_until(encoder, 16);
    encoder->atoms |= (uint64_t)executed << encoder->atom_count++;
}

/* In as few bytes as hold what differs from the last address. */
static void put_address(struct encoder *encoder, location target, bool marks_exception)
{
    bool is_short = is_ptm(encoder) || encoder->options->short_exceptions;
    unsigned shift = target & 1 ? 1 : 2, size = 1;
    uint64_t field = target >> shift << 1 | 1, changed = (target ^ encoder->history[0]) >> shift;
    while (size < 5 && (changed >> (7 * size - 1 - (is_short && size > 1)) || encoder_varies(encoder) ||
                        (marks_exception && (!is_short || size == 1))))
        size++;
    size = (target ^ encoder->history[0]) & 1 ? 5 : size;
    flush(encoder);
    for (unsigned i = 1; i < size; i++, field >>= 7)
        encoder_put(encoder, field | 0x80);
    field &= is_short && size > 1 ? 0x3f : 0x7f;
    encoder_put(encoder, field | (size == 5 ? 0x20U >> shift : 0) | (marks_exception ? 0x40 : 0));
    encoder->history[0] = target;
}

static void put_isync(struct encoder *encoder, const struct block *block, uint32_t tid, unsigned reason)
{
    unsigned information = reason << 5 | NON_SECURE << 3 | 1, id_size = encoder->options->context_ids ? 4 : 0;
    encoder->history[0] = locate(block->start, block);
    encoder->return_count = 0;
    encoder->timestamp = 0;
    encoder->unmarked = 0;
    encoder_put(encoder, 0x08);
    if (!is_ptm(encoder)) {
        encoder_put_fixed(encoder, tid, id_size);
        encoder_put(encoder, information);
    }
    encoder_put_fixed(encoder, encoder->history[0], 4);
    if (is_ptm(encoder)) {
        encoder_put(encoder, information);
        if (reason != PERIODIC)
            put_ptm_cycles(encoder, 0);
        encoder_put_fixed(encoder, tid, id_size);
    }
}

static void put_async(struct encoder *encoder)
{
    flush(encoder);
    encoder->sync_offset = encoder->bytes.count;
    encoder_put_fixed(encoder, 0x800000000000, 6);
}

static void trace_on(struct encoder *encoder, const struct block *block, uint32_t tid)
{
    flush(encoder);
    if (encoder->bytes.count == 0)
        put_async(encoder);
    put_isync(encoder, block, tid, TRACE_ON);
}

static void sync(struct encoder *encoder, const struct block *block, uint32_t tid)
{
    put_async(encoder);
    put_isync(encoder, block, tid, PERIODIC);
}

static void straight(struct encoder *encoder, const struct block *block)
{
    if (is_ptm(encoder)) {
        encoder->unmarked = block->flags & BLOCK_WAYPOINT ? 0 : locate(block_last(block), block);
        return;
    }
    if (counts_cycles(encoder) && block->start % 11 == 0) {
        unsigned waits = 1 + encoder_random(encoder, 8);
        flush(encoder);
        encoder_put(encoder, 0xa0 | (waits - 1) << 2);
        encoder->cycles_written += waits;
    }
    for (uint32_t i = block->flags & BLOCK_WAYPOINT ? 1 : 0; i < block->instructions; i++)
        add_atom(encoder, true);
}

static void waypoint(struct encoder *encoder, const struct block *block, const struct block *next, bool taken)
{
    location target = locate(next->start, next);
    bool is_indirect = block->flags & BLOCK_INDIRECT;
    bool predicted = taken && is_indirect && encoder->return_count &&
                     encoder->returns[encoder->return_count - 1] == target;
    bool has_address =
        taken && !predicted &&
        (is_indirect || encoder->options->broadcast || (!is_ptm(encoder) && next->isa != block->isa));
    if (!has_address || !is_ptm(encoder))
        add_atom(encoder, taken || block->flags & BLOCK_BARRIER);
    if (has_address) {
        put_address(encoder, target, false);
        put_ptm_cycles(encoder, 0);
    }
    encoder->return_count -= predicted;
    if (taken)
        encoder_push_return(encoder, block);
    if (encoder->options->seed && encoder_random(encoder, 64) == 0) {
        flush(encoder);
        encoder_put(encoder, encoder_random(encoder, 2) ? 0x66 : 0x0c); /* an Ignore packet or a trigger */
    }
}

static void exception(struct encoder *encoder, unsigned type, location preferred_return)
{
    enum { SVC = 10 };
    (void)preferred_return;
    bool is_call = type == EXCEPTION_CALL, cancels = encoder->options->cancels && !is_call;
    if (cancels)
        add_atom(encoder, true);
    if (encoder->unmarked) {
        flush(encoder);
        encoder_put(encoder, 0x72);
        put_address(encoder, encoder->unmarked, false);
    }
    put_address(encoder, is_call ? 0xffff0008 : 0xffff0018, true);
    encoder_put(encoder, (cancels ? CANCELS : 0) | (is_call ? SVC : type) << 1 | NON_SECURE);
    put_ptm_cycles(encoder, 0);
}

static void timestamp(struct encoder *encoder, uint64_t time)
{
    if (!encoder->options->timestamps)
        return;
    flush(encoder);
    encoder_put(encoder, 0x42);
    encoder_put_time(encoder, time);
    put_ptm_cycles(encoder, 0);
}

const struct encoding etm3_encoding = {trace_on, sync, straight, waypoint, exception, timestamp, flush};
