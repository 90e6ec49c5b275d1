#include "protocol/trial.h"

/* A few bytes of repeats can make any number. */
enum { ENOUGH_STEPS = 1 << 16 };

struct attempt {
    struct ct_decoder decoder;
    struct ct_trial trial;
    size_t mismatches;
};

static void count_mismatches(void *context)
{
    struct attempt *attempt = context;
    const struct ct_log *log = attempt->decoder.recorder->log;
    size_t at = attempt->trial.at, first = log->events.count;
    attempt->decoder.recorder->trial_end = log->steps.count + ENOUGH_STEPS;
    attempt->trial.decode(&attempt->decoder, at, CT_MIN(at + CT_TRIAL_SIZE, attempt->decoder.size));
    for (size_t i = first; i < log->events.count; i++)
        attempt->mismatches +=
            log->events.items[i].kind == CT_EVENT_GAP && log->events.items[i].detail == CT_GAP_MISMATCH;
}

bool ct_passes_trial(const struct ct_decoder *decoder, struct ct_trial trial)
{
    struct ct_core_state *core = decoder->recorder->core;
    bool is_short = decoder->size - trial.at < CT_TRIAL_SIZE;
    if (is_short && core->verdict == CT_DOES_NOT_FIT)
        return false;
    struct attempt attempt = {*decoder, trial, 0};
    attempt.decoder.state = trial.state;
    ct_recorder_try(decoder->recorder, count_mismatches, &attempt);
    core->verdict = attempt.mismatches <= (is_short ? trial.last_mismatches : 0) ? CT_FITS : CT_DOES_NOT_FIT;
    return core->verdict == CT_FITS;
}
