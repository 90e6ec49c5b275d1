#include "etm.h"

#include <err.h>

enum {
    PRGCTLR = 0x4,
    STATR = 0xc,
    CONFIGR = 0x10,
    TSCTLR = 0x30,
    SYNCPR = 0x34,
    CCCTLR = 0x38,
    TRACEIDR = 0x40,
    VICTLR = 0x80,
    VIIECTLR = 0x84,
    VISSCTLR = 0x88,
    CNTRLDVR = 0x140,
    IDR0 = 0x1e0,
    RSCTLR = 0x200,
    OSLSR = 0x304,
    ACVR = 0x400,
    ACATR = 0x480,
};
enum { STATR_IDLE = 3, VICTLR_STARTED = 1 << 9, VICTLR_LEVELS = 20, ACATR_LEVELS = 12, COMPARATORS = 8 };
enum { MOST_ATOMS_BETWEEN_STAMPS = 3 };

#define ETM(offset) REGISTER(etm->component, offset)

void etm_reset(struct etm *etm, struct system *system, void *page)
{
    /* ETMv4.2 with every option that the encoder has, 32-bit VMIDs, four address ranges and two counters. */
    static const uint32_t ids[] = {0x28000ea1, 0x4100f423, 0x20001088, 0x0d7b0004, 0x11170004, 0x28c7081e};
    *etm = (struct etm){.system = system, .encoder.options = &etm->options};
    component_reset(&etm->component, page, 0xbb95e);
    for (size_t i = 0; i < CT_LENGTH(ids); i++)
        ETM(IDR0 + 4 * i) = ids[i];
    ETM(DEVARCH) = 0x47724a13;
    ETM(DEVTYPE) = 0x13;
    ETM(AUTHSTATUS) = 0xcc;
    ETM(OSLSR) = 8;
    ETM(STATR) = STATR_IDLE;
}

/* Linux asks for timestamps through a resource that fires when a counter of cycles reaches zero. */
static uint64_t stamp_period(const struct etm *etm)
{
    enum { COUNTER_GROUP = 2 };
    uint32_t resource = ETM(TSCTLR) & 0x1f, selection = ETM(RSCTLR + 4 * resource);
    if (resource < 2 || (selection >> 16 & 15) != COUNTER_GROUP || !(selection & 15))
        return 0;
    return CT_MAX(ETM(CNTRLDVR + 4 * __builtin_ctz(selection)), 1);
}

static void configure(struct etm *etm)
{
    uint32_t config = ETM(CONFIGR);
    etm->options = (struct encoder_options){
        .broadcast = config >> 3 & 1,
        .cycle_threshold = config >> 4 & 1 ? ETM(CCCTLR) : 0,
        .context_ids = config >> 6 & 1,
        .vmids = config >> 7 & 1,
        .timestamps = config >> 11 & 1,
        .return_stack = config >> 12 & 1,
    };
    etm->stamp_period = stamp_period(etm);
    etm->encoder.bytes.count = etm->sent = etm->encoder.cycles = 0;
}

static unsigned level_of(const struct etm *etm, uint64_t address)
{
    return address >> 63 ? etm->system->kernel_level : 0;
}

static uint64_t comparator(const struct etm *etm, unsigned index)
{
    return component_read64(&etm->component, ACVR + 8 * index);
}

static bool in_any_range(const struct etm *etm, uint32_t pairs, uint64_t address)
{
    for (unsigned i = 0; i < COMPARATORS; i += 2)
        if (pairs >> i / 2 & 1 && address >= comparator(etm, i) && address <= comparator(etm, i + 1) &&
            !(ETM(ACATR + 8 * i) >> (ACATR_LEVELS + level_of(etm, address)) & 1))
            return true;
    return false;
}

static bool any_comparator_within(const struct etm *etm, uint32_t selected, uint64_t start, uint64_t end)
{
    for (unsigned i = 0; selected && i < COMPARATORS; i++)
        if (selected >> i & 1 && comparator(etm, i) >= start && comparator(etm, i) < end)
            return true;
    return false;
}

/* The current block ran up to END. Returns whether the filters pass the block at NEXT, by its first address.
 */
static bool update_filters(struct etm *etm, uint64_t end, uint64_t next)
{
    if (any_comparator_within(etm, ETM(VISSCTLR) >> 16, etm->start, end))
        ETM(VICTLR) &= ~(uint32_t)VICTLR_STARTED;
    if (any_comparator_within(etm, ETM(VISSCTLR) & 0xffff, next, next + 4))
        ETM(VICTLR) |= VICTLR_STARTED;
    uint32_t included = ETM(VIIECTLR) & 0xff, excluded = ETM(VIIECTLR) >> 16;
    return ETM(VICTLR) & VICTLR_STARTED && !(ETM(VICTLR) >> (VICTLR_LEVELS + level_of(etm, next)) & 1) &&
           (!included || in_any_range(etm, included, next)) &&
           !(excluded && in_any_range(etm, excluded, next));
}

static void stamp(struct etm *etm)
{
    encode_timestamp(&etm->encoder, etm->system->counter);
    etm->since_stamp = 0;
    etm->atoms_to_stamp = 1 + encoder_random(&etm->encoder, MOST_ATOMS_BETWEEN_STAMPS);
}

/* Hardware that is asked for a timestamp on every cycle still fits a few atoms between two. */
static bool stamp_is_due(struct etm *etm)
{
    return etm->stamp_period && etm->since_stamp >= etm->stamp_period && --etm->atoms_to_stamp == 0;
}

static bool sync_is_due(const struct etm *etm)
{
    unsigned power = ETM(SYNCPR) & 0x1f;
    return power && (etm->encoder.bytes.count - etm->encoder.sync_offset) >> power;
}

static struct block block_at(uint64_t start)
{
    return (struct block){.start = start, .isa = ISA_A64};
}

/* Goes on at NEXT, starting or ending the trace if need be, and hands the sink all that has been written. */
static void begin_block(struct etm *etm, uint64_t next, bool traced)
{
    struct encoder *encoder = &etm->encoder;
    struct block block = block_at(next);
    encoder->level = level_of(etm, next);
    if (traced && !etm->tracing)
        encode_trace_on(encoder, &block, etm->tid);
    if (traced != etm->tracing) {
        stamp(etm);
        encode_flush(encoder);
    }
    etm->start = next;
    etm->tracing = traced;
    if (encoder->bytes.count > etm->sent)
        etr_write(&etm->system->sink, (uint8_t)ETM(TRACEIDR), encoder->bytes.items + etm->sent,
                  encoder->bytes.count - etm->sent);
    etm->sent = encoder->bytes.count;
}

static struct block count_block(struct etm *etm, uint64_t end, uint16_t flags, uint64_t target)
{
    struct block block = {etm->start, end, (uint32_t)(end - etm->start) / 4, 4, ISA_A64, flags};
    if (block.instructions == 0)
        return block;
    bool added;
    struct thread_truth *thread = ct_table_add(&etm->system->threads, &etm->tid, &added);
    if (!thread)
        errx(1, "out of memory");
    if (added)
        truth_start_thread(thread, etm->tid);
    truth_count(&etm->system->truth, thread, &block, target);
    etm->since_stamp += encoder_spend_cycles(&etm->encoder, &block);
    return block;
}

void etm_waypoint(struct etm *etm, uint64_t end, uint16_t flags, uint64_t next)
{
    bool traced = update_filters(etm, end, next);
    if (etm->tracing) {
        bool taken = flags & BLOCK_BRANCH && (!(flags & BLOCK_CONDITIONAL) || next != end);
        struct block block = count_block(etm, end, flags, taken && traced ? next : 0), after = block_at(next);
        if (flags & BLOCK_EXCEPTION_RETURN) {
            encode_exception_return(&etm->encoder);
            if (traced)
                encode_arrival(&etm->encoder, &after, level_of(etm, next), etm->tid);
        } else {
            encode_waypoint(&etm->encoder, &block, &after, taken);
        }
        bool syncs = traced && sync_is_due(etm);
        if (syncs)
            encode_sync(&etm->encoder, &after, etm->tid);
        if (traced && (syncs || flags & BLOCK_EXCEPTION_RETURN || stamp_is_due(etm)))
            stamp(etm);
    }
    begin_block(etm, next, traced);
}

void etm_exception(struct etm *etm, unsigned type, uint64_t preferred_return, uint64_t vector)
{
    bool traced = update_filters(etm, preferred_return, vector);
    if (etm->tracing) {
        struct block handler = block_at(vector);
        count_block(etm, preferred_return, 0, 0);
        encode_exception(&etm->encoder, type, preferred_return);
        if (traced) {
            encode_arrival(&etm->encoder, &handler, level_of(etm, vector), etm->tid);
            stamp(etm);
        }
    }
    begin_block(etm, vector, traced);
}

void etm_synchronize(struct etm *etm, uint64_t next, uint32_t tid)
{
    bool enable = ETM(PRGCTLR) & 1;
    component_update_claims(&etm->component);
    if (enable && etm->tracing && tid != etm->tid && (etm->options.context_ids || etm->options.vmids))
        encode_context(&etm->encoder, tid);
    etm->tid = tid;
    if (enable == etm->enabled)
        return;
    etm->enabled = enable;
    ETM(STATR) = enable ? 0 : STATR_IDLE;
    if (enable)
        configure(etm);
    etm->start = next;
    begin_block(etm, next, enable && update_filters(etm, next, next));
}
