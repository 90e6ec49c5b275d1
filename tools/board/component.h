/* A CoreSight component whose registers are a page of the guest's RAM. It sees writes when it is polled. */
#ifndef TOOLS_BOARD_COMPONENT_H
#define TOOLS_BOARD_COMPONENT_H

#include <stdbool.h>
#include <stdint.h>

/* A reserved bit. Set in a register, it shows by its absence that the driver has written there since. */
#define UNWRITTEN 0x80000000u

enum { AUTHSTATUS = 0xfb8, DEVARCH = 0xfbc, DEVID = 0xfc8, DEVTYPE = 0xfcc };

struct component {
    volatile uint32_t *page;
    uint32_t claims;
};

#define REGISTER(component, offset) ((component).page[(offset) / 4])

static inline uint64_t component_read64(const struct component *component, unsigned offset)
{
    return REGISTER(*component, offset) | (uint64_t)REGISTER(*component, offset + 4) << 32;
}

void component_reset(struct component *component, void *page, uint32_t peripheral_id);
void component_update_claims(struct component *component);

#endif
