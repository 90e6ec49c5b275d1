#include "demo/kernel.h"

#include "demo/host.h"
#include "pmu/hardware.h"

enum { CSR_SEPC = 0x141, CSR_SCAUSE = 0x142, CSR_TIME = 0xc01 };
enum { WAKE_INTERRUPT = 1, TIMER_INTERRUPT = 5, USER_CALL = 8 };
enum { SBI_TIMER = 0x54494d45, SBI_HARTS = 0x48534d, SBI_WAKE = 0x735049 };
enum { NANOSECONDS_PER_TICK = 100 }; /* on QEMU's virt machine */
#define INTERRUPT(number) (1UL << 63 | (number))

_Static_assert(offsetof(struct frame, kernel_sp) == FRAME_KERNEL_SP, "entry.S relies on it");

static struct task *queue;
static int queue_lock;

void kernel_lock(int *lock)
{
    while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE))
        ;
}

void kernel_unlock(int *lock)
{
    __atomic_store_n(lock, 0, __ATOMIC_RELEASE);
}

uint64_t kernel_nanoseconds(void)
{
    return ct_csr_read(CSR_TIME) * NANOSECONDS_PER_TICK;
}

static void enqueue(struct task *task)
{
    kernel_lock(&queue_lock);
    struct task **link = &queue;
    while (*link)
        link = &(*link)->next;
    task->next = NULL;
    *link = task;
    kernel_unlock(&queue_lock);
}

static struct task *dequeue(void)
{
    kernel_lock(&queue_lock);
    struct task *task = queue;
    if (task)
        queue = task->next;
    kernel_unlock(&queue_lock);
    return task;
}

void kernel_spawn(struct task *task, int32_t id, void (*entry)(void))
{
    task->frame.pc = (uintptr_t)entry;
    task->frame.sp = (uintptr_t)(task->stack + TASK_STACK_WORDS);
    task->pmu = (struct ct_pmu_task){id, id, {.records = task->calls, .capacity = CT_CTR_DEPTH_MAX}};
    enqueue(task);
}

/* RUNNABLE is the task that ran so far, unless it has ended. */
static struct frame *switch_task(struct hart *hart, struct task *runnable)
{
    struct task *next = dequeue();
    if (!next && runnable)
        return &runnable->frame;
    ct_pmu_switch(&hart->pmu, next ? &next->pmu : NULL);
    /* Only now, with its call stack saved, may another hart take it. */
    if (runnable)
        enqueue(runnable);
    if (!next)
        return NULL;
    next->hart = hart;
    return &next->frame;
}

static void start_time_slice(const struct hart *hart)
{
    ct_sbi_call(SBI_TIMER, 0, (kernel_nanoseconds() + hart->time_slice) / NANOSECONDS_PER_TICK, 0, 0, 0, 0);
}

struct resumption kernel_trap(struct frame *frame)
{
    struct task *task = (struct task *)frame;
    struct hart *hart = task->hart;
    switch (ct_csr_read(CSR_SCAUSE)) {
    case INTERRUPT(CT_OVERFLOW_INTERRUPT):
        return (struct resumption){frame, ct_pmu_overflow(&hart->pmu, frame->pc, true)};
    case INTERRUPT(TIMER_INTERRUPT):
        hart->on_tick(hart);
        start_time_slice(hart);
        return (struct resumption){switch_task(hart, task), 0};
    case USER_CALL:
        frame->pc += 4;
        if (frame->a7 == CALL_EXIT || frame->a7 == CALL_YIELD)
            frame = switch_task(hart, frame->a7 == CALL_YIELD ? task : NULL);
        return (struct resumption){frame, 0};
    default:
        kernel_fault();
    }
}

/* It is also a trap vector. */
__attribute__((aligned(4))) void kernel_fault(void)
{
    host_report("scause", ct_csr_read(CSR_SCAUSE));
    host_report("sepc", ct_csr_read(CSR_SEPC));
    host_fail("unexpected trap");
}

void kernel_schedule(struct hart *hart)
{
    if (hart->time_slice) {
        start_time_slice(hart);
        ct_csr_set(CT_CSR_SIE, 1UL << TIMER_INTERRUPT);
    }
    struct frame *first = switch_task(hart, NULL);
    if (first)
        enter_user(first);
    ct_csr_clear(CT_CSR_SIE, 1UL << TIMER_INTERRUPT);
}

static void (*hart_work)(unsigned id);
static unsigned long boot_hart;
static unsigned busy_harts;

static void run_secondary(unsigned long id)
{
    hart_work((unsigned)id);
    ct_csr_write(CT_CSR_SIE, 0);
    __atomic_sub_fetch(&busy_harts, 1, __ATOMIC_RELEASE);
    ct_sbi_call(SBI_WAKE, 0, 1, boot_hart, 0, 0, 0);
}

void kernel_on_each_hart(unsigned long own_id, unsigned count, void (*work)(unsigned id))
{
    if (own_id >= count || count > HARTS_MAX)
        host_fail("the machine has more harts than the firmware expects; change -smp");
    hart_work = work;
    boot_hart = own_id;
    __atomic_store_n(&busy_harts, count - 1, __ATOMIC_SEQ_CST);
    for (unsigned id = 0; id < count; id++)
        if (id != own_id &&
            ct_sbi_call(SBI_HARTS, 0, id, (uintptr_t)boot_secondary, (uintptr_t)run_secondary, 0, 0).error)
            host_fail("a hart did not start; change -smp");
    work((unsigned)own_id);
    ct_csr_write(CT_CSR_SIE, 1UL << WAKE_INTERRUPT);
    while (__atomic_load_n(&busy_harts, __ATOMIC_ACQUIRE))
        __asm__ volatile("wfi");
}
