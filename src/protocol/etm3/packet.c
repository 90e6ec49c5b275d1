#include "protocol/etm3/packet.h"

#include "flow/exception.h"

enum { COUNTED_ISYNC = 0x70 };

/* A run of E atoms, and then perhaps an N. */
static struct ct_etm3_header run_of(unsigned executed, unsigned skipped, unsigned cycles)
{
    return (struct ct_etm3_header){(uint16_t)((1U << executed) - 1), (uint8_t)(executed + skipped),
                                   cycles & 15, CT_ETM3_ATOMS};
}

/* COUNT bits of HEADER from bit LOWEST up, with the oldest highest and 1 for N. */
static struct ct_etm3_header listed(unsigned header, unsigned lowest, unsigned count, unsigned cycles)
{
    struct ct_etm3_header atoms = {0, (uint8_t)count, cycles & 15, CT_ETM3_ATOMS};
    for (unsigned i = 0; i < count; i++)
        atoms.atoms = (uint16_t)((unsigned)atoms.atoms << 1 | (~header >> (lowest + i) & 1));
    return atoms;
}

static struct ct_etm3_header ptm_atoms(unsigned header, bool counts_cycles)
{
    unsigned highest = 31 - (unsigned)__builtin_clz((header & 0x7f) | 4);
    return listed(header, 1, counts_cycles ? 1 : highest - 1, 0);
}

static struct ct_etm3_header etm3_atoms(unsigned header, bool counts_cycles)
{
    unsigned flag = header >> 6 & 1, count = header >> 2 & 7;
    if ((header & 0xf3) == 0x82)
        return listed(header, 2, 2, counts_cycles);
    if (counts_cycles && (header & 0xfb) == 0x92)
        return listed(header, 2, 1, 0);
    if (header & 2)
        return (struct ct_etm3_header){.kind = CT_ETM3_BAD};
    if (!counts_cycles)
        return run_of(header >> 2 & 15, flag, 0);
    /* Waits, which may end in an instruction, or else an instruction in each cycle. */
    return header & 0x20 ? run_of(flag, 0, count + 1) : run_of(count, flag, CT_MAX(count + flag, 1));
}

static enum ct_etm3_kind other_kind(unsigned header, bool is_ptm)
{
    static const uint8_t shared[128] = {
        [0x00] = CT_ETM3_ASYNC,  [0x08] = CT_ETM3_ISYNC,      [0x0c] = CT_ETM3_TRIGGER,
        [0x3c] = CT_ETM3_VMID,   [0x42] = CT_ETM3_TIMESTAMP,  [0x46] = CT_ETM3_TIMESTAMP,
        [0x66] = CT_ETM3_IGNORE, [0x6e] = CT_ETM3_CONTEXT_ID, [0x76] = CT_ETM3_EXCEPTION_EXIT,
    };
    static const uint8_t own[2][128] = {
        {[0x04] = CT_ETM3_CYCLES, [COUNTED_ISYNC] = CT_ETM3_ISYNC, [0x7e] = CT_ETM3_EXCEPTION_ENTRY},
        {[0x72] = CT_ETM3_WAYPOINT},
    };
    return header & 1 ? CT_ETM3_BRANCH : shared[header] | own[is_ptm][header];
}

void ct_etm3_format_init(struct ct_etm3_format *format, const struct ct_trace_unit *unit)
{
    enum { ALTERNATIVE_BRANCHES = 1 << 20, BINARY_TIMESTAMPS = 1 << 28, LONG_TIMESTAMPS = 1 << 29 };
    bool is_ptm = unit->protocol == CT_PROTOCOL_PTM;
    unsigned minor_version = unit->etmidr >> 4 & 15;
    *format = (struct ct_etm3_format){
        .id_size = (uint8_t)(1U << (unit->etmcr >> 14 & 3) >> 1),
        .timestamp_bits = unit->etmccer & LONG_TIMESTAMPS ? 64 : 48,
        .is_ptm = is_ptm,
        .m_profile = unit->profile == CT_CORE_M,
        .counts_cycles = unit->etmcr & CT_ETMCR_CYCLE_COUNTS,
        .has_gray_timestamps = !(unit->etmccer & BINARY_TIMESTAMPS),
        .has_short_exceptions = is_ptm || (minor_version >= 4 && unit->etmidr & ALTERNATIVE_BRANCHES),
    };
    for (unsigned header = 0; header < CT_LENGTH(format->headers); header++)
        format->headers[header] = (header & 0x81) == 0x80
                                      ? (is_ptm ? ptm_atoms : etm3_atoms)(header, format->counts_cycles)
                                      : (struct ct_etm3_header){.kind = other_kind(header, is_ptm) & 15};
}

/* One packet being read. */
struct reading {
    const struct ct_etm3_format *format;
    struct ct_etm3_history history;
    struct ct_etm3_packet *packet;
    const uint8_t *at;
};

static uint32_t take_fixed(struct reading *reading, unsigned size)
{
    uint32_t value = 0;
    for (unsigned i = 0; i < size; i++)
        value |= (uint32_t)*reading->at++ << 8 * i;
    return value;
}

/* Seven bits a byte, and all that are left of BITS in the last. The bits that it lacks are EARLIER's. */
static uint64_t take_variable(struct reading *reading, unsigned bits, uint64_t earlier)
{
    for (unsigned shift = 0;; shift += 7) {
        uint64_t byte = *reading->at++;
        bool is_last = bits - shift <= 8;
        uint64_t mask = (1ULL << (is_last ? bits - shift : 7)) - 1;
        earlier = (earlier & ~(mask << shift)) | (byte & mask) << shift;
        if (is_last || !(byte & 0x80))
            return earlier;
    }
}

static void take_ptm_cycles(struct reading *reading)
{
    if (reading->format->is_ptm && reading->format->counts_cycles)
        reading->packet->cycles = ct_ptm_take_cycles(&reading->at);
}

static void set_address(struct reading *reading, uint32_t address, uint32_t state)
{
    reading->history.address = address;
    reading->history.state = state;
    reading->packet->address = address | (state == CT_ETM3_THUMB);
    reading->packet->is_jazelle = state == CT_ETM3_JAZELLE;
}

/* Returns its marks. */
static uint8_t take_target(struct reading *reading, bool has_short_exceptions)
{
    struct ct_etm3_target target = ct_etm3_read_target(reading->at, reading->history.address,
                                                       reading->history.state, has_short_exceptions);
    reading->at += target.size;
    set_address(reading, target.address, target.state);
    return target.marks;
}

static uint16_t exception_number(unsigned traced, bool m_profile)
{
    static const uint8_t classic[16] = {[1] = CT_ARM_DEBUG_HALT,
                                        CT_ARM_CALL,
                                        CT_ARM_CALL,
                                        CT_ARM_SYSTEM_ERROR,
                                        CT_ARM_TRAP,
                                        CT_ARM_TRAP,
                                        CT_ARM_TRAP,
                                        CT_ARM_RESET,
                                        CT_ARM_TRAP,
                                        CT_ARM_CALL,
                                        CT_ARM_INSTRUCTION_FAULT,
                                        CT_ARM_DATA_FAULT,
                                        CT_ARM_TRAP,
                                        CT_ARM_IRQ,
                                        CT_ARM_FIQ};
    static const uint8_t system[24] = {[9] = 6, 2, 11, 12, 4, 14, 15, [17] = 1, [19] = 3, [21] = 5};
    if (!m_profile)
        return classic[traced % 16];
    if (traced <= 8 || traced >= CT_LENGTH(system))
        return ct_m_profile_interrupt(traced <= 8 ? traced % 8 : traced - 16);
    return CT_M_PROFILE_EXCEPTION + system[traced];
}

/* Without a number they only tell of a change of security state. */
static void take_exception_bytes(struct reading *reading)
{
    enum { GOES_ON = 0x80, IS_RESUME_BYTE = 0x40, CANCELS = 0x20 };
    struct ct_etm3_packet *packet = reading->packet;
    bool is_ptm = reading->format->is_ptm;
    unsigned byte = *reading->at++, number = byte >> 1 & 15;
    packet->has_security = true;
    packet->is_non_secure = byte & 1;
    packet->cancels = !is_ptm && byte & CANCELS;
    if (byte & GOES_ON && !((byte = *reading->at++) & IS_RESUME_BYTE)) {
        number |= (byte & 0x1f) << 4;
        reading->at += !is_ptm && byte & GOES_ON;
    }
    packet->is_exception = number;
    packet->exception = number ? exception_number(number, reading->format->m_profile) : 0;
}

/* The form that ETMv3.2 deprecated has all in the address's last byte. Its vector tells the common ones. */
static void take_old_exception(struct ct_etm3_packet *packet, unsigned byte)
{
    static const uint8_t by_vector[8] = {
        CT_ARM_RESET,      CT_ARM_TRAP, CT_ARM_CALL, CT_ARM_INSTRUCTION_FAULT,
        CT_ARM_DATA_FAULT, CT_ARM_TRAP, CT_ARM_IRQ,  CT_ARM_FIQ};
    static const uint8_t by_type[8] = {[1] = CT_ARM_IRQ, CT_ARM_TRAP,         CT_ARM_TRAP,      CT_ARM_TRAP,
                                       CT_ARM_FIQ,       CT_ARM_SYSTEM_ERROR, CT_ARM_DEBUG_HALT};
    unsigned type = byte >> 3 & 7;
    packet->is_exception = true;
    packet->cancels = byte & 0x40;
    packet->exception = type ? by_type[type] : by_vector[packet->address / 4 % 8];
}

static void take_branch(struct reading *reading)
{
    uint8_t marks = take_target(reading, reading->format->has_short_exceptions);
    if (marks & CT_ETM3_IS_OLD_EXCEPTION && reading->format->is_ptm)
        reading->packet->kind = CT_ETM3_BAD;
    else if (marks & CT_ETM3_IS_OLD_EXCEPTION)
        take_old_exception(reading->packet, reading->at[-1]);
    else if (marks)
        take_exception_bytes(reading);
    take_ptm_cycles(reading);
}

static void take_isync(struct reading *reading, uint8_t header)
{
    enum { NON_SECURE = 0x08, JAZELLE = 0x10, IN_LOAD_OR_STORE = 0x80 };
    const struct ct_etm3_format *format = reading->format;
    struct ct_etm3_packet *packet = reading->packet;
    uint32_t address, information;
    if (format->is_ptm) {
        address = take_fixed(reading, 4);
        information = take_fixed(reading, 1) & ~(uint32_t)(JAZELLE | IN_LOAD_OR_STORE);
        if (information >> 5 != CT_ETM3_PERIODIC)
            take_ptm_cycles(reading);
        packet->value = take_fixed(reading, format->id_size);
    } else {
        packet->cycles = header == COUNTED_ISYNC ? (uint32_t)take_variable(reading, 32, 0) : 0;
        packet->value = take_fixed(reading, format->id_size);
        information = take_fixed(reading, 1);
        address = take_fixed(reading, 4);
    }
    packet->reason = information >> 5 & 3;
    packet->has_security = true;
    packet->is_non_secure = information & NON_SECURE;
    set_address(reading, address & ~1U,
                information & JAZELLE ? CT_ETM3_JAZELLE
                : address & 1         ? CT_ETM3_THUMB
                                      : CT_ETM3_ARM);
    /* That was the address of a transfer that is still going on. The next instruction's follows. */
    if (information & IN_LOAD_OR_STORE)
        take_target(reading, format->has_short_exceptions);
}

static void take_timestamp(struct reading *reading)
{
    uint64_t time = take_variable(reading, reading->format->timestamp_bits, reading->history.timestamp);
    reading->history.timestamp = time;
    for (unsigned shift = 1; reading->format->has_gray_timestamps && shift < 64; shift *= 2)
        time ^= time >> shift;
    reading->packet->value = time;
    take_ptm_cycles(reading);
}

static void take_zeros(struct reading *reading, const uint8_t *bytes, size_t size)
{
    enum { NEEDED = CT_ETM3_ASYNC_SIZE - 1 };
    size_t zeros = 1;
    while (zeros < CT_MIN(size, CT_ETM3_MAX_SIZE) && !bytes[zeros])
        zeros++;
    reading->at = bytes + (zeros > NEEDED ? zeros - NEEDED : zeros + 1);
    if (zeros > NEEDED)
        reading->packet->kind = CT_ETM3_PADDING;
    else if (zeros < size && (zeros < NEEDED || bytes[zeros] != 0x80))
        reading->packet->kind = CT_ETM3_BAD;
}

static void take_body(struct reading *reading, const uint8_t *bytes, size_t size)
{
    const struct ct_etm3_format *format = reading->format;
    struct ct_etm3_header header = format->headers[*bytes];
    struct ct_etm3_packet *packet = reading->packet;
    switch (packet->kind = header.kind) {
    case CT_ETM3_ASYNC:
        take_zeros(reading, bytes, size);
        break;
    case CT_ETM3_ISYNC:
        take_isync(reading, *bytes);
        break;
    case CT_ETM3_ATOMS:
        packet->atoms = header.atoms | 1U << header.atom_count;
        packet->cycles = header.cycles;
        reading->at -= format->is_ptm && format->counts_cycles;
        take_ptm_cycles(reading);
        break;
    case CT_ETM3_BRANCH:
        reading->at = bytes;
        take_branch(reading);
        break;
    case CT_ETM3_WAYPOINT:
        /* Only a whole address has one more byte, which tells ThumbEE from Thumb. */
        if (take_target(reading, true) && reading->at - bytes > 5)
            reading->at++;
        break;
    case CT_ETM3_CYCLES:
        packet->cycles = (uint32_t)take_variable(reading, 32, 0);
        break;
    case CT_ETM3_CONTEXT_ID:
    case CT_ETM3_VMID:
        packet->value = take_fixed(reading, header.kind == CT_ETM3_VMID ? 1 : format->id_size);
        break;
    case CT_ETM3_TIMESTAMP:
        take_timestamp(reading);
        break;
    default:
        break;
    }
}

void ct_etm3_read(const struct ct_etm3_format *format, struct ct_etm3_history *history, const uint8_t *bytes,
                  size_t size, struct ct_etm3_packet *packet)
{
    struct reading reading = {format, *history, packet, bytes + 1};
    *packet = (struct ct_etm3_packet){0};
    take_body(&reading, bytes, size);
    size_t used = (size_t)(reading.at - bytes);
    if (used > size) {
        *packet = (struct ct_etm3_packet){.kind = CT_ETM3_INCOMPLETE, .size = (uint8_t)size};
    } else if (packet->kind == CT_ETM3_BAD) {
        *packet = (struct ct_etm3_packet){.kind = CT_ETM3_BAD, .size = 1};
    } else {
        packet->size = (uint8_t)used;
        *history = reading.history;
    }
}
