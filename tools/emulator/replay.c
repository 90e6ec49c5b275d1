/* Schedules recorded threads on model CPUs that run one instruction a nanosecond, and traces them.
 *
 * usage: replay TRUTH_FOLDER [OPTION=NUMBER]... < THREADS
 * Each input line is "TID THREAD_NUMBER BIAS RUN_FOLDER", where BIAS moves all code. Each output line is
 * "EVENT CPU TID TIME IP SIZE", followed by SIZE bytes of trace. The events are start, exit, enter, leave,
 * trace, sample and round. */
#include "encoder.h"
#include "truth.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { START_TIME = 1000000000, KERNEL_TIME = 500 };

/* tracegen/emulate.py describes these. */
struct options {
    struct encoder_options encoder;
    uint64_t cpus, shared_sink, record_bytes, sync_bytes, timestamp_period, quantum, repeat;
    uint64_t timestamp_atoms, timer_period, short_records, total_bytes, strobes;
    uint64_t sample_period, window, window_every, call_chains;
};

struct thread {
    const struct block *blocks;
    const uint32_t *log;
    size_t length, position;
    uint64_t bias, passes, slices;
    uint64_t since_sample, samples; /* instructions, and how many samples were taken */
    struct thread_truth *truth;
};

struct cpu {
    const struct options *options;
    const struct encoding *encoding;
    struct encoder encoder;
    unsigned number;
    uint32_t tid;
    uint64_t time, stamped_time;
    unsigned atoms_to_stamp;
    bool tracing;
};

struct mapped_file {
    uint64_t identity[2];
    const void *bytes;
};

struct machine {
    struct options options;
    struct truth truth;
    struct cpu *cpus;
    struct ct_table files;
    uint64_t bytes_written;
    CT_VEC(struct thread) threads; /* those that have not ended */
    CT_VEC(struct thread_truth) truths;
};

static void announce(const char *event, const struct cpu *cpu, uint64_t ip, size_t size)
{
    printf("%s %u %" PRIu32 " %" PRIu64 " %" PRIu64 " %zu\n", event, cpu->number, cpu->tid, cpu->time, ip,
           size);
}

static void stamp(struct cpu *cpu)
{
    const struct options *options = cpu->options;
    cpu->encoding->timestamp(&cpu->encoder, cpu->time - cpu->time % options->timer_period);
    cpu->stamped_time = cpu->time;
    if (options->timestamp_atoms)
        cpu->atoms_to_stamp = 1 + encoder_random(&cpu->encoder, (unsigned)options->timestamp_atoms);
}

static bool stamp_is_due(struct cpu *cpu)
{
    return cpu->options->timestamp_atoms ? --cpu->atoms_to_stamp == 0
                                         : cpu->time - cpu->stamped_time >= cpu->options->timestamp_period;
}

static void stop_trace(struct cpu *cpu)
{
    if (cpu->tracing) {
        stamp(cpu);
        cpu->encoding->flush(&cpu->encoder);
    }
    cpu->tracing = false;
    cpu->time += KERNEL_TIME;
}

static void drain(struct machine *machine, struct cpu *cpu)
{
    size_t size = cpu->encoder.bytes.count;
    if (size == 0)
        return;
    announce("trace", cpu, 0, size);
    fwrite(cpu->encoder.bytes.items, 1, size, stdout);
    machine->bytes_written += size;
    cpu->encoder.bytes.count = 0;
}

static void take_sample(struct machine *machine, struct cpu *cpu, struct thread *thread, uint64_t ip)
{
    if (machine->options.window) {
        stop_trace(cpu);
        drain(machine, cpu);
    } else if (cpu->tracing) {
        stamp(cpu);
    }
    cpu->time++;
    for (size_t i = thread->truth->returns.count; machine->options.call_chains && i-- > 0;)
        announce("frame", cpu, thread->truth->returns.items[i], 0);
    announce("sample", cpu, ip, 0);
    truth_sample(&machine->truth, thread->truth, ip);
    cpu->time += KERNEL_TIME;
    if (cpu->tracing)
        stamp(cpu);
    else
        truth_restart(thread->truth);
    thread->since_sample = 0;
    thread->samples++;
}

static bool in_window(const struct options *options, const struct thread *thread)
{
    return !options->window || (thread->samples % options->window_every == 0 &&
                                thread->since_sample + options->window >= options->sample_period);
}

/* NEXT is NULL at the end of the run. */
static void trace_block(struct machine *machine, struct cpu *cpu, struct thread *thread,
                        const struct block *block, const struct block *next, bool taken)
{
    struct encoder *encoder = &cpu->encoder;
    bool continues = next && !(next->flags & BLOCK_ANONYMOUS);
    truth_count(&machine->truth, thread->truth, block, taken && continues ? next->start : 0);
    encoder_spend_cycles(encoder, block);
    cpu->encoding->straight(encoder, block);
    if (block->flags & BLOCK_WAYPOINT) {
        cpu->encoding->waypoint(encoder, block, next ? next : block, taken);
        if (!continues) {
            stop_trace(cpu);
        } else if (encoder->bytes.count - encoder->sync_offset >= machine->options.sync_bytes) {
            cpu->encoding->sync(encoder, next, cpu->tid);
            stamp(cpu);
        } else if (stamp_is_due(cpu)) {
            stamp(cpu);
        }
    } else if (block->flags & BLOCK_SYSCALL || !continues || next->start != block->end) {
        cpu->encoding->exception(encoder, block->flags & BLOCK_SYSCALL ? EXCEPTION_CALL : EXCEPTION_IRQ,
                                 locate(block->end, block));
        stop_trace(cpu);
    }
}

/* Returns STORAGE, or NULL at the end of the run. */
static const struct block *current_block(const struct thread *thread, struct block *storage)
{
    if (thread->position >= thread->length)
        return NULL;
    *storage = thread->blocks[thread->log[thread->position]];
    storage->start += thread->bias;
    storage->end += thread->bias;
    return storage;
}

/* Runs one block, and returns whether it took a branch. */
static bool step(struct machine *machine, struct cpu *cpu, struct thread *thread)
{
    struct block blocks[2] = {0};
    const struct block *block = &blocks[0];
    current_block(thread, &blocks[0]);
    thread->position++;
    const struct block *next = current_block(thread, &blocks[1]);
    bool taken = next && block->flags & BLOCK_BRANCH &&
                 (!(block->flags & BLOCK_CONDITIONAL) || next->start != block->end);
    if (!cpu->tracing && !(block->flags & BLOCK_ANONYMOUS) && in_window(&machine->options, thread)) {
        cpu->encoding->trace_on(&cpu->encoder, block, cpu->tid);
        stamp(cpu);
        truth_restart(thread->truth);
        cpu->tracing = true;
    }
    cpu->time += block->instructions;
    thread->since_sample += block->instructions;
    if (cpu->tracing)
        trace_block(machine, cpu, thread, block, next, taken);
    if (taken)
        truth_follow(thread->truth, block, next->start);
    if (machine->options.sample_period && thread->since_sample >= machine->options.sample_period && next &&
        block->flags & BLOCK_WAYPOINT && !taken)
        take_sample(machine, cpu, thread, next->start);
    return taken;
}

/* Each strobe starts at a random place in its own share of the run. */
static void seek_strobe(struct cpu *cpu, struct thread *thread)
{
    enum { PAUSE_TIME = 800000 };
    uint64_t offset = encoder_random(&cpu->encoder, (unsigned)CT_MIN(thread->length, UINT_MAX));
    thread->position = (thread->slices * thread->length + offset) / cpu->options->strobes;
    thread->truth->returns.count = 0;
    cpu->time += PAUSE_TIME;
}

/* Runs a thread until its quantum is used or the trace buffer is full. perf 7.2 loses a branch that is taken
 * just before an interrupt, so only seeded captures are interrupted there. */
static void run_slice(struct machine *machine, struct cpu *cpu, struct thread *thread)
{
    const struct options *options = &machine->options;
    cpu->tid = thread->truth->tid;
    if (thread->slices == 0)
        announce("start", cpu, 0, 0);
    if (options->strobes)
        seek_strobe(cpu, thread);
    thread->slices++;
    cpu->time += KERNEL_TIME;
    if (options->short_records)
        announce("enter", cpu, 0, 0);
    uint64_t deadline = cpu->time + options->quantum;
    while (thread->position < thread->length) {
        bool taken = step(machine, cpu, thread);
        bool due = cpu->time >= deadline || cpu->encoder.bytes.count >= options->record_bytes;
        if (due && (!taken || options->encoder.seed) && !(options->window && cpu->tracing))
            break;
    }
    struct block storage;
    const struct block *next = current_block(thread, &storage);
    if (next && cpu->tracing)
        cpu->encoding->exception(&cpu->encoder, EXCEPTION_IRQ, locate(next->start, next));
    stop_trace(cpu);
    if (options->short_records)
        announce("leave", cpu, 0, 0);
    if (options->strobes)
        thread->position = thread->slices < options->strobes ? 0 : thread->length;
    else if (!next && ++thread->passes < options->repeat)
        thread->position = thread->truth->returns.count = 0;
}

/* A shared sink is read out for all its CPUs at once, and a thread's own buffer whenever the thread stops. */
static void end_round(struct machine *machine, bool last)
{
    const struct options *options = &machine->options;
    uint64_t time = 0, total = 0;
    for (struct cpu *cpu = machine->cpus; cpu < machine->cpus + options->cpus; cpu++) {
        time = CT_MAX(time, cpu->time);
        total += cpu->encoder.bytes.count;
    }
    for (struct cpu *cpu = machine->cpus; cpu < machine->cpus + options->cpus; cpu++) {
        cpu->time = time;
        uint64_t filled = options->shared_sink ? total : cpu->encoder.bytes.count;
        if (last || filled >= options->record_bytes || options->short_records ||
            !options->encoder.context_ids)
            drain(machine, cpu);
    }
    announce("round", machine->cpus, 0, 0);
}

static bool is_complete(const struct machine *machine)
{
    uint64_t bytes = machine->bytes_written;
    for (size_t i = 0; i < machine->options.cpus; i++)
        bytes += machine->cpus[i].encoder.bytes.count;
    return machine->options.total_bytes && bytes >= machine->options.total_bytes;
}

/* In each round the CPUs take the next threads in turn, so threads move between CPUs. */
static void run(struct machine *machine)
{
    size_t turn = 0, cpus = machine->options.cpus;
    for (size_t round = 0; machine->threads.count; round++) {
        size_t count = machine->threads.count, running = CT_MIN(count, cpus), kept = 0;
        for (size_t i = 0; i < running; i++)
            run_slice(machine, &machine->cpus[(i + round) % cpus],
                      &machine->threads.items[(turn + i) % count]);
        if (is_complete(machine))
            CT_EACH (thread, machine->threads)
                thread->position = thread->length;
        size_t ended = 0;
        CT_EACH (thread, machine->threads)
            ended += thread->position == thread->length;
        end_round(machine, ended == count);
        CT_EACH (thread, machine->threads) {
            if (thread->position < thread->length) {
                machine->threads.items[kept++] = *thread;
            } else {
                machine->cpus->tid = thread->truth->tid;
                announce("exit", machine->cpus, 0, 0);
            }
        }
        machine->threads.count = kept;
        turn = kept ? (turn + running - ended) % kept : 0;
    }
}

/* Many processes may replay one run, so each file is mapped once. */
static const void *map_file(struct machine *machine, const char *folder, const char *name, size_t *size)
{
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    struct stat status;
    int descriptor = open(path, O_RDONLY);
    if (descriptor < 0 || fstat(descriptor, &status))
        err(1, "%s", path);
    *size = (size_t)status.st_size;
    struct mapped_file *file =
        ct_table_add(&machine->files, (uint64_t[]){status.st_dev, status.st_ino}, NULL);
    if (file && !file->bytes)
        file->bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (!file || file->bytes == MAP_FAILED)
        err(1, "%s", path);
    close(descriptor);
    return file->bytes;
}

static void read_threads(struct machine *machine)
{
    uint32_t tid, number;
    uint64_t bias;
    char folder[4096], name[32];
    while (scanf("%" SCNu32 " %" SCNu32 " %" SCNu64 " %4095[^\n]", &tid, &number, &bias, folder) == 4) {
        struct thread thread = {.bias = bias};
        struct thread_truth truth;
        size_t size;
        snprintf(name, sizeof name, "thread.%" PRIu32, number);
        thread.blocks = map_file(machine, folder, "blocks", &size);
        thread.log = map_file(machine, folder, name, &size);
        thread.length = size / sizeof *thread.log;
        truth_start_thread(&truth, tid);
        if (!CT_PUSH(machine->threads, thread) || !CT_PUSH(machine->truths, truth))
            errx(1, "out of memory");
    }
    for (size_t i = 0; i < machine->threads.count; i++)
        machine->threads.items[i].truth = &machine->truths.items[i];
}

static void set_option(struct machine *machine, const char *argument)
{
    struct options *options = &machine->options;
    const struct {
        const char *prefix;
        uint64_t *value;
    } known[] = {
        {"protocol_number=", &options->encoder.protocol},
        {"short_exceptions=", &options->encoder.short_exceptions},
        {"cancels=", &options->encoder.cancels},
        {"timestamps=", &options->encoder.timestamps},
        {"context_ids=", &options->encoder.context_ids},
        {"return_stack=", &options->encoder.return_stack},
        {"broadcast=", &options->encoder.broadcast},
        {"speculation=", &options->encoder.speculation},
        {"cycle_threshold=", &options->encoder.cycle_threshold},
        {"seed=", &options->encoder.seed},
        {"cpus=", &options->cpus},
        {"shared_sink=", &options->shared_sink},
        {"record_bytes=", &options->record_bytes},
        {"sync_bytes=", &options->sync_bytes},
        {"timestamp_period=", &options->timestamp_period},
        {"timestamp_atoms=", &options->timestamp_atoms},
        {"timer_period=", &options->timer_period},
        {"short_records=", &options->short_records},
        {"total_bytes=", &options->total_bytes},
        {"strobes=", &options->strobes},
        {"quantum=", &options->quantum},
        {"repeat=", &options->repeat},
        {"sample_period=", &options->sample_period},
        {"window=", &options->window},
        {"call_chains=", &options->call_chains},
        {"window_every=", &options->window_every},
        {"shadow_period=", &machine->truth.shadow_period},
    };
    for (size_t i = 0; i < CT_LENGTH(known); i++) {
        size_t length = strlen(known[i].prefix);
        if (strncmp(argument, known[i].prefix, length) == 0) {
            *known[i].value = strtoull(argument + length, NULL, 10);
            return;
        }
    }
    errx(2, "unknown option %s", argument);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: replay TRUTH_FOLDER [OPTION=NUMBER]... < THREADS");
    struct machine machine = {.options = {.cpus = 1, .window_every = 1, .timer_period = 1},
                              .truth.folder = argv[1],
                              .files = CT_TABLE(uint64_t[2], struct mapped_file)};
    for (int i = 2; i < argc; i++)
        set_option(&machine, argv[i]);
    const struct options *options = &machine.options;
    machine.cpus = calloc(options->cpus, sizeof *machine.cpus);
    if (!machine.cpus)
        errx(1, "out of memory");
    for (unsigned i = 0; i < options->cpus; i++)
        machine.cpus[i] = (struct cpu){
            .options = options,
            .encoding = options->encoder.protocol == PROTOCOL_ETM4 ? &etm4_encoding : &etm3_encoding,
            .encoder = {.options = &options->encoder, .random = options->encoder.seed << 16 | i},
            .number = i,
            .time = START_TIME};
    read_threads(&machine);
    truth_open(&machine.truth);
    run(&machine);

    uint64_t cycles = 0;
    for (unsigned i = 0; i < options->cpus; i++) {
        cycles += machine.cpus[i].encoder.cycles_written;
        free(machine.cpus[i].encoder.bytes.items);
    }
    truth_close(&machine.truth, machine.truths.items, machine.truths.count, cycles);
    free(machine.cpus);
    free(machine.threads.items);
    free(machine.truths.items);
    ct_table_clear(&machine.files);
    return ferror(stdout) || fflush(stdout);
}
