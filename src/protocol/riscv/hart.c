#include "protocol/riscv/hart.h"

enum { ECALL_SIZE = 4 };

bool ct_hart_find_window(struct ct_hart *hart)
{
    const struct ct_code_window *window =
        ct_walker_window(hart->recorder->walker, ct_recorder_locate(hart->recorder), hart->state->address,
                         (struct ct_mode){CT_ISA_RISCV, 0});
    if (window)
        hart->window = *window;
    return window;
}

void ct_hart_refuse_repeats(struct ct_hart *hart)
{
    ct_refuse(hart->recorder,
              "a short stretch of the trace repeats a loop so often that it passes the limit of 16 million "
              "steps or 4 million traps; stop tracing while the program spins");
}

bool ct_hart_make_room(struct ct_hart *hart)
{
    struct ct_recorder *recorder = hart->recorder;
    if (recorder->log->steps.count >= CT_HART_MOST_STEPS)
        ct_hart_refuse_repeats(hart);
    else if (!CT_RESERVE(recorder->log->steps, 1))
        recorder->walker->failed = true;
    return !recorder->refusal && !ct_recorder_failed(recorder);
}

void ct_hart_take_back(struct ct_hart *hart)
{
    struct ct_recorder *recorder = hart->recorder;
    recorder->log->steps.count = hart->marked_steps;
    recorder->log->instructions = hart->marked_instructions;
    recorder->taken_branches = hart->marked_branches;
    hart->state->address = hart->marked_address;
    hart->last = NULL;
}

void ct_hart_run_up_to_branch(struct ct_hart *hart)
{
    const struct ct_path *block = ct_hart_ask(hart, CT_NO_ATOMS << 1);
    if (block->last_flags & CT_IS_CONDITIONAL && block->instructions > 1)
        ct_hart_run(hart, ct_hart_ask(hart, CT_ASK_UNTIL | (block->size - ct_last_range(block)->last_size)));
}

bool ct_hart_instruction(struct ct_hart *hart, uint64_t address, struct ct_instruction *instruction)
{
    const struct ct_space *space = ct_recorder_locate(hart->recorder);
    const struct ct_mapping *mapping = ct_space_find(space, address);
    return mapping && ct_instruction_at(space, ct_binary_riscv_isa(mapping->binary), address, instruction);
}

void ct_hart_lose(struct ct_hart *hart, enum ct_gap_cause cause)
{
    struct ct_hart_state *state = hart->state;
    if (state->phase != CT_HART_LOST || cause == CT_GAP_OVERFLOW)
        ct_note_gap(hart->recorder, cause, state->phase == CT_HART_FOLLOWED ? state->address : 0);
    *state = cause == CT_GAP_NO_CODE ? (struct ct_hart_state){.base = state->base, .phase = CT_HART_ADRIFT}
                                     : (struct ct_hart_state){.phase = CT_HART_LOST};
    hart->last = NULL;
}

void ct_hart_give_up(struct ct_hart *hart, unsigned trouble)
{
    if (trouble == CT_MISMATCH)
        ct_hart_take_back(hart);
    ct_hart_lose(hart, trouble == CT_MISMATCH ? CT_GAP_MISMATCH : CT_GAP_NO_CODE);
}

void ct_hart_skip(struct ct_hart *hart, size_t size)
{
    hart->recorder->undecoded_bytes += size;
    if (hart->state->phase < CT_HART_SKIPPING)
        hart->state->phase = CT_HART_SKIPPING;
}

void ct_hart_resume(struct ct_hart *hart, uint64_t address)
{
    if (hart->state->phase == CT_HART_SKIPPING)
        ct_note_gap(hart->recorder, CT_GAP_LOST, 0);
    else if (hart->state->phase < CT_HART_SKIPPING)
        ct_note_trace_on(hart->recorder);
    *hart->state = (struct ct_hart_state){address, address, CT_HART_FOLLOWED};
    hart->last = NULL;
}

static bool is_ecall(struct ct_hart *hart, uint64_t address)
{
    struct ct_instruction instruction;
    return ct_hart_instruction(hart, address, &instruction) && instruction.class == CT_SUPERVISOR_CALL;
}

bool ct_hart_ends_in_ecall(struct ct_hart *hart)
{
    return hart->last && !(hart->last->last_flags & CT_IS_BRANCH) &&
           ct_last_range(hart->last)->last_size == ECALL_SIZE &&
           is_ecall(hart, hart->state->address - ECALL_SIZE);
}

void ct_hart_trap(struct ct_hart *hart, enum ct_trap trap, uint16_t number, bool knows_address)
{
    struct ct_hart_state *state = hart->state;
    knows_address &= state->phase == CT_HART_FOLLOWED;
    bool is_call = knows_address && trap != CT_TRAP_INTERRUPT && ct_hart_ends_in_ecall(hart);
    ct_hart_jump(hart, state->address);
    if (knows_address && !is_call && trap == CT_TRAP_EXCEPTION && is_ecall(hart, state->address))
        is_call = !ct_hart_run(hart, ct_hart_ask(hart, CT_ASK_UNTIL | ECALL_SIZE));
    enum ct_exception_kind kind = is_call                     ? CT_EXCEPTION_CALL
                                  : trap == CT_TRAP_EXCEPTION ? CT_EXCEPTION_FAULT
                                                              : CT_EXCEPTION_INTERRUPT;
    ct_note_event(hart->recorder, (struct ct_event){.kind = CT_EVENT_EXCEPTION,
                                                    .detail = (uint8_t)kind,
                                                    .number = number,
                                                    .isa = CT_ISA_RISCV,
                                                    .has_return_address = knows_address,
                                                    .value = knows_address ? state->address : 0});
    hart->last = NULL;
}

void ct_hart_note_context(struct ct_hart *hart, struct ct_context context)
{
    ct_note_context(hart->recorder, context);
    hart->window.size = 0;
}

bool ct_hart_configure(void *config, const struct ct_trace_unit *unit, struct ct_error *error)
{
    (void)error;
    *(struct ct_encoder *)config = unit->encoder;
    return true;
}

size_t ct_hart_find_sync(const struct ct_decoder *decoder, size_t stop,
                         size_t (*decode)(const struct ct_decoder *, size_t, size_t))
{
    enum { STRIDE = 32 };
    const struct ct_recorder *recorder = decoder->recorder;
    uint64_t instructions = recorder->log->instructions;
    for (size_t at = 0; at < stop && !ct_recorder_failed(recorder) && !recorder->refusal;) {
        at = decode(decoder, at, CT_MIN(at + STRIDE, stop));
        if (recorder->log->instructions != instructions)
            return at;
    }
    return SIZE_MAX;
}

void ct_hart_free_state(void *state)
{
    (void)state;
}
