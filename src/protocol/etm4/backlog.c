#include "protocol/etm4/backlog.h"

#include "protocol/bits.h"

static size_t bytes_in_use(const struct ct_backlog *backlog)
{
    return (size_t)(backlog->end - backlog->origin + 7) / 8;
}

static inline bool make_room(struct ct_backlog *backlog, size_t positions, size_t elements)
{
    return CT_RESERVE(backlog->bits, bytes_in_use(backlog) + positions / 8 + 16) &&
           CT_RESERVE(backlog->elements, elements);
}

static struct ct_bit_writer open_bits(const struct ct_backlog *backlog)
{
    uint8_t *byte = backlog->bits.items + (backlog->end - backlog->origin) / 8;
    unsigned filled = backlog->end % 8;
    return (struct ct_bit_writer){byte, filled ? *byte & ((1U << filled) - 1) : 0, filled};
}

static inline uint64_t position_of(const struct ct_backlog *backlog, struct ct_bit_writer writer)
{
    return backlog->origin + 8 * (uint64_t)(writer.byte - backlog->bits.items) + writer.filled;
}

static void close_bits(struct ct_backlog *backlog, struct ct_bit_writer writer, uint32_t limit)
{
    backlog->end = position_of(backlog, writer);
    if (backlog->end - backlog->committed > limit)
        backlog->committed = backlog->end - limit;
}

bool ct_backlog_add(struct ct_backlog *backlog, const struct ct_packet *element, uint32_t weight,
                    uint32_t limit)
{
    if (!make_room(backlog, weight, 1))
        return false;
    struct ct_bit_writer writer = open_bits(backlog);
    if (element->kind == CT_PACKET_ATOMS) {
        ct_put_bits(&writer, element->atoms ^ 1U << weight, weight);
    } else {
        struct ct_waiting *added = &backlog->elements.items[backlog->elements.count++];
        *added = (struct ct_waiting){backlog->end, weight,
                                     element->kind == CT_PACKET_ADDRESS && !element->has_context, *element};
        added->element.size = 0; /* as in a phrase, so that backlogs compare equal */
        for (uint32_t i = 0; i < weight; i++)
            ct_put_bits(&writer, 0, 1);
    }
    close_bits(backlog, writer, limit);
    return true;
}

bool ct_backlog_add_atoms(struct ct_backlog *backlog, const uint8_t *bits, uint32_t first, uint32_t end,
                          const uint64_t *target, uint32_t limit)
{
    if (!make_room(backlog, end - first, 1))
        return false;
    struct ct_bit_writer writer = open_bits(backlog);
    do {
        unsigned count = CT_MIN(end - first, CT_MOST_ATOMS);
        ct_put_bits(&writer, ct_bits_at(bits, first, count), count);
        first += count;
    } while (first < end);
    close_bits(backlog, writer, limit);
    if (target)
        backlog->elements.items[backlog->elements.count++] = (struct ct_waiting){
            backlog->end,
            0,
            true,
            {.kind = CT_PACKET_ADDRESS, .value = *target, .atoms = CT_NO_ATOMS, .has_address = true}};
    return true;
}

bool ct_backlog_commit(struct ct_backlog *backlog, uint64_t count)
{
    uint64_t waiting = backlog->end - backlog->committed;
    backlog->committed += CT_MIN(count, waiting);
    return count <= waiting;
}

static bool outlives_cancel(const struct ct_packet *element)
{
    return element->kind == CT_PACKET_TIMESTAMP || element->kind == CT_PACKET_TIMESTAMP_MARKER ||
           element->kind == CT_PACKET_CYCLE_COUNT || element->kind == CT_PACKET_TRACE_INFO;
}

bool ct_backlog_cancel(struct ct_backlog *backlog, uint64_t count)
{
    if (count > backlog->end - backlog->committed)
        return false;
    uint64_t end = backlog->end -= count;
    struct ct_waiting *items = backlog->elements.items;
    size_t kept = backlog->elements.count;
    while (kept > backlog->first && items[kept - 1].position + items[kept - 1].weight > end)
        kept--;
    for (size_t i = kept; i < backlog->elements.count; i++) {
        struct ct_waiting survivor = items[i];
        survivor.position = CT_MIN(survivor.position, end);
        survivor.weight = (uint32_t)(end - survivor.position);
        if (survivor.weight || outlives_cancel(&survivor.element))
            items[kept++] = survivor;
    }
    backlog->elements.count = kept;
    return true;
}

bool ct_backlog_mispredict(struct ct_backlog *backlog)
{
    uint64_t after = backlog->end; /* the newest atom */
    for (size_t i = backlog->elements.count; i > backlog->first && after > backlog->committed; i--) {
        struct ct_waiting *newest = &backlog->elements.items[i - 1];
        if (newest->position + newest->weight < after)
            break;
        if (newest->element.kind == CT_PACKET_IGNORE)
            return true; /* it came before the trace began */
        if (newest->element.kind == CT_PACKET_ADDRESS)
            newest->element.has_address = newest->is_target = false; /* of the wrong outcome */
        after = newest->position;
    }
    if (after <= backlog->committed)
        return false;
    backlog->bits.items[(after - 1 - backlog->origin) / 8] ^= (uint8_t)(1U << (after - 1) % 8);
    return true;
}

/* Moving only when half is spent keeps the cost linear. */
void ct_backlog_tidy(struct ct_backlog *backlog)
{
    size_t left = backlog->elements.count - backlog->first;
    if (backlog->first > left) {
        memmove(backlog->elements.items, backlog->elements.items + backlog->first,
                left * sizeof *backlog->elements.items);
        backlog->first = 0;
        backlog->elements.count = left;
    }
    size_t spent = (size_t)(backlog->followed - backlog->origin) / 8;
    if (spent > bytes_in_use(backlog) / 2) {
        memmove(backlog->bits.items, backlog->bits.items + spent, bytes_in_use(backlog) - spent);
        backlog->origin += 8 * spent;
    }
}

bool ct_backlogs_agree(const struct ct_backlog *a, const struct ct_backlog *b)
{
    size_t count = a->elements.count - a->first;
    uint64_t length = a->end - a->followed;
    if (count != b->elements.count - b->first || length != b->end - b->followed ||
        a->end - a->committed != b->end - b->committed)
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct ct_waiting *x = &a->elements.items[a->first + i], *y = &b->elements.items[b->first + i];
        if (x->position - a->followed != y->position - b->followed || x->weight != y->weight ||
            !ct_packets_agree(&x->element, &y->element))
            return false;
    }
    for (uint64_t i = 0; i < length; i++)
        if (ct_bits_at(a->bits.items, a->followed - a->origin + i, 1) !=
            ct_bits_at(b->bits.items, b->followed - b->origin + i, 1))
            return false;
    return true;
}

bool ct_backlog_copy(struct ct_backlog *to, const struct ct_backlog *from)
{
    ct_backlog_empty(to);
    if (from->followed == from->end && from->first == from->elements.count)
        return true;
    if (!make_room(to, 8 * bytes_in_use(from), from->elements.count))
        return false;
    memcpy(to->bits.items, from->bits.items, bytes_in_use(from));
    for (size_t i = from->first; i < from->elements.count; i++)
        to->elements.items[to->elements.count++] = from->elements.items[i];
    to->origin = from->origin;
    to->followed = from->followed;
    to->committed = from->committed;
    to->end = from->end;
    return true;
}

void ct_backlog_empty(struct ct_backlog *backlog)
{
    backlog->first = backlog->elements.count = 0;
    backlog->origin = backlog->followed = backlog->committed = backlog->end = 0;
}

void ct_backlog_free(struct ct_backlog *backlog)
{
    free(backlog->bits.items);
    free(backlog->elements.items);
}
