/* Encodes the first thread of a run (emulator/run.h) to standard output, and prints on standard error how
 * many instructions and traps that stands for.
 * usage: riscv_encoder FOLDER [SETTING=VALUE...] */
#include "encoder.h"

#include <err.h>
#include <inttypes.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct settings settings;
uint64_t emitted;
static uint64_t instructions, traps;

void emit(const uint8_t *bytes, unsigned size)
{
    emitted += fwrite_unlocked(bytes, 1, size, stdout);
}

static void set(const char *text)
{
#define SETTING(name)                                                                                        \
    {                                                                                                        \
#name "=", &settings.name                                                                            \
    }
    static const struct {
        const char *prefix;
        uint64_t *value;
    } all[] = {
        SETTING(etrace),           SETTING(reference),    SETTING(esp32),        SETTING(sifive),
        SETTING(history),          SETTING(repeats),      SETTING(return_stack), SETTING(loaded_jumps),
        SETTING(count_limit),      SETTING(ownership),    SETTING(address_bits), SETTING(dropped_bits),
        SETTING(privilege_bits),   SETTING(context_bits), SETTING(cause_bits),   SETTING(full_addresses),
        SETTING(source_bits),      SETTING(sources),      SETTING(timestamps),   SETTING(sync_bytes),
        SETTING(interrupt_period), SETTING(total_bytes),  SETTING(handler),      SETTING(old_packets)};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        if (strncmp(text, all[i].prefix, strlen(all[i].prefix)) == 0) {
            *all[i].value = strtoull(text + strlen(all[i].prefix), NULL, 0);
            return;
        }
    }
    errx(2, "unknown setting %s", text);
}

static void *read_array(const char *folder, const char *name, size_t item_size, size_t *count)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file || fseek(file, 0, SEEK_END))
        err(1, "%s", path);
    *count = (size_t)ftell(file) / item_size;
    void *items = calloc(*count + 1, item_size);
    if (!items || fseek(file, 0, SEEK_SET) || fread(items, item_size, *count, file) != *count || fclose(file))
        err(1, "%s", path);
    return items;
}

static void encode(const struct block *block, uint64_t next, enum trap trap, unsigned privilege)
{
    instructions += block->instructions;
    (settings.etrace ? encode_etrace
                     : encode_ntrace)(&(struct visit){block, next, trap, privilege, instructions});
}

static void visit(const struct block *block, uint64_t next)
{
    static uint64_t interrupted;
    enum trap trap = next && block->flags & BLOCK_SYSCALL ? SYSTEM_CALL : NO_TRAP;
    if (next && !trap && settings.interrupt_period &&
        instructions - interrupted >= settings.interrupt_period) {
        trap = INTERRUPT;
        interrupted = instructions;
    }
    encode(block, next, trap, USER);
    if (!trap)
        return;
    struct block handler = {
        settings.handler, settings.handler + 8, 2, 4, ISA_RISCV, BLOCK_INDIRECT | BLOCK_EXCEPTION_RETURN};
    encode(&handler, next, NO_TRAP, MACHINE);
    traps++;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: riscv_encoder FOLDER [SETTING=VALUE...]");
    for (int i = 2; i < argc; i++)
        set(argv[i]);
    size_t block_count, count;
    struct block *blocks = read_array(argv[1], "blocks", sizeof *blocks, &block_count);
    uint32_t *order = read_array(argv[1], "thread.0", sizeof *order, &count);
    do {
        for (size_t i = 0; i < count; i++)
            visit(&blocks[order[i]], i + 1 < count ? blocks[order[i + 1]].start : 0);
    } while (count && emitted < settings.total_bytes);
    fprintf(stderr, "%" PRIu64 " %" PRIu64 "\n", instructions, traps);
    free(blocks);
    free(order);
    return fflush(stdout) != 0;
}
