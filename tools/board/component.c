#include "component.h"

enum { CLAIMSET = 0xfa0, CLAIMCLR = 0xfa4, PIDR0 = 0xfe0, CIDR0 = 0xff0 };

void component_reset(struct component *component, void *page, uint32_t peripheral_id)
{
    const uint32_t coresight_class = 0xb105900d;
    *component = (struct component){.page = page};
    for (unsigned i = 0; i < 4; i++) {
        REGISTER(*component, PIDR0 + 4 * i) = peripheral_id >> 8 * i & 0xff;
        REGISTER(*component, CIDR0 + 4 * i) = coresight_class >> 8 * i & 0xff;
    }
    REGISTER(*component, CLAIMCLR) = UNWRITTEN;
}

void component_update_claims(struct component *component)
{
    if (!(REGISTER(*component, CLAIMCLR) & UNWRITTEN))
        component->claims &= ~REGISTER(*component, CLAIMCLR);
    component->claims |= REGISTER(*component, CLAIMSET);
    REGISTER(*component, CLAIMSET) = 0;
    REGISTER(*component, CLAIMCLR) = component->claims | UNWRITTEN;
}
