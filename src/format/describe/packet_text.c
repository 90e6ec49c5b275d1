/* ETMv4 and ETE packets as text. */
#include "base/text.h"
#include "format/describe/packets.h"

/* By the low four bits of a target address header. */
static const char address_forms[16][8] = {"MATCH",       "MATCH",          "MATCH",
                                          [5] = "S_IS0", "S_IS1",          [10] = "L_32IS0",
                                          "L_32IS1",     [13] = "L_64IS0", "L_64IS1"};
static const char source_forms[16][8] = {"MATCH",   "MATCH",   "MATCH",   [4] = "S_IS0", "S_IS1",
                                         "L_32IS0", "L_32IS1", "L_64IS0", "L_64IS1"};

/* What follows the name of a packet: its `value`, its `count`, or both. */
static const struct {
    char name[20], value[10], count[10];
} kinds[] = {
    [CT_PACKET_BAD] = {"RESERVED", "", ""},
    [CT_PACKET_INCOMPLETE] = {"INCOMPLETE_EOT", "", ""},
    [CT_PACKET_ASYNC] = {"ASYNC", "", ""},
    [CT_PACKET_DISCARD] = {"DISCARD", "", ""},
    [CT_PACKET_OVERFLOW] = {"OVERFLOW", "", ""},
    [CT_PACKET_TRACE_INFO] = {"TRACE_INFO", "", "Depth"},
    [CT_PACKET_TRACE_ON] = {"TRACE_ON", "", ""},
    [CT_PACKET_TIMESTAMP] = {"TIMESTAMP", "Time", "Cycles"},
    [CT_PACKET_TIMESTAMP_MARKER] = {"TS_MARKER", "", ""},
    [CT_PACKET_EXCEPTION] = {"EXCEPT", "", ""},
    [CT_PACKET_RESET] = {"PE_RESET", "", ""},
    [CT_PACKET_TRANSACTION_FAILURE] = {"TRANS_FAIL", "", ""},
    [CT_PACKET_EXCEPTION_RETURN] = {"EXCEPT_RTN", "", ""},
    [CT_PACKET_FUNCTION_RETURN] = {"FUNC_RET", "", ""},
    [CT_PACKET_TRANSACTION_START] = {"TRANS_ST", "", ""},
    [CT_PACKET_TRANSACTION_COMMIT] = {"TRANS_COMMIT", "", ""},
    [CT_PACKET_INSTRUMENTATION] = {"ITE", "Payload", ""},
    [CT_PACKET_CYCLE_COUNT] = {"CCNT_F", "Count", "Commit"},
    [CT_PACKET_COMMIT] = {"COMMIT", "", "Commit"},
    [CT_PACKET_CANCEL] = {"", "", "Cancel"},
    [CT_PACKET_IGNORE] = {"IGNORE", "", ""},
    [CT_PACKET_EVENT] = {"EVENT", "", "Events"},
    [CT_PACKET_CONTEXT] = {"CTXT", "", ""},
    [CT_PACKET_ADDRESS] = {"ADDR_", "", ""},
    [CT_PACKET_SOURCE_ADDRESS] = {"SRC_ADDR_", "", ""},
    [CT_PACKET_Q] = {"Q", "", "Count"},
    [CT_PACKET_ATOMS] = {"ATOM_F", "", ""},
};

static const char *atom_format(uint8_t header)
{
    return header >= 0xf8   ? "3"
           : header >= 0xf6 ? "1"
           : header == 0xf5 ? "5"
           : header >= 0xe0 ? "6"
           : header >= 0xdc ? "4"
           : header >= 0xd8 ? "2"
           : header >= 0xd5 ? "5"
                            : "6";
}

static char *put_name(char *out, uint8_t header, enum ct_packet_kind kind)
{
    out = ct_put_text(ct_put_text(out, "I_"), kinds[kind].name);
    switch (kind) {
    case CT_PACKET_ATOMS:
        return ct_put_text(out, atom_format(header));
    case CT_PACKET_CYCLE_COUNT:
        return ct_put_text(out, header >= 0x10 ? "3" : header >= 0x0e ? "1" : "2");
    case CT_PACKET_CANCEL:
        return ct_put_text(out, header >= 0x38   ? "CANCEL_F3"
                                : header >= 0x34 ? "CANCEL_F2"
                                : header >= 0x30 ? "MISPREDICT"
                                : header == 0x2f ? "CANCEL_F1_MISPRED"
                                                 : "CANCEL_F1");
    case CT_PACKET_ADDRESS:
        return header < 0x90 ? ct_put_text(ct_put_text(out, "CTXT_"), address_forms[(header + 8) & 15])
                             : ct_put_text(out, address_forms[header & 15]);
    case CT_PACKET_SOURCE_ADDRESS:
        return ct_put_text(out, source_forms[header & 15]);
    default:
        return out;
    }
}

char *ct_put_hex_field(char *out, const char *name, uint64_t value)
{
    return ct_put_hex(ct_put_text(ct_put_text(ct_put_text(out, " "), name), "=0x"), value);
}

char *ct_put_atoms(char *out, uint32_t atoms)
{
    if (atoms > CT_NO_ATOMS)
        *out++ = ' ';
    for (; atoms > CT_NO_ATOMS; atoms >>= 1)
        *out++ = atoms & 1 ? 'E' : 'N';
    return out;
}

static char *put_context(char *out, const struct ct_packet_context *context)
{
    static const char security[][8] = {"S", "NS", "Root", "Realm"};
    uint32_t information = context->information;
    out = ct_put_text(out, information & CT_CONTEXT_AARCH64 ? " AArch64 EL" : " AArch32 EL");
    out = ct_put_text(ct_put_decimal(out, information & CT_CONTEXT_EL), " ");
    out = ct_put_text(
        out, security[(information & CT_CONTEXT_NS ? 1 : 0) + (information & CT_CONTEXT_NSE ? 2 : 0)]);
    if (information & CT_CONTEXT_HAS_ID)
        out = ct_put_hex_field(out, "CID", context->id);
    return information & CT_CONTEXT_HAS_VMID ? ct_put_hex_field(out, "VMID", context->vmid) : out;
}

char *ct_put_packet(char *out, uint8_t header, const struct ct_packet *packet)
{
    char *name_end = put_name(out, header, packet->kind);
    char *details = out = ct_put_text(name_end, " :");
    out = ct_put_atoms(out, packet->atoms);
    if (packet->kind == CT_PACKET_BAD)
        out = ct_put_hex_field(out, "Header", header);
    if (packet->kind == CT_PACKET_EXCEPTION)
        out = ct_put_hex_field(out, "Type", packet->count);
    if (kinds[packet->kind].value[0])
        out = ct_put_hex_field(out, kinds[packet->kind].value, packet->value);
    if (kinds[packet->kind].count[0] && packet->count)
        out = ct_put_decimal(ct_put_text(ct_put_text(ct_put_text(out, " "), kinds[packet->kind].count), "="),
                             packet->count);
    if (packet->mispredict)
        out = ct_put_text(out, " Mispredict");
    if (packet->has_address)
        out = ct_put_hex_field(out, "Addr", packet->value & ~UINT64_C(1));
    if (packet->has_context)
        out = put_context(out, &packet->context);
    return out == details ? name_end : out;
}
