/* ETMv3 and PTM packets as text. */
#include "base/text.h"
#include "flow/exception.h"
#include "format/describe/packets.h"

/* The name of a packet, and of its `value`. */
static const struct {
    char name[16], value[8];
} kinds[] = {
    [CT_ETM3_BAD] = {"RESERVED", ""},
    [CT_ETM3_INCOMPLETE] = {"INCOMPLETE_EOT", ""},
    [CT_ETM3_ASYNC] = {"A_SYNC", ""},
    [CT_ETM3_ISYNC] = {"I_SYNC", ""},
    [CT_ETM3_ATOMS] = {"P_HDR", ""},
    [CT_ETM3_BRANCH] = {"BRANCH_ADDRESS", ""},
    [CT_ETM3_WAYPOINT] = {"WP_UPDATE", ""},
    [CT_ETM3_CYCLES] = {"CYCLE_COUNT", ""},
    [CT_ETM3_CONTEXT_ID] = {"CONTEXT_ID", "CID"},
    [CT_ETM3_VMID] = {"VMID", "VMID"},
    [CT_ETM3_TIMESTAMP] = {"TIMESTAMP", "Time"},
    [CT_ETM3_EXCEPTION_ENTRY] = {"EXCEPTION_ENTRY", ""},
    [CT_ETM3_EXCEPTION_EXIT] = {"EXCEPTION_EXIT", ""},
    [CT_ETM3_TRIGGER] = {"TRIGGER", ""},
    [CT_ETM3_IGNORE] = {"IGNORE", ""},
};

static char *put_place(char *out, const struct ct_etm3_format *format, const struct ct_etm3_packet *packet)
{
    static const char reasons[][12] = {" Periodic", " TraceOn", " Overflow", " DebugExit"};
    out = ct_put_hex_field(out, "Addr", packet->address & ~1U);
    out = ct_put_text(out, packet->is_jazelle ? "" : packet->address & 1 ? " T32" : " A32");
    if (packet->has_security)
        out = ct_put_text(out, packet->is_non_secure ? " NS" : " S");
    if (packet->kind == CT_ETM3_ISYNC)
        out = ct_put_text(out, reasons[packet->reason]);
    if (packet->kind == CT_ETM3_ISYNC && format->id_size)
        out = ct_put_hex_field(out, "CID", packet->value);
    if (packet->is_exception) {
        struct ct_exception_name name = ct_exception_name(packet->exception);
        out = ct_put_text(ct_put_text(ct_put_text(out, " Exception=("), name.text), ")");
    }
    return packet->cancels ? ct_put_text(out, " Cancel") : out;
}

char *ct_put_etm3_packet(char *out, const struct ct_etm3_format *format, uint8_t header,
                         const struct ct_etm3_packet *packet)
{
    enum ct_etm3_kind kind = packet->kind;
    char *name_end = ct_put_text(out, kind == CT_ETM3_ATOMS && format->is_ptm ? "ATOM" : kinds[kind].name);
    char *details = ct_put_text(name_end, " :");
    out = ct_put_atoms(details, packet->atoms);
    if (kind == CT_ETM3_BAD)
        out = ct_put_hex_field(out, "Header", header);
    if (kind == CT_ETM3_ISYNC || kind == CT_ETM3_BRANCH || kind == CT_ETM3_WAYPOINT)
        out = put_place(out, format, packet);
    if (kinds[kind].value[0])
        out = ct_put_hex_field(out, kinds[kind].value, packet->value);
    if (packet->cycles)
        out = ct_put_decimal(ct_put_text(out, " Cycles="), packet->cycles);
    return out == details ? name_end : out;
}
