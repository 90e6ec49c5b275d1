/* Keeps count of what could not be decoded, and tells the user. */
#ifndef CT_ENGINE_LOSSES_H
#define CT_ENGINE_LOSSES_H

#include "engine/contradictions.h"
#include "engine/slice.h"
#include "engine/trace.h"

/* A zeroed one is empty. */
struct ct_losses {
    uint64_t unmapped_gaps, first_unmapped_address;
    uint64_t ownerless_bytes; /* those of the undecoded ones whose trace ID no unit has */
    CT_VEC(bool) named;       /* by binary */
    ct_suspects suspects;
};

/* Adds GAP to the trace's totals, unless it only continues another, and names any missing binary. False when
 * memory runs out. */
bool ct_losses_add(struct ct_losses *losses, struct ct_trace *trace, const struct ct_slice *gap);

/* Adds the summary to the trace's notices. Fails with the likely cause if no instruction was decoded. */
bool ct_losses_report(const struct ct_losses *losses, struct ct_trace *trace, bool may_be_empty,
                      struct ct_error *error);

#endif
