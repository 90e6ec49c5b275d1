#include "coresight/speculation.h"

bool ct_speculation_add(struct ct_speculation *waiting, const struct ct_flow *flow,
                        const struct ct_packet *element, uint32_t weight)
{
    if (waiting->queue.count == waiting->queue.capacity) {
        size_t count = waiting->queue.count - waiting->first;
        if (count >= CT_MAX_WAITING_ELEMENTS)
            return false;
        if (waiting->first)
            memmove(waiting->queue.items, waiting->queue.items + waiting->first,
                    count * sizeof *waiting->queue.items);
        waiting->first = 0;
        waiting->queue.count = count;
        if (!CT_RESERVE(waiting->queue, count + 64)) {
            flow->recorder->failed = true;
            return true;
        }
    }
    waiting->queue.items[waiting->queue.count++] = (struct ct_waiting){*element, weight};
    waiting->depth += weight;
    return true;
}

static uint32_t oldest_atoms(uint32_t atoms, uint64_t count)
{
    return (atoms & ((1U << count) - 1)) | 1U << count;
}

bool ct_speculation_commit(struct ct_speculation *waiting, const struct ct_flow *flow, uint64_t count)
{
    bool enough = count <= waiting->depth;
    count = CT_MIN(count, waiting->depth);
    waiting->depth -= count;
    for (; waiting->first < waiting->queue.count; waiting->first++) {
        struct ct_waiting *oldest = &waiting->queue.items[waiting->first];
        if (oldest->weight > count) {
            if (count && oldest->element.kind == CT_PACKET_ATOMS) {
                ct_flow_atoms(flow, oldest_atoms(oldest->element.atoms, count));
                oldest->element.atoms >>= count;
            }
            oldest->weight -= (uint32_t)count;
            return true;
        }
        count -= oldest->weight;
        ct_flow_element(flow, &oldest->element);
    }
    waiting->first = waiting->queue.count = 0;
    return enough;
}

static bool outlives_cancel(const struct ct_packet *element)
{
    return element->kind == CT_PACKET_TIMESTAMP || element->kind == CT_PACKET_TIMESTAMP_MARKER ||
           element->kind == CT_PACKET_CYCLE_COUNT || element->kind == CT_PACKET_INSTRUMENTATION ||
           element->kind == CT_PACKET_TRACE_INFO;
}

bool ct_speculation_cancel(struct ct_speculation *waiting, const struct ct_flow *flow, uint64_t count)
{
    if (count > waiting->depth)
        return false;
    waiting->depth -= count;
    struct ct_waiting *items = waiting->queue.items;
    size_t end = waiting->queue.count, kept = end;
    for (size_t i = end; count; i--) {
        struct ct_waiting *newest = &items[i - 1];
        uint32_t cancelled = (uint32_t)CT_MIN(count, newest->weight);
        count -= cancelled;
        newest->weight -= cancelled;
        if (newest->weight && newest->element.kind == CT_PACKET_ATOMS)
            newest->element.atoms = oldest_atoms(newest->element.atoms, newest->weight);
        if (!newest->weight && !outlives_cancel(&newest->element))
            newest->element.kind = CT_PACKET_BAD;
        kept = i - 1;
    }
    for (size_t i = kept; i < end; i++)
        if (items[i].element.kind != CT_PACKET_BAD)
            items[kept++] = items[i];
    waiting->queue.count = kept;
    return ct_speculation_commit(waiting, flow, 0);
}

bool ct_speculation_mispredict(struct ct_speculation *waiting)
{
    for (size_t i = waiting->queue.count; i > waiting->first; i--) {
        struct ct_waiting *newest = &waiting->queue.items[i - 1];
        if (newest->element.kind == CT_PACKET_ATOMS)
            newest->element.atoms ^= 1U << (newest->weight - 1);
        if (newest->element.kind == CT_PACKET_ATOMS || newest->element.kind == CT_PACKET_IGNORE)
            return true;
        if (newest->element.kind == CT_PACKET_ADDRESS)
            newest->element.has_address = false; /* it was the target of the wrong outcome */
    }
    return false;
}

void ct_speculation_discard(struct ct_speculation *waiting, const struct ct_flow *flow)
{
    ct_speculation_cancel(waiting, flow, waiting->depth);
}

bool ct_speculations_agree(const struct ct_speculation *a, const struct ct_speculation *b)
{
    size_t count = a->queue.count - a->first;
    if (count != b->queue.count - b->first)
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct ct_waiting *x = &a->queue.items[a->first + i], *y = &b->queue.items[b->first + i];
        if (x->weight != y->weight || !ct_packets_agree(&x->element, &y->element))
            return false;
    }
    return true;
}

bool ct_speculation_copy(struct ct_speculation *to, const struct ct_speculation *from)
{
    size_t count = from->queue.count - from->first;
    to->first = to->queue.count = 0;
    if (!CT_RESERVE(to->queue, count))
        return false;
    for (size_t i = 0; i < count; i++)
        to->queue.items[to->queue.count++] = from->queue.items[from->first + i];
    to->depth = from->depth;
    return true;
}
