/* Makes functions at run time, some in the place of earlier ones, and describes them in a jitdump.
 * usage: jit counter|monotonic, the clock of the dump */
#include <elf.h>
#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { FUNCTIONS = 6, SLOTS = 3, SLOT_WORDS = 64, PAGE = 4096 };

struct dump_header {
    uint32_t magic, version, size, machine, padding, pid;
    uint64_t time, flags;
};

struct code_load {
    uint32_t type, size;
    uint64_t time;
    uint32_t pid, tid;
    uint64_t address, code_address, code_size, index;
};

static bool uses_counter;

static uint64_t now(void)
{
#ifdef __aarch64__
    if (uses_counter) {
        uint64_t ticks;
        __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
        return ticks;
    }
#endif
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* perf learns of the file from an executable mapping of it. */
static FILE *open_dump(void)
{
    char name[32];
    snprintf(name, sizeof name, "jit-%d.dump", getpid());
    FILE *dump = fopen(name, "w+");
    if (!dump || mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
        err(1, "%s", name);
    struct dump_header header = {0x4a695444,         1,     sizeof header, EM_AARCH64, 0,
                                 (uint32_t)getpid(), now(), uses_counter};
    fwrite(&header, sizeof header, 1, dump);
    return dump;
}

/* A loop that counts its argument down, with INDEX more instructions in it. Returns its size. */
static size_t generate(uint32_t *code, unsigned index)
{
    const uint32_t nop = 0xd503201f, decrement_w0 = 0x51000400, branch_if_w0 = 0x35000000, ret = 0xd65f03c0;
    for (unsigned i = 0; i < index; i++)
        code[i] = nop;
    code[index] = decrement_w0;
    code[index + 1] = branch_if_w0 | (-(index + 1) & 0x7ffff) << 5;
    code[index + 2] = ret;
    __builtin___clear_cache((char *)code, (char *)(code + SLOT_WORDS));
    return (index + 3) * sizeof *code;
}

static void describe(FILE *dump, const uint32_t *code, size_t size, unsigned index)
{
    char name[32];
    size_t name_size = (size_t)snprintf(name, sizeof name, "generated_%u", index) + 1;
    uint32_t pid = (uint32_t)getpid(), total = (uint32_t)(sizeof(struct code_load) + name_size + size);
    struct code_load load = {0, total, now(), pid, pid, (uintptr_t)code, (uintptr_t)code, size, index};
    fwrite(&load, sizeof load, 1, dump);
    fwrite(name, name_size, 1, dump);
    fwrite(code, size, 1, dump);
}

int main(int argc, char **argv)
{
    uses_counter = argc > 1 && strcmp(argv[1], "counter") == 0;
    FILE *dump = open_dump();
    uint32_t *slots =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slots == MAP_FAILED)
        err(1, "mmap");
    for (unsigned i = 0; i < FUNCTIONS; i++) {
        uint32_t *code = slots + i % SLOTS * SLOT_WORDS;
        describe(dump, code, generate(code, i), i);
        void (*function)(unsigned);
        memcpy(&function, &code, sizeof function);
        function(2000);
    }
    return fclose(dump) != 0;
}
