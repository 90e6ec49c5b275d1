/* A TCG plugin that gives QEMU's virt machine an ETMv4 for each CPU and an ETR. It needs -icount, under which
 * the CPUs take turns on one thread. tools/board/machine.py gives the arguments and lays out the pages:
 *   ram=FILE,ram_start=ADDRESS,ram_size=BYTES,pages=ADDRESS,cpus=N,kernel_level=N,tick=INSTRUCTIONS,truth=FOLDER
 * The guest writes N to the first page before a recording and 0 after it, and its truth goes to FOLDER/N. The
 * next word then says whether the sink dropped trace. */
#include "emulator/classify.h"
#include "etm.h"
#include "qemu.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

EXPORTED int qemu_plugin_version = QEMU_PLUGIN_VERSION;

enum { MAX_CPUS = 4, PAGE = 4096, GENERAL_REGISTERS = 31, VECTOR_BYTES = 0x80, VECTOR_TABLE_BYTES = 0x800 };
enum { MAILBOX_PAGE, ETR_PAGE, FIRST_ETM_PAGE };

struct cpu {
    struct etm etm;
    struct block last; /* QEMU's block, which need not end in a waypoint */
    bool at_waypoint, after_isb;
    struct qemu_plugin_register **counter_copy; /* where the last instruction put the timer's value */
};

static struct {
    struct qemu_plugin_register *general[GENERAL_REGISTERS], *pc, *vbar, *elr, *esr, *contextidr, *mpidr;
} handles;
static struct system board;
static struct cpu cpus[MAX_CPUS], *last_cpu = cpus;
static bool attention; /* some CPU is traced, or has something to do at its next block */
static struct glib_array *register_bytes;
static volatile uint32_t *mailbox;
static uint32_t recording;
static uint64_t tick, since_tick; /* in instructions */
static char *truth_root, truth_folder[PATH_MAX / 2];

static uint64_t read_register(struct qemu_plugin_register *handle)
{
    uint64_t value = 0;
    int size = qemu_plugin_read_register(handle, g_byte_array_set_size(register_bytes, 0));
    if (size <= 0 || size > (int)sizeof value)
        errx(1, "cannot read a register");
    memcpy(&value, register_bytes->data, (size_t)size);
    return value;
}

static struct qemu_plugin_register *find_register(const struct glib_array *all, const char *name)
{
    const struct qemu_register *registers = all->data;
    for (unsigned i = 0; i < all->length; i++)
        if (strcmp(registers[i].name, name) == 0)
            return registers[i].handle;
    errx(1, "QEMU has no register %s", name);
}

static void start_cpu(uint64_t id, unsigned number)
{
    (void)id, (void)number;
    const struct glib_array *all = qemu_plugin_get_registers();
    for (unsigned i = 0; i < GENERAL_REGISTERS; i++) {
        char name[8];
        snprintf(name, sizeof name, "x%u", i);
        handles.general[i] = find_register(all, name);
    }
    bool host = board.kernel_level == 2;
    handles.pc = find_register(all, "pc");
    handles.vbar = find_register(all, host ? "VBAR_EL2" : "VBAR");
    handles.elr = find_register(all, host ? "ELR_EL2" : "ELR_EL1");
    handles.esr = find_register(all, host ? "ESR_EL2" : "ESR_EL1");
    handles.contextidr = find_register(all, host ? "CONTEXTIDR_EL2" : "CONTEXTIDR_EL1");
    handles.mpidr = find_register(all, "VMPIDR_EL2");
}

/* Under -icount, QEMU 10 tells a callback which CPU translated its block, not which one runs it. */
static struct cpu *running_cpu(void)
{
    return &cpus[read_register(handles.mpidr) % MAX_CPUS];
}

static void end_recording(void)
{
    uint64_t cycles = 0;
    for (size_t i = 0; i < MAX_CPUS; i++) {
        cycles += cpus[i].etm.encoder.cycles_written;
        cpus[i].etm.encoder.cycles_written = 0;
    }
    truth_close(&board.truth, board.threads.count ? ct_table_at(&board.threads, 0) : NULL,
                board.threads.count, cycles);
    ct_table_clear(&board.threads);
    mailbox[1] = board.sink.dropped;
    board.sink.dropped = false;
}

static void read_mailbox(void)
{
    if (*mailbox == recording)
        return;
    if (recording)
        end_recording();
    recording = *mailbox;
    snprintf(truth_folder, sizeof truth_folder, "%s/%" PRIu32, truth_root, recording);
    if (recording)
        truth_open(&board.truth);
}

static unsigned exception_type(uint64_t vector)
{
    static const unsigned asynchronous[] = {0, EXCEPTION_IRQ, EXCEPTION_FIQ, EXCEPTION_SYSTEM_ERROR};
    if (vector / VECTOR_BYTES % 4)
        return asynchronous[vector / VECTOR_BYTES % 4];
    switch (read_register(handles.esr) >> 26 & 0x3f) {
    case 0x15:
        return EXCEPTION_CALL;
    case 0x20:
    case 0x21:
        return EXCEPTION_INSTRUCTION_FAULT;
    case 0x24:
    case 0x25:
        return EXCEPTION_DATA_FAULT;
    default:
        return EXCEPTION_TRAP;
    }
}

/* QEMU leaves a block early for a fault, and to do an access to a device on its own. */
static void follow(struct cpu *cpu, const struct block *block)
{
    const struct block *last = &cpu->last;
    bool is_vector =
        block->start % VECTOR_BYTES == 0 && block->start - read_register(handles.vbar) < VECTOR_TABLE_BYTES;
    uint64_t next = is_vector ? read_register(handles.elr) : block->start;
    if (!cpu->at_waypoint && (next < last->start || next > last->end))
        errx(1, "the block at %#" PRIx64 " cannot lead to %#" PRIx64, last->start, next);

    since_tick += ((cpu->at_waypoint ? last->end : next) - last->start) / 4;
    board.counter += since_tick / tick;
    since_tick %= tick;
    if (cpu->at_waypoint)
        etm_waypoint(&cpu->etm, last->end, last->flags, next);
    if (is_vector)
        etm_exception(&cpu->etm, exception_type(block->start), next, block->start);
}

/* A plugin cannot read the timer. So it counts instructions, and catches up whenever the guest reads it. */
static void catch_up(uint64_t counter)
{
    if (counter >= board.counter) {
        board.counter = counter;
        since_tick = 0;
    }
}

static void enter(unsigned unreliable_cpu, void *data)
{
    (void)unreliable_cpu;
    if (!attention)
        return;
    /* One translation serves every address at which its page is mapped. */
    uint64_t start = read_register(handles.pc), summary = (uintptr_t)data;
    struct block block = {.start = start, .end = start + (summary >> 16), .flags = (uint16_t)summary};
    struct cpu *cpu = last_cpu = running_cpu();
    if (cpu->etm.enabled)
        follow(cpu, &block);
    if (cpu->counter_copy)
        catch_up(read_register(*cpu->counter_copy));
    if (cpu->after_isb)
        etm_synchronize(&cpu->etm, start, (uint32_t)read_register(handles.contextidr));
    cpu->last = block;
    cpu->counter_copy = NULL;
    cpu->at_waypoint = cpu->after_isb = attention = false;
    for (cpu = cpus; cpu < cpus + MAX_CPUS; cpu++)
        attention |= cpu->etm.enabled || cpu->after_isb || cpu->counter_copy;
}

static void before_waypoint(unsigned unreliable_cpu, void *data)
{
    (void)unreliable_cpu, (void)data;
    last_cpu->at_waypoint = true;
}

/* A driver orders its register accesses with barriers, so the devices need only be polled at those. */
static void before_dsb(unsigned unreliable_cpu, void *data)
{
    (void)unreliable_cpu, (void)data;
    etr_poll(&board.sink);
    read_mailbox();
}

/* QEMU ends a block at an ISB, and at a read of the timer. */
static void before_isb(unsigned unreliable_cpu, void *data)
{
    before_dsb(unreliable_cpu, data);
    running_cpu()->after_isb = true;
    attention = true;
}

static void before_counter_read(unsigned unreliable_cpu, void *target)
{
    (void)unreliable_cpu;
    running_cpu()->counter_copy = target;
    attention = true;
}

static void watch(struct qemu_plugin_insn *instruction, uint32_t word)
{
    const uint32_t read_cntpct = 0xd53be020, read_cntvct = 0xd53be040, operation = word & ~31u,
                   target = word & 31;
    if (classify_a64(word) & BLOCK_WAYPOINT)
        qemu_plugin_register_vcpu_insn_exec_cb(instruction, before_waypoint, 0, NULL);
    if ((operation == read_cntpct || operation == read_cntvct) && target < GENERAL_REGISTERS)
        qemu_plugin_register_vcpu_insn_exec_cb(instruction, before_counter_read, QEMU_READS_REGISTERS,
                                               &handles.general[target]);
    else if (classify_a64(word) & BLOCK_BARRIER)
        qemu_plugin_register_vcpu_insn_exec_cb(instruction, before_isb, QEMU_READS_REGISTERS, NULL);
    else if ((word & 0xfffff0ff) == 0xd503309f)
        qemu_plugin_register_vcpu_insn_exec_cb(instruction, before_dsb, QEMU_READS_REGISTERS, NULL);
}

static void translate(uint64_t id, struct qemu_plugin_tb *tb)
{
    (void)id;
    size_t count = qemu_plugin_tb_n_insns(tb);
    uint32_t word = 0;
    for (size_t i = 0; i < count; i++) {
        struct qemu_plugin_insn *instruction = qemu_plugin_tb_get_insn(tb, i);
        qemu_plugin_insn_data(instruction, &word, sizeof word);
        watch(instruction, word);
    }
    uintptr_t size_and_flags = 4 * count << 16 | classify_a64(word);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the callback's data is a number
    qemu_plugin_register_vcpu_tb_exec_cb(tb, enter, QEMU_READS_REGISTERS, (void *)size_and_flags);
}

static const char *text_argument(int argc, char **argv, const char *name)
{
    size_t length = strlen(name);
    for (int i = 0; i < argc; i++)
        if (strncmp(argv[i], name, length) == 0 && argv[i][length] == '=')
            return argv[i] + length + 1;
    errx(1, "the plugin needs the argument %s", name);
}

static uint64_t number_argument(int argc, char **argv, const char *name)
{
    return strtoull(text_argument(argc, argv, name), NULL, 0);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    (void)info;
    uint64_t start = number_argument(argc, argv, "ram_start"), size = number_argument(argc, argv, "ram_size");
    uint64_t count = number_argument(argc, argv, "cpus");
    if (count > MAX_CPUS)
        errx(1, "the board has at most %d CPUs", MAX_CPUS);
    int descriptor = open(text_argument(argc, argv, "ram"), O_RDWR | O_CLOEXEC);
    uint8_t *ram = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (ram == MAP_FAILED)
        err(1, "cannot map the guest's RAM");
    uint8_t *pages = ram + (number_argument(argc, argv, "pages") - start);

    board = (struct system){.kernel_level = (unsigned)number_argument(argc, argv, "kernel_level"),
                            .truth.folder = truth_folder,
                            .threads = CT_TABLE(uint32_t, struct thread_truth)};
    etr_reset(&board.sink, pages + ETR_PAGE * PAGE, ram, start, size);
    for (size_t i = 0; i < count; i++)
        etm_reset(&cpus[i].etm, &board, pages + (FIRST_ETM_PAGE + i) * PAGE);
    mailbox = (void *)(pages + MAILBOX_PAGE * PAGE);
    tick = number_argument(argc, argv, "tick");
    truth_root = strdup(text_argument(argc, argv, "truth"));
    register_bytes = g_byte_array_new();
    qemu_plugin_register_vcpu_init_cb(id, start_cpu);
    qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
    return 0;
}
