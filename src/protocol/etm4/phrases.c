#include "protocol/etm4/phrases.h"

/* A question is a phrase's headers, or else CT_ASK_FREELY with atoms and, unless an address follows,
 * CT_PHRASE_ENDS_IN_ATOM. */
enum { STEP_ATOMS = 12 };

/* Works out a link for plain execution. For anything more, one without a token sends the caller to the
 * careful path. NULL if the graph is full. */
static const struct ct_link *learn(const struct ct_flow *flow, uint32_t block, uint32_t question,
                                   uint64_t address)
{
    struct ct_graph *graph = *flow->recorder->graph;
    const struct ct_link *known = ct_graph_find(graph, block, question, address);
    if (known || graph->full)
        return known;
    bool is_phrase = question >> 31, has_address = !(question & CT_PHRASE_ENDS_IN_ATOM);
    uint32_t packets[CT_PHRASE_PACKETS] = {question % CT_ASK_FREELY},
             headers = question | CT_PHRASE_ENDS_IN_ATOM;
    size_t packet_count = !is_phrase;
    for (uint32_t rest = is_phrase ? headers >> (__builtin_ctz(headers) & ~7) : 0; rest; rest >>= 8)
        packets[packet_count++] = ct_packet_atoms((uint8_t)rest);
    struct ct_location target = ct_flow_location(flow, address);
    struct ct_link link = {block, question, address, .to = 0};
    bool took_all = ct_graph_follow(graph, packets, packet_count, has_address ? &target : NULL, &link);
    bool arrives =
        took_all && link.to && (!has_address || ct_packet_address(&graph->blocks[link.to].at) == address);
    bool waits = !is_phrase && !link.to && link.outcome == CT_NEEDS_TARGET;
    if (link.outcome & ~CT_NEEDS_TARGET || !(arrives || waits))
        link.token = 0;
    return ct_graph_add(graph, &link);
}

/* What a fast path keeps of its graph, recorder and track, in registers. */
struct runner {
    struct ct_link *links;
    size_t link_mask;
    uint32_t *token;
    uint32_t block;
    uint64_t instructions, taken;
};

/* False when memory runs out. */
static inline bool start_running(const struct ct_flow *flow, size_t most_tokens, struct runner *runner)
{
    struct ct_recorder *recorder = flow->recorder;
    struct ct_track *track = recorder->track;
    recorder->failed |= !CT_RESERVE(track->tokens, most_tokens);
    if (recorder->failed || !ct_flow_enter(flow))
        return false;
    const struct ct_graph *graph = *recorder->graph;
    *runner = (struct runner){graph->links,    graph->link_mask,    track->tokens.items + track->tokens.count,
                              recorder->block, track->instructions, track->taken_branches};
    return true;
}

static inline void refresh(const struct ct_flow *flow, struct runner *runner)
{
    runner->links = (*flow->recorder->graph)->links;
    runner->link_mask = (*flow->recorder->graph)->link_mask;
}

/* NULL if it takes the careful path, or a new graph. */
static inline const struct ct_link *look_up(const struct ct_flow *flow, struct runner *runner,
                                            uint32_t question, uint64_t address)
{
    const struct ct_link *link =
        ct_link_home(runner->links, runner->link_mask, runner->block, question, address);
    if (__builtin_expect(!ct_link_is(link, runner->block, question, address), false)) {
        if (!question || !(link = learn(flow, runner->block, question, address)))
            return NULL;
        refresh(flow, runner);
    }
    return __builtin_expect(link->token != 0, true) ? link : NULL;
}

static inline void run(struct runner *runner, const struct ct_link *link)
{
    runner->block = link->to;
    *runner->token++ = link->token;
    runner->instructions += link->instructions;
    runner->taken += link->taken;
}

/* Returns whether the graph is full, which may be why it stopped. */
static inline bool stop_running(const struct ct_flow *flow, struct runner runner)
{
    struct ct_recorder *recorder = flow->recorder;
    const struct ct_graph *graph = *recorder->graph;
    recorder->track->tokens.count = (size_t)(runner.token - recorder->track->tokens.items);
    recorder->track->instructions = runner.instructions;
    recorder->track->taken_branches = runner.taken;
    recorder->block = runner.block;
    recorder->awaits_target = !runner.block;
    ct_flow_moved(flow, runner.block, runner.block ? 0 : runner.token[-1]);
    return graph->full;
}

const struct ct_phrase *ct_follow_phrases(const struct ct_flow *flow, const struct ct_phrase *phrase,
                                          const struct ct_phrase *end)
{
    struct runner runner;
    for (bool goes_on = true;
         goes_on && phrase < end && start_running(flow, (size_t)(end - phrase), &runner);) {
        for (const struct ct_link *link;
             phrase < end && (link = look_up(flow, &runner, phrase->headers, phrase->address)); phrase++)
            run(&runner, link);
        goes_on = stop_running(flow, runner);
    }
    return phrase;
}

/* The committed atoms that come next, and what may be taken with them. */
struct stretch {
    uint64_t end;                   /* of the atoms */
    const struct ct_waiting *after; /* the element there, if it is committed */
};

static inline struct stretch next_stretch(const struct ct_backlog *backlog, size_t first)
{
    if (first == backlog->elements.count)
        return (struct stretch){backlog->committed, NULL};
    const struct ct_waiting *next = &backlog->elements.items[first];
    return (struct stretch){CT_MIN(next->position, backlog->committed),
                            next->position + next->weight <= backlog->committed ? next : NULL};
}

/* Goes to the return stack's address, as more atoms show that no packet gives another. */
static inline void take_return(const struct ct_flow *flow, struct runner *runner)
{
    struct ct_location target = ct_flow_location(flow, ct_flow_pop_return(flow->state));
    const struct ct_link *link = ct_graph_jump(*flow->recorder->graph, runner->token[-1], &target);
    runner->token[-1] = link->token ? link->token : runner->token[-1];
    runner->block = link->to;
    refresh(flow, runner);
}

/* Returns whether the graph is full. */
static bool follow_plain_stretches(const struct ct_flow *flow, struct ct_backlog *backlog)
{
    struct runner runner;
    if (!start_running(flow, backlog->committed - backlog->followed, &runner))
        return false;
    uint64_t at = backlog->followed;
    size_t first = backlog->first;
    while (runner.block) {
        struct stretch stretch = next_stretch(backlog, first);
        unsigned count = (unsigned)CT_MIN(stretch.end - at, STEP_ATOMS);
        if (!count || (!stretch.after && count < STEP_ATOMS))
            break;
        unsigned has_address = stretch.after ? stretch.after->is_target & (at + count == stretch.end) : 0;
        uint64_t address = stretch.after ? stretch.after->element.value & -(uint64_t)has_address : 0;
        const struct ct_link *link = look_up(flow, &runner,
                                             CT_ASK_FREELY | !has_address * CT_PHRASE_ENDS_IN_ATOM |
                                                 ct_backlog_atoms(backlog, at, count),
                                             address);
        if (!link)
            break;
        run(&runner, link);
        at += link->atoms_used;
        first += has_address & (link->to != 0);
        if (!flow->rules->return_stack)
            continue;
        ct_flow_push_returns(flow, link->token);
        if (!runner.block && at < stretch.end && flow->state->return_count && !(*flow->recorder->graph)->full)
            take_return(flow, &runner);
    }
    backlog->followed = at;
    backlog->first = first;
    return stop_running(flow, runner);
}

void ct_follow_backlog(const struct ct_flow *flow, struct ct_backlog *backlog, bool all)
{
    const struct ct_flow_state *state = flow->state;
    while (!flow->recorder->failed) {
        if (backlog->followed < next_stretch(backlog, backlog->first).end && ct_flow_is_plain(state) &&
            follow_plain_stretches(flow, backlog))
            continue;
        struct stretch stretch = next_stretch(backlog, backlog->first);
        unsigned count = (unsigned)CT_MIN(stretch.end - backlog->followed, STEP_ATOMS);
        if (count == STEP_ATOMS || (count && (stretch.after || all))) {
            backlog->followed += ct_flow_step(flow, ct_backlog_atoms(backlog, backlog->followed, count));
        } else if (stretch.after) {
            ct_flow_element(flow, &stretch.after->element);
            backlog->followed += stretch.after->weight;
            backlog->first++;
        } else {
            break;
        }
    }
    ct_backlog_tidy(backlog);
}
