#include "protocol/etm4/packet.h"

/* Format 6: three to twenty-three E atoms, then LAST. */
#define A(bits, count) ((uint64_t)(bits) << (63 - (count)) | (count))
#define RUN(n, last) A(((1U << ((n) + 3)) - 1) | (last) << ((n) + 3), (n) + 4)
#define RUNS_7(n, last)                                                                                      \
    RUN(n, last), RUN((n) + 1, last), RUN((n) + 2, last), RUN((n) + 3, last), RUN((n) + 4, last),            \
        RUN((n) + 5, last), RUN((n) + 6, last)
#define RUNS(last) RUNS_7(0, last), RUNS_7(7, last), RUNS_7(14, last)

/* clang-format off */
const uint64_t ct_header_atoms[256] = {
    [CT_FIRST_ATOM_HEADER] = RUNS(1),
    A(0x00, 5), A(0x0a, 5), A(0x15, 5),                                     /* format 5 */
    A(0, 2), A(1, 2), A(2, 2), A(3, 2),                                     /* format 2 */
    A(0xe, 4), A(0x0, 4), A(0xa, 4), A(0x5, 4),                             /* format 4 */
    RUNS(0),
    A(0x1e, 5),                                                             /* format 5 */
    A(0, 1), A(1, 1),                                                       /* format 1 */
    A(0, 3), A(1, 3), A(2, 3), A(3, 3), A(4, 3), A(5, 3), A(6, 3), A(7, 3), /* format 3 */
};

#define EXACT(index) {.kept = ~0ULL, .recalled = -(index)}
#define FORM(set, kept, whole, second_byte) {kept, whole, 0, (second_byte) | 0x7f, set, 2 >> (set)}
#define SHORT(set, bits) FORM(set, ~0ULL << ((bits) + 2 - (set)), 0, (bits) > 7 ? 0xff00 : 0)
#define LONG(set, kept) FORM(set, kept, ~(kept) & ~0xffffULL, (set) ? 0xff00 : 0x7f00)

const struct ct_address_form ct_address_forms[16][2] = {
    {EXACT(0), EXACT(0)},
    {EXACT(1), EXACT(1)},
    {EXACT(2), EXACT(2)},
    [5] = {SHORT(0, 7), SHORT(0, 15)},
    {SHORT(1, 7), SHORT(1, 15)},
    [10] = {LONG(0, ~0ULL << 32), LONG(0, ~0ULL << 32)},
    {LONG(1, ~0ULL << 32), LONG(1, ~0ULL << 32)},
    [13] = {LONG(0, 0ULL), LONG(0, 0ULL)},
    {LONG(1, 0ULL), LONG(1, 0ULL)},
};

/* By the low four bits of the header. A short one has a third byte if its second says so. */
static const uint8_t address_sizes[16] = {1, 1, 1, 0, 0, 2, 2, 0, 0, 0, 5, 5, 0, 9, 9, 0};
/* clang-format on */

static uint8_t protocol_version(const struct ct_trace_unit *unit)
{
    if (unit->protocol == CT_PROTOCOL_ETE)
        return (uint8_t)(0x50 | (unit->trcdevarch >> 16 & 15));
    return (uint8_t)(0x40 | (unit->trcidr1 >> 4 & 15));
}

void ct_packet_format_init(struct ct_packet_format *format, const struct ct_trace_unit *unit)
{
    static const struct {
        uint8_t first, last, kind, since, until;
    } headers[] = {
        {0x00, 0x00, CT_PACKET_ASYNC, 0x40, 0xff},
        {0x01, 0x01, CT_PACKET_TRACE_INFO, 0x40, 0xff},
        {0x02, 0x03, CT_PACKET_TIMESTAMP, 0x40, 0xff},
        {0x04, 0x04, CT_PACKET_TRACE_ON, 0x40, 0xff},
        {0x06, 0x06, CT_PACKET_EXCEPTION, 0x40, 0xff},
        {0x07, 0x07, CT_PACKET_EXCEPTION_RETURN, 0x40, 0x4f},
        {0x09, 0x09, CT_PACKET_INSTRUMENTATION, 0x53, 0xff},
        {0x0a, 0x0a, CT_PACKET_TRANSACTION_START, 0x50, 0xff},
        {0x0b, 0x0b, CT_PACKET_TRANSACTION_COMMIT, 0x50, 0xff},
        {0x0c, 0x1f, CT_PACKET_CYCLE_COUNT, 0x40, 0xff},
        {0x2d, 0x2d, CT_PACKET_COMMIT, 0x40, 0xff},
        {0x2e, 0x3f, CT_PACKET_CANCEL, 0x40, 0xff},
        {0x70, 0x70, CT_PACKET_IGNORE, 0x43, 0xff},
        {0x71, 0x7f, CT_PACKET_EVENT, 0x40, 0xff},
        {0x80, 0x81, CT_PACKET_CONTEXT, 0x40, 0xff},
        {0x82, 0x83, CT_PACKET_ADDRESS, 0x40, 0xff},
        {0x85, 0x86, CT_PACKET_ADDRESS, 0x40, 0xff},
        {0x88, 0x88, CT_PACKET_TIMESTAMP_MARKER, 0x46, 0xff},
        {0xb0, 0xb2, CT_PACKET_SOURCE_ADDRESS, 0x50, 0xff},
        {0xb4, 0xb9, CT_PACKET_SOURCE_ADDRESS, 0x50, 0xff},
        {0xc0, 0xff, CT_PACKET_ATOMS, 0x40, 0xff},
    };
    unsigned vmid_size = unit->trcidr2 >> 10 & 31;
    *format = (struct ct_packet_format){
        .version = protocol_version(unit),
        .vmid_size = (uint8_t)(vmid_size <= 4 ? vmid_size : 0),
        .id_size = (unit->trcidr2 >> 5 & 31) == 4 ? 4 : 0,
        .cycle_counts_commit = !(unit->trcidr0 >> 29 & unit->trcidr0 >> 7 & 1),
        .has_timestamps = unit->trcconfigr & CT_CONFIG_TIMESTAMPS,
        .has_cycle_counts = unit->trcconfigr & CT_CONFIG_CYCLE_COUNTS,
        .max_speculation = CT_MIN(unit->trcidr8, CT_MAX_WAITING),
    };
    for (size_t i = 0; i < CT_LENGTH(headers); i++)
        if (format->version >= headers[i].since && format->version <= headers[i].until)
            memset(format->kinds + headers[i].first, headers[i].kind,
                   headers[i].last - headers[i].first + 1U);
    bool has_q = unit->trcidr0 >> 15 & 3;
    for (unsigned low = 0; low < 16; low++) {
        bool is_address = address_sizes[low];
        if (is_address)
            format->kinds[0x90 + low] = CT_PACKET_ADDRESS;
        if (has_q && (low < 0xc ? is_address : low == 0xc || low == 0xf))
            format->kinds[0xa0 + low] = CT_PACKET_Q;
    }
    if (unit->profile == CT_CORE_M && unit->architecture != 7 && format->version >= 0x42)
        format->kinds[0x05] = CT_PACKET_FUNCTION_RETURN;
}

/* Seven bits a byte, lowest first. One that goes on past MAX_SIZE bytes spoils the packet. */
static uint32_t read_number(const uint8_t *bytes, struct ct_packet *packet, unsigned max_size)
{
    uint32_t number = 0;
    for (unsigned i = 0; i < max_size; i++) {
        uint8_t byte = bytes[packet->size++];
        number |= (byte & 0x7fU) << 7 * i;
        if (byte < 0x80)
            return number;
    }
    packet->kind = CT_PACKET_BAD;
    return 0;
}

static void remember_address(struct ct_packet_history *history, uint64_t address)
{
    history->addresses[2] = history->addresses[1];
    history->addresses[1] = history->addresses[0];
    history->addresses[0] = address;
}

static void read_address(struct ct_packet_history *history, const uint8_t *bytes, unsigned low_bits,
                         struct ct_packet *packet)
{
    packet->size = (uint8_t)(address_sizes[low_bits] + (address_sizes[low_bits] == 2 && bytes[1] >> 7));
    const struct ct_address_form *form = ct_address_form((uint8_t)low_bits, bytes[1]);
    packet->value = ct_address_unpack(form, ct_load(bytes + 1, 8), history->addresses[-form->recalled]);
    packet->has_address = true;
    remember_address(history, packet->value);
}

static uint32_t read_identifier(const uint8_t *bytes, unsigned size, struct ct_packet *packet)
{
    uint64_t word = ct_load(bytes + packet->size, 4);
    packet->size = (uint8_t)(packet->size + size);
    return (uint32_t)(word & ((1ULL << 8 * size) - 1));
}

static void read_context(const struct ct_packet_format *format, const uint8_t *bytes,
                         struct ct_packet *packet)
{
    struct ct_packet_context *context = &packet->context;
    context->information = bytes[packet->size++];
    if (context->information & CT_CONTEXT_HAS_VMID)
        context->vmid = read_identifier(bytes, format->vmid_size, packet);
    if (context->information & CT_CONTEXT_HAS_ID)
        context->id = read_identifier(bytes, format->id_size, packet);
    packet->has_context = true;
}

static void read_extension(const uint8_t *bytes, size_t size, struct ct_packet *packet)
{
    size_t zeros = 1;
    while (zeros < CT_MIN(size, CT_PACKET_MAX_SIZE) && !bytes[zeros])
        zeros++;
    if (zeros >= CT_ASYNC_SIZE || zeros == size) {
        packet->kind = CT_PACKET_PADDING;
        packet->size = (uint8_t)(zeros >= CT_ASYNC_SIZE ? zeros - (CT_ASYNC_SIZE - 1) : zeros);
        return;
    }
    packet->size = (uint8_t)(zeros + 1);
    if (zeros == 1 && (bytes[1] == 0x03 || bytes[1] == 0x05))
        packet->kind = bytes[1] == 0x03 ? CT_PACKET_DISCARD : CT_PACKET_OVERFLOW;
    else if (zeros != CT_ASYNC_SIZE - 1 || bytes[zeros] != 0x80)
        packet->kind = CT_PACKET_BAD;
}

static void read_trace_info(struct ct_packet_history *history, const uint8_t *bytes, struct ct_packet *packet)
{
    enum { INFO, KEY, SPECULATION, CYCLE_THRESHOLD, COMMIT_WINDOW, SECTIONS };
    uint32_t present = read_number(bytes, packet, 5), sections[SECTIONS] = {0};
    for (unsigned i = 0; i < SECTIONS; i++)
        if (present >> i & 1)
            sections[i] = read_number(bytes, packet, 5);
    packet->count = sections[SPECULATION];
    *history = (struct ct_packet_history){.cycle_threshold = sections[CYCLE_THRESHOLD]};
}

static void read_timestamp(struct ct_packet_history *history, const uint8_t *bytes, struct ct_packet *packet)
{
    for (unsigned shift = 0;; shift += 7) {
        uint64_t byte = bytes[packet->size++], mask = shift == 56 ? 0xff : 0x7f;
        history->timestamp = (history->timestamp & ~(mask << shift)) | (byte & mask) << shift;
        if (byte <= mask)
            break;
    }
    packet->value = history->timestamp;
    if (bytes[0] & 1)
        packet->count = read_number(bytes, packet, 3); /* cycles that the next cycle count includes again */
}

static void read_exception(const struct ct_packet_format *format, struct ct_packet_history *history,
                           const uint8_t *bytes, struct ct_packet *packet)
{
    enum { RESET = 0x00, TRANSACTION_FAILURE = 0x18 };
    packet->count = bytes[1] >> 1 & 31;
    packet->at_target = (bytes[1] & 0x41) == 0x40;
    packet->size = 2;
    if (format->version >= 0x50 && (packet->count == RESET || packet->count == TRANSACTION_FAILURE)) {
        packet->kind = packet->count == RESET ? CT_PACKET_RESET : CT_PACKET_TRANSACTION_FAILURE;
        packet->size = 3; /* the last byte says that the address is unknown */
        remember_address(history, 0);
    } else if (bytes[1] & 0x80) {
        packet->count |= (bytes[packet->size++] & 31U) << 5;
    }
}

static void read_cycle_count(const struct ct_packet_format *format, const struct ct_packet_history *history,
                             const uint8_t *bytes, struct ct_packet *packet)
{
    uint8_t header = bytes[0];
    if (header >= 0x10) {
        packet->count = (header >> 2 & 3U) + 1;
        packet->value = history->cycle_threshold + (header & 3U);
    } else if (header < 0x0e) {
        packet->count = (bytes[1] >> 4) + (header & 1 ? format->max_speculation - 15 : 1);
        packet->value = history->cycle_threshold + (bytes[1] & 15U);
        packet->size = 2;
    } else {
        if (format->cycle_counts_commit)
            packet->count = read_number(bytes, packet, 5);
        if (!(header & 1))
            packet->value = history->cycle_threshold + read_number(bytes, packet, 3);
    }
    if (!format->cycle_counts_commit)
        packet->count = 0;
}

static void read_cancel(const uint8_t *bytes, struct ct_packet *packet)
{
    static const uint8_t atoms[] = {CT_NO_ATOMS, 0x3, 0x7, 0x2};
    uint8_t header = bytes[0];
    packet->mispredict = header != 0x2e;
    if (header < 0x30) {
        packet->count = read_number(bytes, packet, 5);
    } else if (header < 0x38) {
        packet->atoms = atoms[header & 3];
        packet->count = header >> 2 & 1;
    } else {
        packet->atoms = atoms[header & 1];
        packet->count = (header >> 1 & 3U) + 2;
    }
}

static void read_payload(const struct ct_packet_format *format, struct ct_packet_history *history,
                         const uint8_t *bytes, size_t size, struct ct_packet *packet)
{
    static const uint8_t source_forms[] = {0x0, 0x1, 0x2, 0, 0x5, 0x6, 0xa, 0xb, 0xd, 0xe};
    unsigned low_bits = bytes[0] & 15;
    switch ((enum ct_packet_kind)packet->kind) {
    case CT_PACKET_ATOMS:
        packet->atoms = ct_packet_atoms(bytes[0]);
        break;
    case CT_PACKET_ADDRESS:
        read_address(history, bytes, bytes[0] < 0x90 ? low_bits + 8 : low_bits, packet);
        if (bytes[0] < 0x90)
            read_context(format, bytes, packet);
        break;
    case CT_PACKET_SOURCE_ADDRESS:
        read_address(history, bytes, source_forms[low_bits], packet);
        break;
    case CT_PACKET_Q:
        if (low_bits < 0xc)
            read_address(history, bytes, low_bits, packet);
        if (low_bits != 0xf)
            packet->count = read_number(bytes, packet, 5);
        break;
    case CT_PACKET_CONTEXT:
        if (low_bits)
            read_context(format, bytes, packet);
        break;
    case CT_PACKET_ASYNC:
        read_extension(bytes, size, packet);
        break;
    case CT_PACKET_TRACE_INFO:
        read_trace_info(history, bytes, packet);
        break;
    case CT_PACKET_TIMESTAMP:
        read_timestamp(history, bytes, packet);
        break;
    case CT_PACKET_EXCEPTION:
        read_exception(format, history, bytes, packet);
        break;
    case CT_PACKET_CYCLE_COUNT:
        read_cycle_count(format, history, bytes, packet);
        break;
    case CT_PACKET_COMMIT:
        packet->count = read_number(bytes, packet, 5);
        break;
    case CT_PACKET_CANCEL:
        read_cancel(bytes, packet);
        break;
    case CT_PACKET_INSTRUMENTATION:
        packet->value = ct_load(bytes + 2, 8);
        packet->size = 10;
        break;
    case CT_PACKET_EVENT:
        packet->count = low_bits;
        break;
    default:
        break;
    }
}

void ct_packet_read(const struct ct_packet_format *format, struct ct_packet_history *history,
                    const uint8_t *bytes, size_t size, struct ct_packet *packet)
{
    *packet = (struct ct_packet){.kind = format->kinds[bytes[0]], .size = 1, .atoms = CT_NO_ATOMS};
    read_payload(format, history, bytes, size, packet);
    if (packet->size > size)
        *packet = (struct ct_packet){.kind = CT_PACKET_INCOMPLETE, .size = (uint8_t)size};
    else if (packet->kind == CT_PACKET_BAD)
        packet->size = 1;
}

bool ct_packets_agree(const struct ct_packet *a, const struct ct_packet *b)
{
    return !memcmp(a, b, offsetof(struct ct_packet, at_target) + sizeof a->at_target);
}
