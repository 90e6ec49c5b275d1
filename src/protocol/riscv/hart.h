/* Follows a RISC-V hart through its code, for N-Trace and E-Trace alike. What one packet stands for is logged
 * whole, or taken back if the code cannot have done it. */
#ifndef CT_PROTOCOL_RISCV_HART_H
#define CT_PROTOCOL_RISCV_HART_H

#include "flow/exception.h"
#include "protocol/trial.h"

enum ct_hart_phase {
    CT_HART_FRESH,
    CT_HART_STOPPED,
    CT_HART_SKIPPING, /* trace has come with no sync before it, which is not yet a gap */
    CT_HART_LOST,     /* until the next sync */
    CT_HART_ADRIFT,   /* until the next address, since `base` still holds */
    CT_HART_FOLLOWED,
};

/* It starts zeroed, and has no padding. */
struct ct_hart_state {
    uint64_t address; /* of the next instruction to be logged */
    uint64_t base;    /* the latest address in the trace, which the next is relative to */
    uint64_t phase;
};

/* The caller fills in the first two and zeroes the rest. */
struct ct_hart {
    struct ct_recorder *recorder;
    struct ct_hart_state *state;
    struct ct_code_window window;
    const struct ct_path *last; /* the latest that has run since the mark, or NULL */
    size_t marked_steps;
    uint64_t marked_instructions, marked_branches, marked_address;
};

/* So many paths in a row with no conditional branch, and no count to end them, are an endless loop. */
enum { CT_HART_MOST_IDLE_PATHS = 1024 };

bool ct_hart_find_window(struct ct_hart *hart);

/* Starts what may be taken back. */
static inline void ct_hart_mark(struct ct_hart *hart)
{
    struct ct_recorder *recorder = hart->recorder;
    if (__builtin_expect(!recorder->located, false))
        ct_recorder_locate(recorder);
    hart->last = NULL;
    hart->marked_steps = recorder->log->steps.count;
    hart->marked_instructions = recorder->log->instructions;
    hart->marked_branches = recorder->taken_branches;
    hart->marked_address = hart->state->address;
}

void ct_hart_take_back(struct ct_hart *hart);

static inline const struct ct_path *ct_hart_ask(struct ct_hart *hart, uint64_t question)
{
    static const struct ct_path no_code = {.outcome = CT_NO_CODE};
    const struct ct_code_window *window = &hart->window;
    uint64_t address = hart->state->address;
    if (__builtin_expect(address - window->start >= window->size, false) && !ct_hart_find_window(hart))
        return &no_code;
    return ct_ask(hart->recorder->walker, window->region, address + window->to_position, question);
}

bool ct_hart_make_room(struct ct_hart *hart);

/* Logs the latest answer and goes where it leads. Returns CT_NO_CODE or CT_MISMATCH if it cannot go on. */
static inline unsigned ct_hart_run(struct ct_hart *hart, const struct ct_path *path)
{
    struct ct_recorder *recorder = hart->recorder;
    struct ct_log *log = recorder->log;
    if (__builtin_expect(!path->instructions, false))
        return path->outcome & CT_NO_CODE ? CT_NO_CODE : CT_MISMATCH;
    if (__builtin_expect(log->steps.count == log->steps.capacity, false) && !ct_hart_make_room(hart))
        return CT_MISMATCH;
    log->steps.items[log->steps.count++] = (struct ct_step){path, hart->window.start, log->instructions};
    log->instructions += path->instructions;
    recorder->taken_branches += path->taken;
    recorder->after_step = recorder->core->has_run = true;
    hart->state->address = hart->window.start + (uint64_t)(int64_t)path->next;
    hart->last = path;
    return path->outcome & CT_NO_CODE;
}

/* Logs the instructions before the conditional branch that comes next, if one does. */
void ct_hart_run_up_to_branch(struct ct_hart *hart);

/* For the loops that take the commonest packets: what they keep in registers while they add steps. They stay
 * in one window, and leave anything else to be done with care. */
struct ct_hart_stride {
    struct ct_step *step, *end;
    uint64_t instructions, taken;
    struct ct_code_window window;
    struct ct_index_slots paths;
};

static inline struct ct_hart_stride ct_hart_begin_stride(const struct ct_hart *hart)
{
    const struct ct_log *log = hart->recorder->log;
    return (struct ct_hart_stride){log->steps.items + log->steps.count,
                                   log->steps.items + log->steps.capacity,
                                   log->instructions,
                                   0,
                                   hart->window,
                                   *ct_index_slots(&hart->recorder->walker->code->paths)};
}

/* NULL if the answer is not at hand, or cannot be logged. */
static inline const struct ct_path *ct_stride_recall(const struct ct_hart_stride *stride, uint64_t address,
                                                     uint64_t question)
{
    if (__builtin_expect(address - stride->window.start >= stride->window.size || stride->step == stride->end,
                         false))
        return NULL;
    return ct_slots_find(&stride->paths, (struct ct_key){address + stride->window.to_position, question});
}

static inline void ct_stride_add(struct ct_hart_stride *stride, const struct ct_path *path)
{
    uint64_t before = stride->instructions;
    stride->instructions += path->instructions;
    stride->taken += path->taken;
    *stride->step++ = (struct ct_step){path, stride->window.start, before};
}

static inline void ct_hart_end_stride(struct ct_hart *hart, const struct ct_hart_stride *stride,
                                      uint64_t address)
{
    struct ct_recorder *recorder = hart->recorder;
    recorder->log->steps.count = (size_t)(stride->step - recorder->log->steps.items);
    recorder->log->instructions = stride->instructions;
    recorder->taken_branches += stride->taken;
    hart->state->address = address;
}

/* Whether a stride can begin: the place is known, and a step has been logged. */
static inline bool ct_hart_can_stride(const struct ct_hart *hart)
{
    const struct ct_recorder *recorder = hart->recorder;
    return hart->state->phase == CT_HART_FOLLOWED && recorder->located && recorder->after_step;
}

static inline bool ct_hart_awaits_target(const struct ct_hart *hart)
{
    return hart->last && hart->last->outcome & CT_NEEDS_TARGET;
}

/* Of an indirect jump that has just run. */
static inline void ct_hart_jump(struct ct_hart *hart, uint64_t target)
{
    if (__builtin_expect(hart->last && hart->last->outcome & CT_LEAVES_EXCEPTION, false))
        ct_note_event(hart->recorder, (struct ct_event){.kind = CT_EVENT_EXCEPTION_RETURN});
    hart->state->address = target;
    hart->last = NULL;
}

/* An encoder with more than 32 address bits has virtual addresses, whose top bit repeats. */
static inline uint64_t ct_widened_address(const struct ct_encoder *encoder, uint64_t address)
{
    unsigned unused = 64U - encoder->address_bits;
    return unused < 32 ? (uint64_t)((int64_t)(address << unused) >> unused) : address << unused >> unused;
}

/* The question for the oldest of some outcomes, which are held as atoms are. A long string is cut after a
 * taken branch, so that paths meet again. FLAGS are added if it has them all. */
static inline uint64_t ct_hart_route(uint64_t outcomes, unsigned most, uint64_t flags)
{
    if (__builtin_expect(outcomes < 2ULL << most, true))
        return CT_ASK_ROUTE | flags | outcomes;
    uint64_t first = outcomes & ((1ULL << most) - 1);
    return CT_ASK_ROUTE | first | (first ? 2ULL << ct_atom_count(first) : 1ULL << most);
}

/* False if the code at ADDRESS is not available. */
bool ct_hart_instruction(struct ct_hart *hart, uint64_t address, struct ct_instruction *instruction);

/* Notes a gap, unless the hart is lost already. */
void ct_hart_lose(struct ct_hart *hart, enum ct_gap_cause cause);

/* For what ct_hart_run() returned. */
void ct_hart_give_up(struct ct_hart *hart, unsigned trouble);

/* A packet of SIZE bytes cannot be followed, for want of a sync. */
void ct_hart_skip(struct ct_hart *hart, size_t size);

/* Goes on from an address that owes nothing to the way so far. */
void ct_hart_resume(struct ct_hart *hart, uint64_t address);

bool ct_hart_ends_in_ecall(struct ct_hart *hart);

/* A trap where the hart has got to. An `ecall` never retires, so an encoder may leave it out; it is counted
 * if the trap is known to be an exception. */
enum ct_trap { CT_TRAP_UNKNOWN, CT_TRAP_EXCEPTION, CT_TRAP_INTERRUPT };
void ct_hart_trap(struct ct_hart *hart, enum ct_trap trap, uint16_t number, bool knows_address);

void ct_hart_note_context(struct ct_hart *hart, struct ct_context context);

/* A few bytes can stand for more than a log can hold. */
enum { CT_HART_MOST_STEPS = 1 << 24, CT_HART_MOST_EVENTS = 1 << 22 };
void ct_hart_refuse_repeats(struct ct_hart *hart);

/* Whether decoding must stop. */
static inline bool ct_hart_must_stop(struct ct_hart *hart)
{
    const struct ct_log *log = hart->recorder->log;
    if (__builtin_expect(log->steps.count >= CT_HART_MOST_STEPS || log->events.count > CT_HART_MOST_EVENTS,
                         false))
        ct_hart_refuse_repeats(hart);
    return ct_recorder_failed(hart->recorder) || hart->recorder->refusal || ct_trial_is_over(hart->recorder);
}

/* The methods that both decoders have. Their config is a ct_encoder, and their state points to nothing. */
bool ct_hart_configure(void *config, const struct ct_trace_unit *unit, struct ct_error *error);
size_t ct_hart_find_sync(const struct ct_decoder *decoder, size_t stop,
                         size_t (*decode)(const struct ct_decoder *, size_t, size_t));
void ct_hart_free_state(void *state);

#endif
