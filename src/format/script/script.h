/* What the parts of script share. */
#ifndef CT_FORMAT_SCRIPT_SCRIPT_H
#define CT_FORMAT_SCRIPT_SCRIPT_H

#include "analysis/samples/samples.h"
#include "analysis/source/filter.h"
#include "format/script/fields.h"
#include "format/script/pieces.h"
#include "symbols/disassemble.h"
#include "symbols/source.h"
#include "symbols/symbols.h"

#include <coretrail/script.h>

enum { CT_HEAD_PART = 192, CT_HEAD_CACHE = 512 };

/* The start of a line, up to the event's name, for one event on one thread and CPU. */
struct ct_head {
    const struct ct_perf_event *event;
    int32_t pid, tid, cpu;
    uint32_t fields;       /* 0 if a filter hides the thread or CPU */
    uint64_t since, until; /* the moments for which it holds */
    uint64_t time, times;  /* the text holds for so many times from that one */
    uint64_t period;
    uint32_t time_at, length;
    uint32_t period_at;
    char text[3 * CT_HEAD_PART + CT_COPY_STRIDE];
};

/* Each thread has a copy of the caller's. */
struct ct_script {
    struct ct_trace *trace;
    const struct ct_script_options *options;
    struct ct_writer *out;
    struct ct_filter *filter;
    struct ct_field_choice choice;
    struct ct_pieces pieces;
    struct ct_disassembler *disassembler; /* opened when first needed */
    struct ct_error trouble;              /* from deep in the formatting; CT_OK if none */
    bool has_trace, attaches_chains;
    size_t max_stack, event_width;
    size_t indent_width;
    uint64_t time_base; /* for relative times */
    bool has_time_base;
    size_t round;                  /* of the capture */
    struct ct_table named_threads; /* the IDs of those that the records so far have named */
    struct ct_head heads[CT_HEAD_CACHE];
};

/* A later round may reuse a space's address. */
static inline uint64_t ct_script_space_key(const struct ct_script *script, const struct ct_space *space)
{
    return (uintptr_t)space + ((uint64_t)script->round << 48);
}

/* head.c */

/* Which fields are printed for EVENT, and in which style. */
uint32_t ct_script_fields(const struct ct_script *script, const struct ct_perf_event *event);

const struct ct_head *ct_script_update_head(struct ct_script *script, struct ct_head *head,
                                            const struct ct_sample *sample, uint64_t time);

/* For SAMPLE at TIME. NULL if its thread, CPU or time is filtered out. CPUs that run at once must not share a
 * slot. */
static inline const struct ct_head *ct_script_head(struct ct_script *script, const struct ct_sample *sample,
                                                   uint64_t time)
{
    size_t owner = (uint32_t)(sample->cpu >= 0 ? sample->cpu : sample->tid);
    struct ct_head *head = &script->heads[(owner + (uintptr_t)sample->event / 8 * 101) % CT_HEAD_CACHE];
    if (head->event == sample->event && head->tid == sample->tid && head->pid == sample->pid &&
        head->cpu == sample->cpu && time - head->time < head->times && head->period == sample->period &&
        head->since <= sample->moment && sample->moment < head->until)
        return head;
    return ct_script_update_head(script, head, sample, time);
}

void ct_script_write_record_head(struct ct_script *script, const struct ct_record *record);
/* Sees every record, printed or not. */
void ct_script_note_record(struct ct_script *script, const struct ct_record *record);

/* text.c. The `add` functions add to the draft piece. */

struct ct_spot {
    uint64_t address;
    const struct ct_mapping *mapping; /* or NULL */
};

static inline struct ct_spot ct_spot_at(const struct ct_space *space, uint64_t address)
{
    return (struct ct_spot){address, ct_space_find(space, address)};
}

const struct ct_symbol *ct_spot_symbol(struct ct_spot spot, uint64_t *offset);
struct ct_source *ct_spot_source(struct ct_spot spot, uint64_t *own_address);

void ct_script_add_flags(struct ct_script *script, uint32_t flags);
void ct_script_add_symbol(struct ct_script *script, struct ct_spot spot, bool with_offset);
/* " (DSO)", if FIELDS has it. */
void ct_script_add_dso(struct ct_script *script, struct ct_spot spot, uint32_t fields);
void ct_script_add_dso_name(struct ct_script *script, struct ct_spot spot);
/* PREFIX and the address, with its symbol and dso if FIELDS has them. */
void ct_script_add_address(struct ct_script *script, const char *prefix, struct ct_spot spot,
                           uint32_t fields);
/* PREFIX and "FILE:LINE". LOCATION is NULL for the spot's own. */
void ct_script_add_source(struct ct_script *script, const char *prefix, struct ct_spot spot,
                          const struct ct_source_location *location);

/* code.c */

struct ct_fetched {
    const uint8_t *bytes;
    size_t size; /* 0 if it cannot be read */
    enum ct_syntax syntax;
};

/* The instruction at SPOT. A SIZE of 0 means that it and the instruction set must be worked out. */
struct ct_fetched ct_script_fetch(struct ct_script *script, struct ct_spot spot, enum ct_isa isa,
                                  size_t size);
/* Each after a space. */
void ct_script_add_bytes(struct ct_script *script, struct ct_fetched code);
void ct_script_add_disassembly(struct ct_script *script, struct ct_fetched code, uint64_t address);
bool ct_script_need_disassembler(struct ct_script *script);

/* line.c: the callbacks of a ct_sample_sink. */
bool ct_script_write_sample(void *context, const struct ct_sample *sample, struct ct_error *error);
ct_batch_taker ct_script_write_batch;

/* False, with the reason, once there is no point in going on. */
static inline bool ct_script_explain_stop(const struct ct_script *script, struct ct_error *error)
{
    if (script->trouble.status != CT_OK) {
        *error = script->trouble;
        return false;
    }
    return ct_fail_memory(error);
}

static inline bool ct_script_may_go_on(struct ct_script *script, struct ct_error *error)
{
    return !(script->out->failed | script->pieces.failed) || ct_script_explain_stop(script, error);
}

/* stacks.c */
void ct_script_write_chain(struct ct_script *script, const struct ct_sample *sample, uint32_t fields);
void ct_script_write_branch_stack(struct ct_script *script, const struct ct_sample *sample, uint32_t fields);

/* blocks.c */
void ct_script_write_blocks(struct ct_script *script, const struct ct_sample *sample, uint32_t fields);

#endif
