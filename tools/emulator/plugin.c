/* A TCG plugin that records a run (run.h) of an AArch64 or RISC-V program, or of an Arm program that is all
 * T32. usage: qemu-aarch64 -plugin libqemu_plugin.so,folder=FOLDER PROGRAM */
#include "classify.h"
#include "run.h"

#include <err.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* The part of QEMU's plugin interface, version 1, that is used here. Debian ships no header for it. */
struct qemu_plugin_tb;
struct qemu_plugin_insn;
struct qemu_info {
    const char *target_name;
};
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *tb, void (*callback)(unsigned, void *),
                                          int flags, void *data);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*callback)(uint64_t, void *), void *data);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *tb);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_plugin_tb *tb);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *tb, size_t index);
const void *qemu_plugin_insn_data(const struct qemu_plugin_insn *insn);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *insn);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *insn);
void *qemu_plugin_insn_haddr(const struct qemu_plugin_insn *insn);

#define EXPORTED __attribute__((visibility("default")))
EXPORTED int qemu_plugin_version = 1;
EXPORTED int qemu_plugin_install(uint64_t id, const struct qemu_info *info, int argc, char **argv);

enum { MAX_MAPPINGS = 1024 };

struct host_mapping {
    uintptr_t start, end;
    bool anonymous;
};

/* QEMU translates one block at a time, so only what `enter` touches is shared between threads. */
static char folder[PATH_MAX / 2];
static bool thumb, riscv, rv32;
static FILE *blocks, *maps;
static uint32_t block_count;
static struct host_mapping mappings[MAX_MAPPINGS];
static size_t mapping_count;
static atomic_uint thread_count;
static _Thread_local FILE *thread_log;

static FILE *create(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "we");
    if (!file)
        err(1, "%s", path);
    return file;
}

/* The guest's memory is the emulator's own at an offset, so the host's maps name the guest's files. */
static const struct host_mapping *add_mapping(uintptr_t host, uint64_t guest)
{
    FILE *host_maps = fopen("/proc/self/maps", "re");
    char line[PATH_MAX + 128];
    while (host_maps && mapping_count < MAX_MAPPINGS && fgets(line, sizeof line, host_maps)) {
        uintptr_t start, end, offset;
        if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %*s %" SCNxPTR, &start, &end, &offset) != 3 ||
            host < start || host >= end)
            continue;
        const char *path = strchr(line, '/');
        if (path)
            fprintf(maps, "%" PRIx64 " %" PRIxPTR " %s", guest, offset + host - start, path);
        fclose(host_maps);
        mappings[mapping_count] = (struct host_mapping){start, end, !path};
        return &mappings[mapping_count++];
    }
    errx(1, "cannot find the mapping of the code at %#" PRIx64, guest);
}

static bool is_anonymous(const struct qemu_plugin_insn *instruction)
{
    uintptr_t host = (uintptr_t)qemu_plugin_insn_haddr(instruction);
    for (size_t i = 0; i < mapping_count; i++)
        if (host >= mappings[i].start && host < mappings[i].end)
            return mappings[i].anonymous;
    return add_mapping(host, qemu_plugin_insn_vaddr(instruction))->anonymous;
}

static void enter(unsigned cpu, void *data)
{
    (void)cpu;
    if (!thread_log) {
        char name[32];
        snprintf(name, sizeof name, "thread.%u", atomic_fetch_add(&thread_count, 1));
        thread_log = create(name);
    }
    uint32_t index = (uint32_t)(uintptr_t)data;
    fwrite_unlocked(&index, sizeof index, 1, thread_log);
}

static void translate(uint64_t id, struct qemu_plugin_tb *tb)
{
    (void)id;
    size_t count = qemu_plugin_tb_n_insns(tb);
    const struct qemu_plugin_insn *last = qemu_plugin_tb_get_insn(tb, count - 1);
    uint8_t size = (uint8_t)qemu_plugin_insn_size(last);
    uint32_t word = 0;
    memcpy(&word, qemu_plugin_insn_data(last), size);
    struct block block = {
        .start = qemu_plugin_tb_vaddr(tb),
        .end = qemu_plugin_insn_vaddr(last) + size,
        .instructions = (uint32_t)count,
        .last_size = size,
        .isa = thumb ? ISA_T32 : ISA_A64,
        .flags = thumb ? classify_t32(word, size) : classify_a64(word),
    };
    if (riscv) {
        const struct qemu_plugin_insn *before = qemu_plugin_tb_get_insn(tb, count > 1 ? count - 2 : 0);
        uint32_t earlier = 0;
        memcpy(&earlier, qemu_plugin_insn_data(before), qemu_plugin_insn_size(before));
        block.isa = ISA_RISCV;
        block.flags = classify_riscv(word, earlier, rv32);
    }
    if (is_anonymous(qemu_plugin_tb_get_insn(tb, 0)))
        block.flags |= BLOCK_ANONYMOUS;
    fwrite(&block, sizeof block, 1, blocks);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the callback's data is an index
    qemu_plugin_register_vcpu_tb_exec_cb(tb, enter, 0, (void *)(uintptr_t)block_count++);
}

/* QEMU leaves through _exit, which flushes nothing. */
static void finish(uint64_t id, void *data)
{
    (void)id, (void)data;
    if (fflush(NULL))
        err(1, "%s", folder);
}

int qemu_plugin_install(uint64_t id, const struct qemu_info *info, int argc, char **argv)
{
    if (argc != 1 || strncmp(argv[0], "folder=", strlen("folder=")) != 0)
        errx(1, "the plugin takes one argument, folder=FOLDER");
    snprintf(folder, sizeof folder, "%s", argv[0] + strlen("folder="));
    thumb = strcmp(info->target_name, "arm") == 0;
    rv32 = strcmp(info->target_name, "riscv32") == 0;
    riscv = rv32 || strcmp(info->target_name, "riscv64") == 0;
    blocks = create("blocks");
    maps = create("maps");
    qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
    qemu_plugin_register_atexit_cb(id, finish, NULL);
    return 0;
}
