#include "truth.h"

#include <err.h>
#include <inttypes.h>
#include <limits.h>

struct step_key {
    struct block block;
    uint64_t target;
};

struct step {
    struct step_key key;
    uint64_t count;
};

struct call_site {
    uint64_t return_address, depth;
};

struct pair {
    uint64_t addresses[2];
    uint64_t count;
};

static void *add(struct ct_table *table, const void *key)
{
    void *entry = ct_table_add(table, key, NULL);
    if (!entry)
        errx(1, "out of memory");
    return entry;
}

static FILE *create(const struct truth *truth, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/truth.%s", truth->folder, name);
    FILE *file = fopen(path, "w");
    if (!file)
        err(1, "%s", path);
    return file;
}

static void finish(FILE *file)
{
    if (ferror(file) || fclose(file))
        err(1, "cannot write the truth");
}

void truth_open(struct truth *truth)
{
    truth->shadow = create(truth, "shadow");
    truth->stacks = create(truth, "stacks");
}

void truth_start_thread(struct thread_truth *thread, uint32_t tid)
{
    *thread = (struct thread_truth){.tid = tid,
                                    .steps = CT_TABLE(struct step_key, struct step),
                                    .call_sites = CT_TABLE(uint64_t, struct call_site)};
}

void truth_restart(struct thread_truth *thread)
{
    thread->hidden_returns = thread->returns.count;
    thread->history_count = 0;
}

static void print_returns(FILE *file, const struct thread_truth *thread, size_t from, size_t to)
{
    while (from > to)
        fprintf(file, " %" PRIx64, thread->returns.items[--from]);
}

static void print_shadow_stacks(struct truth *truth, const struct thread_truth *thread,
                                const struct block *block)
{
    uint64_t period = truth->shadow_period;
    for (uint64_t i = period - 1 - thread->instructions % period; i < block->instructions; i += period) {
        fprintf(truth->shadow, "%" PRIu32 " %" PRIx64, thread->tid, block->start + 4 * i);
        print_returns(truth->shadow, thread, thread->returns.count, thread->hidden_returns);
        fputs(" |", truth->shadow);
        print_returns(truth->shadow, thread, thread->hidden_returns, 0);
        fputc('\n', truth->shadow);
    }
}

void truth_count(struct truth *truth, struct thread_truth *thread, const struct block *block, uint64_t target)
{
    if (truth->shadow_period)
        print_shadow_stacks(truth, thread, block);
    thread->instructions += block->instructions;
    struct step *step = add(&thread->steps, &(struct step_key){*block, target});
    step->count++;
    if (target) {
        uint64_t *entry = thread->history[thread->history_count++ % HISTORY_DEPTH];
        entry[0] = block_last(block);
        entry[1] = target;
    }
}

/* The plugin cannot read the stack pointer. A longjmp shows as a jump to just after an earlier call, that of
 * setjmp, and goes back to the depth of that call. */
static size_t depth_after(const struct thread_truth *thread, const struct block *block, uint64_t target)
{
    size_t depth = thread->returns.count;
    for (size_t i = depth; block->flags & BLOCK_RETURN && i > 0; i--)
        if (thread->returns.items[i - 1] == target)
            return i - 1;
    const struct call_site *site = ct_table_find(&thread->call_sites, &target);
    return site ? CT_MIN(depth, site->depth) : depth;
}

void truth_follow(struct thread_truth *thread, const struct block *block, uint64_t target)
{
    if (block->flags & BLOCK_CALL && target != block->end) {
        struct call_site *site = add(&thread->call_sites, &block->end);
        site->depth = thread->returns.count;
        if (!CT_PUSH(thread->returns, block->end))
            errx(1, "out of memory");
    } else if (block->flags & BLOCK_INDIRECT) {
        thread->returns.count = depth_after(thread, block, target);
        thread->hidden_returns = CT_MIN(thread->hidden_returns, thread->returns.count);
    }
}

void truth_sample(struct truth *truth, struct thread_truth *thread, uint64_t ip)
{
    fprintf(truth->stacks, "%" PRIu32 " %" PRIx64, thread->tid, ip);
    for (uint64_t i = 1; i <= CT_MIN(thread->history_count, HISTORY_DEPTH); i++) {
        const uint64_t *entry = thread->history[(thread->history_count - i) % HISTORY_DEPTH];
        fprintf(truth->stacks, " %" PRIx64 "/%" PRIx64, entry[0], entry[1]);
    }
    fputs(" |", truth->stacks);
    size_t depth = thread->returns.count;
    print_returns(truth->stacks, thread, depth,
                  depth - CT_MIN(depth - thread->hidden_returns, HISTORY_DEPTH));
    fputc('\n', truth->stacks);
    thread->history_count = 0;
}

/* Sums the steps whose block has one of FLAGS by branch and target, or with no FLAGS all steps by block. */
static void print_pairs(FILE *file, const struct thread_truth *thread, unsigned flags)
{
    struct ct_table pairs = CT_TABLE(uint64_t[2], struct pair);
    for (size_t i = 0; i < thread->steps.count; i++) {
        const struct step *step = ct_table_at(&thread->steps, i);
        const struct block *block = &step->key.block;
        if (flags && !(block->flags & flags && step->key.target))
            continue;
        uint64_t key[2] = {flags ? block_last(block) : block->start, flags ? step->key.target : block->end};
        ((struct pair *)add(&pairs, key))->count += step->count;
    }
    for (size_t i = 0; i < pairs.count; i++) {
        const struct pair *pair = ct_table_at(&pairs, i);
        fprintf(file, "%" PRIu32 " %" PRIx64 " %" PRIx64 " %" PRIu64 "\n", thread->tid, pair->addresses[0],
                pair->addresses[1], pair->count);
    }
    ct_table_clear(&pairs);
}

void truth_close(struct truth *truth, struct thread_truth *threads, size_t count, uint64_t cycles)
{
    FILE *edges = create(truth, "edges"), *calls = create(truth, "calls"), *blocks = create(truth, "blocks");
    FILE *instructions = create(truth, "instructions"), *cycle_total = create(truth, "cycles");
    for (struct thread_truth *thread = threads; thread < threads + count; thread++) {
        print_pairs(edges, thread, BLOCK_BRANCH);
        print_pairs(calls, thread, BLOCK_CALL);
        print_pairs(blocks, thread, 0);
        fprintf(instructions, "%" PRIu32 " %" PRIu64 "\n", thread->tid, thread->instructions);
        ct_table_clear(&thread->steps);
        ct_table_clear(&thread->call_sites);
        free(thread->returns.items);
    }
    fprintf(cycle_total, "%" PRIu64 "\n", cycles);
    FILE *files[] = {edges, calls, blocks, instructions, cycle_total, truth->shadow, truth->stacks};
    for (size_t i = 0; i < CT_LENGTH(files); i++)
        finish(files[i]);
}
