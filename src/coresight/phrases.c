#include "coresight/phrases.h"

enum { PHRASE_PACKETS = 4 };

/* A phrase's question is its atom headers, at the top of the word. One that is more than plain execution gets
 * a link that leads nowhere, which sends it to the careful path. */
static const struct ct_link *learn(const struct ct_flow *flow, uint32_t block, uint32_t headers,
                                   uint64_t address)
{
    struct ct_graph *graph = *flow->recorder->graph;
    const struct ct_link *known = ct_graph_find(graph, block, headers, address);
    if (known || graph->full)
        return known;
    uint32_t packets[4];
    size_t packet_count = 0;
    unsigned atom_count = 0;
    for (uint32_t rest = headers >> (__builtin_ctz(headers) & ~7); rest; rest >>= 8) {
        packets[packet_count] = ct_packet_atoms[(rest & 0xff) - CT_FIRST_ATOM_HEADER];
        atom_count += ct_atom_count(packets[packet_count++]);
    }
    struct ct_location target = ct_flow_location(flow, address);
    struct ct_link link = {block, headers, address, .to = 0};
    ct_graph_follow(graph, packets, packet_count, address ? &target : NULL, &link);
    if (link.atoms_used != atom_count || link.outcome & ~CT_NEEDS_TARGET ||
        (address && link.to && ct_packet_address(&ct_graph_block(graph, link.to)->at) != address))
        link.to = 0;
    return ct_graph_add(graph, &link);
}

/* Returns early, with the graph full, if a phrase cannot be learnt. */
static size_t follow_in_graph(const struct ct_flow *flow, struct ct_packet_history *history,
                              const uint8_t *bytes, size_t start, size_t stop)
{
    struct ct_recorder *recorder = flow->recorder;
    struct ct_track *track = recorder->track;
    const struct ct_graph *graph = *recorder->graph;
    struct ct_link *links = graph->links;
    unsigned link_shift = graph->link_shift;
    uint32_t *token = track->tokens.items + track->tokens.count, block = recorder->block;
    uint64_t instructions = 0, taken = 0;
    uint64_t *earlier = history->addresses;
    const uint8_t *at = bytes + start, *end = bytes + stop;
    while (at < end) {
        uint64_t word = ct_load(at, 8);
        uint64_t others = (~(word & word << 1) & 0x8080808080808080ULL) | 0x80ULL << 8 * PHRASE_PACKETS;
        unsigned atom_bits = (unsigned)__builtin_ctzll(others) - 7;
        uint32_t headers = (uint32_t)(word << (32 - atom_bits));
        const uint8_t *next = at + atom_bits / 8;
        uint64_t address = 0;
        if (next[0] >> 4 == 0x9) {
            const struct ct_address_form *form = &ct_address_forms[next[0] & 15][next[1] >> 7];
            address = ct_address_unpack(form, ct_load(next + 1, 8), earlier[form->recalled]);
            if (!address || !form->size)
                break;
            next += form->size;
        }
        const struct ct_link *link = ct_link_home(links, link_shift, block, headers, address);
        if (__builtin_expect(!ct_link_is(link, block, headers, address), false)) {
            if (!headers || !(link = learn(flow, block, headers, address)))
                break;
            links = graph->links;
            link_shift = graph->link_shift;
        }
        if (!link->to)
            break;
        if (address) {
            earlier[2] = earlier[1];
            earlier[1] = earlier[0];
            earlier[0] = address;
        }
        block = link->to;
        *token++ = link->token;
        instructions += link->instructions;
        taken += link->taken;
        at = next;
    }
    track->tokens.count = (size_t)(token - track->tokens.items);
    track->instructions += instructions;
    track->taken_branches += taken;
    recorder->block = block;
    flow->state->address = ct_packet_address(&ct_graph_block(graph, block)->at);
    return (size_t)(at - bytes);
}

size_t ct_follow_phrases(const struct ct_flow *flow, struct ct_packet_history *history, const uint8_t *bytes,
                         size_t at, size_t stop)
{
    struct ct_recorder *recorder = flow->recorder;
    recorder->failed |= !CT_RESERVE(recorder->track->tokens, stop - at);
    while (!recorder->failed && ct_flow_enter(flow)) {
        at = follow_in_graph(flow, history, bytes, at, stop);
        if (!(*recorder->graph)->full)
            break;
    }
    return at;
}
