#include "protocol/protocols.h"

#include "protocol/etm3/etm3.h"
#include "protocol/etm4/etm4.h"
#include "protocol/etrace/etrace.h"
#include "protocol/ntrace/ntrace.h"

const struct ct_decoder_methods *ct_decoder_for(const struct ct_trace_unit *unit)
{
    if (ct_unit_is_riscv(unit))
        return unit->protocol == CT_PROTOCOL_NTRACE ? &ct_ntrace_decoder : &ct_etrace_decoder;
    return unit->protocol >= CT_PROTOCOL_ETM4 ? &ct_etm4_decoder : &ct_etm3_decoder;
}

struct ct_unit_features ct_unit_features(const struct ct_trace_unit *unit)
{
    if (ct_unit_is_riscv(unit))
        return (struct ct_unit_features){unit->encoder.has_timestamps, false};
    if (unit->protocol >= CT_PROTOCOL_ETM4)
        return (struct ct_unit_features){unit->trcconfigr & CT_CONFIG_TIMESTAMPS,
                                         unit->trcconfigr & CT_CONFIG_CYCLE_COUNTS};
    return (struct ct_unit_features){unit->etmcr & CT_ETMCR_TIMESTAMPS, unit->etmcr & CT_ETMCR_CYCLE_COUNTS};
}
