#include "etr.h"

#include <err.h>
#include <string.h>

enum { RSZ = 0x4, STS = 0xc, RRP = 0x14, RWP = 0x18, CTL = 0x20, DBA = 0x118, FFCR = 0x304 };
enum { STS_FULL = 1, STS_READY = 4, CTL_CAPTURE = 1, FFCR_FLUSH = 1 << 6, FFCR_STOP_ON_FLUSH = 1 << 12 };
enum { NULL_ID = 0, NO_ID = 0xff, FRAMES_BETWEEN_IDS = 10 };

void etr_reset(struct etr *etr, void *page, uint8_t *ram, uint64_t ram_start, uint64_t ram_size)
{
    *etr = (struct etr){.ram = ram, .ram_start = ram_start, .ram_size = ram_size};
    component_reset(&etr->component, page, 0xbb961);
    REGISTER(etr->component, DEVTYPE) = 0x21;
    REGISTER(etr->component, DEVID) = 0x1000340; /* an ETR, 64 bits wide, without scatter-gather */
    REGISTER(etr->component, AUTHSTATUS) = 0xff;
    REGISTER(etr->component, STS) = STS_READY;
}

static void store_frame(struct etr *etr, const uint8_t *frame)
{
    uint64_t address = REGISTER(etr->component, RWP), start = component_read64(&etr->component, DBA);
    if (address - etr->ram_start > etr->ram_size - FRAME_BYTES)
        errx(1, "the ETR's buffer is outside RAM");
    memcpy(etr->ram + (address - etr->ram_start), frame, FRAME_BYTES);
    address += FRAME_BYTES;
    if (address >= start + 4 * (uint64_t)REGISTER(etr->component, RSZ)) {
        address = start;
        REGISTER(etr->component, STS) |= STS_FULL;
    }
    REGISTER(etr->component, RWP) = (uint32_t)address;
    if (REGISTER(etr->component, STS) & STS_FULL)
        REGISTER(etr->component, RRP) = (uint32_t)address;
}

/* The queue is zero past its end, which fills a frame up under the null ID. */
static void put_frame(struct etr *etr)
{
    uint8_t frame[FRAME_BYTES], flags = 0;
    unsigned taken = 0;
    if (etr->frames++ % FRAMES_BETWEEN_IDS == 0)
        etr->id = NO_ID;
    for (unsigned pair = 0; pair < FRAME_BYTES / 2; pair++) {
        bool last = pair == FRAME_BYTES / 2 - 1, changes = etr->queue[taken].id != etr->id;
        /* An ID can only stand at an even offset. Its flag says that it applies one byte late. */
        bool late = !changes && !last && etr->queue[taken + 1].id != etr->id;
        if (changes || late) {
            etr->id = etr->queue[taken + late].id;
            frame[2 * pair] = (uint8_t)(etr->id << 1 | 1);
            flags |= (uint8_t)(late << pair);
        } else {
            frame[2 * pair] = etr->queue[taken].byte & 0xfe;
            flags |= (uint8_t)((etr->queue[taken++].byte & 1) << pair);
        }
        frame[2 * pair + 1] = last ? flags : etr->queue[taken++].byte;
    }
    store_frame(etr, frame);
    etr->queued = etr->queued > taken ? etr->queued - taken : 0;
    memmove(etr->queue, etr->queue + taken, etr->queued * sizeof *etr->queue);
    memset(etr->queue + etr->queued, NULL_ID, (FRAME_BYTES - etr->queued) * sizeof *etr->queue);
}

void etr_write(struct etr *etr, uint8_t id, const uint8_t *bytes, size_t size)
{
    if (!etr->capturing) {
        etr->dropped = true;
        return;
    }
    for (size_t i = 0; i < size; i++) {
        etr->queue[etr->queued].id = id;
        etr->queue[etr->queued++].byte = bytes[i];
        if (etr->queued == FRAME_BYTES)
            put_frame(etr);
    }
}

static void flush(struct etr *etr, bool stop)
{
    while (etr->queued)
        put_frame(etr);
    if (stop) {
        etr->capturing = false;
        REGISTER(etr->component, STS) |= STS_READY;
    }
}

void etr_poll(struct etr *etr)
{
    component_update_claims(&etr->component);
    uint32_t control = REGISTER(etr->component, CTL), formatter = REGISTER(etr->component, FFCR);
    if (formatter & FFCR_FLUSH) {
        etr->flushes++;
        flush(etr, formatter & FFCR_STOP_ON_FLUSH);
        REGISTER(etr->component, FFCR) = formatter & ~(uint32_t)FFCR_FLUSH;
    }
    if (control & UNWRITTEN)
        return;
    REGISTER(etr->component, CTL) = control | UNWRITTEN;
    flush(etr, true);
    if (control & CTL_CAPTURE) {
        etr->capturing = true;
        etr->frames = etr->flushes = 0;
        REGISTER(etr->component, RWP) = REGISTER(etr->component, RRP) = REGISTER(etr->component, DBA);
        REGISTER(etr->component, STS) = 0;
    } else if (etr->frames && etr->flushes == 1) {
        /* Linux flushes once to collect the trace, and once more to disable the sink. */
        etr->dropped = true;
    }
}
