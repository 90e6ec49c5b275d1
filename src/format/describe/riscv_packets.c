#include "format/describe/riscv_packets.h"

#include "capture/registers.h"
#include "protocol/etrace/te_packet.h"
#include "protocol/ntrace/message.h"

#include <inttypes.h>

static void write_field(struct ct_writer *writer, const char *name, uint64_t value)
{
    ct_writef(writer, " %s=0x%" PRIx64, name, value);
}

static const char *field_name(const struct ct_message *message, unsigned index)
{
    static const char *const flow[] = {"I-CNT", "U-ADDR", "HIST"};
    switch (message->code) {
    case CT_MESSAGE_DIRECT:
    case CT_MESSAGE_INDIRECT:
    case CT_MESSAGE_HISTORY:
        return flow[index];
    case CT_MESSAGE_SYNC:
    case CT_MESSAGE_DIRECT_SYNC:
    case CT_MESSAGE_INDIRECT_SYNC:
    case CT_MESSAGE_HISTORY_SYNC:
        return index == 1 ? "F-ADDR" : flow[index];
    case CT_MESSAGE_STOP:
        return index ? "HIST" : "I-CNT";
    case CT_MESSAGE_OWNERSHIP:
        return "PROCESS";
    case CT_MESSAGE_ERROR:
        return "ECODE";
    case CT_MESSAGE_REPEAT:
        return "B-CNT";
    case CT_MESSAGE_FULL:
        return index ? "HREPEAT" : "RDATA";
    default:
        return "DATA";
    }
}

static void write_message(struct ct_writer *writer, const struct ct_message *message)
{
    static const char *const reasons[64] = {[CT_MESSAGE_ERROR] = "ETYPE",
                                            [CT_MESSAGE_FULL] = "RCODE",
                                            [CT_MESSAGE_STOP] = "EVCODE",
                                            [CT_MESSAGE_EVENT] = "CKSRC",
                                            [CT_MESSAGE_EVENT_SYNC] = "CKSRC"};
    const struct ct_message_layout *layout = &ct_message_layouts[message->code];
    ct_writef(writer, "%s : TCODE=%u", layout->field_count ? layout->name : "VendorDefined", message->code);
    if (layout->has_reason)
        write_field(writer, reasons[message->code] ? reasons[message->code] : "SYNC", message->reason);
    if (layout->has_type)
        write_field(writer, message->code < CT_MESSAGE_STOP ? "B-TYPE" : "CDF", message->type);
    for (unsigned i = 0; i < message->field_count; i++)
        write_field(writer, field_name(message, i), message->fields[i]);
    if (message->has_timestamp)
        write_field(writer, "TSTAMP", message->fields[message->field_count]);
}

static void write_outcomes(struct ct_writer *writer, uint64_t outcomes)
{
    for (const char *before = " branches="; outcomes > 1; outcomes >>= 1, before = "")
        ct_writef(writer, "%s%c", before, outcomes & 1 ? 'E' : 'N');
}

static void write_packet(struct ct_writer *writer, const struct ct_encoder *encoder,
                         const struct ct_te_packet *packet)
{
    static const char *const names[] = {"Start",   "Trap",     "Context", "Support",
                                        "Address", "Branches", "Format0"};
    ct_writef(writer, "%s :", names[packet->kind]);
    if (encoder->encapsulation == CT_ENCAPSULATION_ESP32)
        write_field(writer, "index", packet->serial);
    if (packet->kind == CT_TE_SUPPORT)
        ct_writef(writer, " ienable=%d qual_status=%u ioptions=0x%x", packet->is_enabled, packet->status,
                  packet->options);
    write_outcomes(writer, packet->outcomes);
    if (packet->kind <= CT_TE_CONTEXT)
        ct_writef(writer, " privilege=%u context=0x%" PRIx64, packet->privilege, packet->context);
    if (packet->kind == CT_TE_TRAP)
        ct_writef(writer, " ecause=%u interrupt=%d thaddr=%d", packet->cause, packet->is_interrupt,
                  packet->names_handler);
    if (packet->kind <= CT_TE_TRAP || packet->kind == CT_TE_ADDRESS)
        write_field(writer, "address", packet->address);
    ct_writef(writer, "%s%s", packet->notifies ? " notify" : "", packet->follows_jump ? " updiscon" : "");
    if (packet->time_bits)
        write_field(writer, "time", packet->time);
}

struct listing {
    struct ct_writer *writer;
    const struct ct_trace_unit *unit;
    uint64_t offset;
    uint64_t skipped; /* just before it */
    bool is_inside;   /* a bad message */
};

static void end_skipping(struct listing *listing)
{
    if (listing->skipped)
        ct_writef(listing->writer, "\tIdx:%" PRIu64 ";\tNot a packet : %" PRIu64 " bytes\n",
                  listing->offset - listing->skipped, listing->skipped);
    listing->skipped = 0;
}

/* Returns the size of what it has listed or skipped. */
static size_t list_next(struct listing *listing, const uint8_t *bytes, size_t available)
{
    const struct ct_encoder *encoder = &listing->unit->encoder;
    bool is_ntrace = listing->unit->protocol == CT_PROTOCOL_NTRACE;
    struct ct_message message = {.code = CT_MESSAGE_BAD, .size = 1};
    struct ct_te_packet packet = {0};
    if (!is_ntrace)
        ct_te_read(encoder, bytes, available, &packet);
    else if (!listing->is_inside)
        ct_read_message(bytes, available, encoder->source_bits, &message);
    listing->is_inside = message.code == CT_MESSAGE_BAD && !ct_ends_message(*bytes);
    size_t size = is_ntrace ? message.size : packet.size;
    if (is_ntrace ? message.code > CT_MESSAGE_IDLE : packet.kind > CT_TE_PADDING) {
        listing->skipped += size;
        return size;
    }
    end_skipping(listing);
    if (message.code == CT_MESSAGE_IDLE || packet.kind == CT_TE_PADDING)
        return size;
    ct_writef(listing->writer, "\tIdx:%" PRIu64 "; ID:%x;\t", listing->offset,
              is_ntrace ? message.source : packet.source);
    if (is_ntrace)
        write_message(listing->writer, &message);
    else
        write_packet(listing->writer, encoder, &packet);
    ct_write_text(listing->writer, "\n");
    return size;
}

bool ct_write_riscv_packets(struct ct_writer *writer, const struct ct_capture *capture,
                            const struct ct_buffer *buffer, struct ct_error *error)
{
    enum { LONGEST = CT_MAX((int)CT_MESSAGE_MAX_SIZE, (int)CT_TE_MAX_SIZE) };
    struct listing listing = {writer, capture->layout.units.items, .offset = 0};
    ct_writef(writer, "\n. ... RISC-V %s data: size %#" PRIx64 " bytes\n",
              ct_protocol_name(listing.unit->protocol), buffer->size);
    for (uint8_t bytes[1 << 16]; listing.offset < buffer->size && !writer->failed;) {
        size_t size = CT_MIN(buffer->size - listing.offset, sizeof bytes);
        size_t stop = size == sizeof bytes ? size - LONGEST : size;
        if (!ct_buffer_read(capture, buffer, listing.offset, bytes, size, error))
            return false;
        for (size_t at = 0, used; at < stop; at += used, listing.offset += used)
            used = list_next(&listing, bytes + at, size - at);
    }
    end_skipping(&listing);
    return true;
}

void ct_write_encoder(struct ct_writer *writer, const struct ct_trace_unit *unit)
{
    const struct ct_encoder *encoder = &unit->encoder;
    ct_writef(writer, " trTeSrcBits=%u iaddress_width_p=%u", encoder->source_bits, encoder->address_bits);
    if (unit->protocol == CT_PROTOCOL_NTRACE)
        ct_writef(writer, " trTsEnable=%d trTeInstExtendAddrMSB=%d", encoder->has_timestamps,
                  encoder->extends_addresses);
    else
        ct_writef(
            writer,
            " iaddress_lsb_p=%u privilege_width_p=%u ecause_width_p=%u context_width_p=%u time_width_p=%u "
            "trTsWidth=%u trTeInstNoAddrDiff=%d",
            encoder->dropped_bits, encoder->privilege_bits, encoder->cause_bits, encoder->context_bits,
            encoder->time_bits, encoder->timestamp_bits, encoder->has_full_addresses);
}
