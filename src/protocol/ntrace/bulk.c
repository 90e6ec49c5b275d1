#include "protocol/ntrace/bulk.h"

/* A message of up to three fields in the eight bytes after its header. Those that it lacks are 0. */
struct short_message {
    uint64_t fields[3];
    unsigned size, field_count; /* the count is 0 if it is longer, or bad */
    unsigned second_bits;
};

/* How many bits of payload there are up to the byte with the lowest bit of ENDS; more than all if none. */
static inline unsigned bits_through(uint64_t ends)
{
    return ((unsigned)__builtin_ctzll(ends | 1ULL << 63) + 8) * 3 / 4;
}

static inline struct short_message read_short(const uint8_t *bytes)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t word = ct_load(bytes + 1, 8), lasts = word >> 1 & ones, last = lasts & -lasts;
    uint64_t within = (last << 8) - 1, ends = word & ones & within;
    uint64_t payloads = ct_message_payloads(word & within);
    unsigned first = bits_through(ends), second = bits_through(ends & (ends - 1));
    return (struct short_message){
        {payloads & ((1ULL << first) - 1), (payloads & ((1ULL << second) - 1)) >> first, payloads >> second},
        (unsigned)__builtin_ctzll(lasts | 1ULL << 63) / 8 + 2,
        ends & last ? (unsigned)(ends * ones >> 56) : 0,
        second - first};
}

/* WITH_HISTORY says whether every conditional branch has an outcome. No message here changes that. */
static inline __attribute__((always_inline)) size_t
follow(struct ct_hart *hart, const struct ct_encoder encoder, struct ct_ntrace_progress *progress,
       const uint8_t *bytes, size_t size, unsigned most_outcomes, bool with_history)
{
    static const uint8_t field_counts[2][256] = {
        {[CT_MESSAGE_DIRECT << 2] = 1, [CT_MESSAGE_INDIRECT << 2] = 2},
        {[CT_MESSAGE_INDIRECT << 2] = 2, [CT_MESSAGE_HISTORY << 2] = 3}};
    struct ct_hart_stride stride = ct_hart_begin_stride(hart);
    uint64_t address = progress->hart.address, base = progress->hart.base;
    const uint8_t *at = bytes, *stop = bytes + size;
    while (at < stop) {
        struct short_message message = read_short(at);
        unsigned count = field_counts[with_history][*at], is_indirect = with_history || count > 1;
        uint64_t first = message.fields[0] ^ encoder.source,
                 history = with_history ? message.fields[2] | (count < 3) : 1;
        /* The source is this one, and an indirect branch is no trap. */
        unsigned lead = encoder.source_bits + 2 * is_indirect;
        uint64_t length = 2 * (first >> lead);
        if (!count || count != message.field_count || first & ((1U << lead) - 1) ||
            length - 1 >= CT_NTRACE_LONGEST_IN_KEY || history - 1 >= (2ULL << most_outcomes) - 1)
            break;
        uint64_t outcomes = ct_history_outcomes(history);
        uint64_t counted = CT_ROUTE_PASSES_BRANCHES | ct_route_size((uint32_t)length) |
                           !is_indirect * CT_ROUTE_LAST_IS_TAKEN;
        const struct ct_path *path = ct_stride_recall(
            &stride, address, CT_ASK_ROUTE | CT_ROUTE_GOES_ON | outcomes | (with_history ? 0 : counted));
        if (!path || path->size != length || path->outcome != is_indirect * CT_NEEDS_TARGET ||
            !(path->last_flags & CT_IS_TAKEN) || outcomes >> path->atoms_used != CT_NO_ATOMS)
            break;
        base ^= ct_message_address(&encoder, message.fields[1], message.second_bits);
        /* Chosen through memory, so that after an indirect branch the next lookup need not wait for this one.
         */
        const uint64_t nexts[] = {stride.window.start + (uint64_t)(int64_t)path->next, base};
        address = nexts[is_indirect];
        progress->latest = (struct ct_leg){outcomes, (uint32_t)length, *at >> 2, 0};
        ct_stride_add(&stride, path);
        at += message.size;
    }
    progress->hart.base = base;
    ct_hart_end_stride(hart, &stride, address);
    return (size_t)(at - bytes);
}

size_t ct_ntrace_follow_bulk(struct ct_hart *hart, const struct ct_encoder *encoder,
                             struct ct_ntrace_progress *progress, const uint8_t *bytes, size_t size,
                             unsigned most_outcomes)
{
    if (!ct_hart_can_stride(hart))
        return 0;
    return progress->uses_history ? follow(hart, *encoder, progress, bytes, size, most_outcomes, true)
                                  : follow(hart, *encoder, progress, bytes, size, most_outcomes, false);
}
