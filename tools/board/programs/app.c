/* Does the things that make Linux write records, or move a trace about.
 * usage: app [ACTIVITY...]; by default, all up to "exec" */
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

enum { THREADS = 3, NUMBERS = 64 };

static volatile unsigned result;
static volatile sig_atomic_t signals;

KEEP static unsigned fibonacci(unsigned n)
{
    if (n < 2)
        return n;
    volatile unsigned sum = fibonacci(n - 1) + fibonacci(n - 2);
    return sum;
}

KEEP static unsigned collatz(unsigned n)
{
    volatile unsigned steps = 0;
    for (; n > 1; steps++)
        n = n % 2 ? 3 * n + 1 : n / 2;
    return steps;
}

static int compare(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

KEEP static void compute(void)
{
    int numbers[NUMBERS];
    for (unsigned i = 0; i < NUMBERS; i++)
        numbers[i] = (int)collatz(i + 20);
    qsort(numbers, NUMBERS, sizeof *numbers, compare);
    result += fibonacci(13) + (unsigned)numbers[0];
}

KEEP static void compute_long(void)
{
    for (int i = 0; i < 100; i++)
        compute();
}

static void *migrate(void *first_cpu)
{
    for (int turn = 0; turn < 4; turn++) {
        cpu_set_t cpus;
        CPU_ZERO(&cpus);
        CPU_SET((size_t)((*(int *)first_cpu + turn) % sysconf(_SC_NPROCESSORS_ONLN)), &cpus);
        if (sched_setaffinity(0, sizeof cpus, &cpus))
            err(1, "sched_setaffinity");
        compute();
    }
    return NULL;
}

KEEP static void run_threads(void)
{
    pthread_t threads[THREADS];
    int first_cpus[THREADS];
    for (int i = 0; i < THREADS; i++) {
        first_cpus[i] = i;
        if (pthread_create(&threads[i], NULL, migrate, &first_cpus[i]))
            errx(1, "cannot start a thread");
    }
    migrate(&first_cpus[0]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void on_signal(int number)
{
    signals += number == SIGALRM;
}

KEEP static void take_signals(void)
{
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
    while (signals < 5)
        result += fibonacci(8);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void *use_library(const char *name)
{
    void *library = dlopen(name, RTLD_NOW);
    unsigned (*transform)(unsigned) = NULL;
    *(void **)&transform = library ? dlsym(library, "transform") : NULL;
    if (!transform)
        errx(1, "%s", dlerror());
    result += transform(27);
    return library;
}

KEEP static void load_libraries(void)
{
    for (int i = 0; i < 2; i++) {
        void *first = use_library("libfirst.so"), *second = use_library("libsecond.so");
        dlclose(second);
        dlclose(first);
    }
}

/* Each comes to lie where the other was. */
KEEP static void replace_libraries(void)
{
    for (int i = 0; i < 6; i++)
        dlclose(use_library(i % 2 ? "libsecond.so" : "libfirst.so"));
}

KEEP static void call_vdso(void)
{
    struct timespec now;
    for (int i = 0; i < 100; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

/* The board's root file system is 9P, which Debian builds as a module. */
KEEP static void call_module(void)
{
    struct statfs status;
    if (statfs("/", &status))
        err(1, "statfs");
}

KEEP static void crash(void)
{
    volatile int *volatile nowhere = NULL;
    compute();
    *nowhere = 1; // NOLINT(clang-analyzer-core.NullDereference): the fault is the point
}

KEEP static void run_other_program(void)
{
    compute();
    execlp("workload", "workload", "3", (char *)NULL);
    err(1, "workload");
}

/* For perf record --switch-output=signal. */
KEEP static void switch_output(void)
{
    kill(getppid(), SIGUSR2);
    usleep(300000);
}

static void in_child(void (*activity)(void), int expected_signal)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        activity();
        _exit(0);
    }
    if (waitpid(child, &status, 0) != child ||
        (WIFSIGNALED(status) ? WTERMSIG(status) : status) != expected_signal)
        errx(1, "a child did not end as it should");
}

KEEP static void run_children(void)
{
    in_child(compute, 0);
    in_child(run_other_program, 0);
    in_child(crash, SIGSEGV);
}

static const struct activity {
    const char *name;
    void (*run)(void);
} activities[] = {
    {"compute", compute},
    {"signals", take_signals},
    {"libraries", load_libraries},
    {"vdso", call_vdso},
    {"module", call_module},
    {"threads", run_threads},
    {"children", run_children},
    {"exec", run_other_program},
    {"crash", crash},
    {"long", compute_long},
    {"switch", switch_output},
    {"replace", replace_libraries},
    {NULL, NULL},
};

int main(int argc, char **argv)
{
    if (argc == 1)
        for (const struct activity *activity = activities; activity->name; activity++)
            activity->run();
    for (int i = 1; i < argc; i++) {
        const struct activity *activity = activities;
        while (activity->name && strcmp(activity->name, argv[i]) != 0)
            activity++;
        if (!activity->name)
            errx(2, "no activity is named %s", argv[i]);
        activity->run();
    }
    return 0;
}
