#include "protocol/ntrace/message.h"

const struct ct_message_layout ct_message_layouts[64] = {
    [CT_MESSAGE_OWNERSHIP] = {false, false, 1, "Ownership"},
    [CT_MESSAGE_DIRECT] = {false, false, 1, "DirectBranch"},
    [CT_MESSAGE_INDIRECT] = {false, true, 2, "IndirectBranch"},
    [CT_MESSAGE_DATA] = {false, false, 2, "DataAcquisition"},
    [CT_MESSAGE_ERROR] = {true, false, 1, "Error"},
    [CT_MESSAGE_SYNC] = {true, false, 2, "ProgTraceSync"},
    [CT_MESSAGE_DIRECT_SYNC] = {true, false, 2, "DirectBranchSync"},
    [CT_MESSAGE_INDIRECT_SYNC] = {true, true, 2, "IndirectBranchSync"},
    [CT_MESSAGE_WRITE] = {false, false, 2, "AuxAccessWrite"},
    [CT_MESSAGE_FULL] = {true, false, 1, "ResourceFull"},
    [CT_MESSAGE_HISTORY] = {false, true, 3, "IndirectBranchHist"},
    [CT_MESSAGE_HISTORY_SYNC] = {true, true, 3, "IndirectBranchHistSync"},
    [CT_MESSAGE_REPEAT] = {false, false, 1, "RepeatBranch"},
    [CT_MESSAGE_STOP] = {true, true, 1, "ProgTraceCorrelation"},
    [CT_MESSAGE_EVENT] = {true, true, 1, "InCircuitTrace"},
    [CT_MESSAGE_EVENT_SYNC] = {true, true, 1, "InCircuitTraceSync"},
};

unsigned ct_read_long_field(const uint8_t *bytes, uint64_t *value)
{
    uint64_t word = ct_load(bytes + 8, 8), tags = word & 0x0303030303030303;
    unsigned bit = tags ? (unsigned)__builtin_ctzll(tags) : 1, size = bit / 8 + 1;
    *value = ct_message_payloads(ct_load(bytes, 8)) | (ct_message_payloads(word) & ((1ULL << 6 * size) - 1))
                                                          << 48;
    return bit % 2 ? 0 : 8 + size;
}

void ct_read_odd_message(const uint8_t *bytes, unsigned source_bits, struct ct_message *message)
{
    uint8_t code = bytes[0] >> 2;
    *message = (struct ct_message){.code = CT_MESSAGE_BAD, .size = 1};
    if (bytes[0] == 0xff || bytes[0] == 0)
        message->code = CT_MESSAGE_IDLE;
    if (code < CT_MESSAGE_FIRST_VENDOR || code > CT_MESSAGE_LAST_VENDOR)
        return;
    for (uint8_t size = 1; size <= CT_MESSAGE_MAX_SIZE && (bytes[size - 1] & 3) != 2; size++) {
        if (ct_ends_message(bytes[size - 1])) {
            uint64_t source = ct_message_payloads(ct_load(bytes + 1, 2)) & ((1U << source_bits) - 1);
            *message = (struct ct_message){.code = code, .size = size, .source = (uint16_t)source};
            return;
        }
    }
}

void ct_read_message(const uint8_t *bytes, size_t available, unsigned source_bits, struct ct_message *message)
{
    uint8_t padded[CT_MESSAGE_MAX_SIZE];
    memset(padded, 0xff, sizeof padded);
    ct_read_whole_message(memcpy(padded, bytes, CT_MIN(available, sizeof padded)), source_bits, message);
    size_t end = 0;
    while (message->code != CT_MESSAGE_IDLE && end < sizeof padded && !ct_ends_message(padded[end]))
        end++;
    if (end >= available && available < sizeof padded)
        *message = (struct ct_message){.code = CT_MESSAGE_INCOMPLETE, .size = (uint8_t)available};
}
