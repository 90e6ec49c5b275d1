/* Any packets over any code, under any registers. Decoding small pieces on threads must change nothing. */
#include "base/cursor.h"
#include "base/table.h"
#include "support.h"

#include <elf.h>
#include <stdio.h>

/* An input starts with this. The code follows, and then the trace. */
struct settings {
    uint64_t address;
    uint32_t registers[5];
    uint8_t protocol, profile;
    uint16_t code_size;
};

static void write_code(uint64_t address, const uint8_t *code, size_t size)
{
    static struct {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
        uint8_t code[UINT16_MAX];
    } elf = {.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                        .e_type = ET_EXEC,
                        .e_machine = EM_AARCH64,
                        .e_version = EV_CURRENT,
                        .e_phoff = sizeof elf.header,
                        .e_ehsize = sizeof elf.header,
                        .e_phentsize = sizeof elf.segment,
                        .e_phnum = 1}};
    size_t offset = sizeof elf.header + sizeof elf.segment;
    elf.segment = (Elf64_Phdr){PT_LOAD, PF_R | PF_X, offset, address, address, size, size, 1};
    memcpy(elf.code, code, size);
    write_file("code.elf", &elf, offset + size);
}

static bool hash_ranges(void *context, const struct ct_executed_range *ranges, size_t count)
{
    uint64_t *hash = context;
    for (const struct ct_executed_range *range = ranges; range < ranges + count; range++)
        *hash = ct_hash_mix(ct_hash_mix(ct_hash_mix(*hash, range->start), range->end),
                            2 * range->instructions + range->executed);
    return true;
}

/* The totals that count what ran, and a hash of the ranges. */
static uint64_t outcome(struct ct_trace *trace, const char *piece_bytes)
{
    struct ct_error error = {0};
    struct ct_totals totals = {0};
    uint64_t hash = 0;
    setenv("CORETRAIL_CHUNK_BYTES", piece_bytes, true);
    explained(ct_trace_ranges(trace, hash_ranges, &hash, &error), &error);
    explained(ct_trace_totals(trace, &totals, &error), &error);
    return ct_hash_mix(hash, ct_hash_bytes(&totals, sizeof totals));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const protocols[] = {"ete", "etmv4", "ptm", "etmv3"}, *const profiles[] = {"a", "r",
                                                                                                  "m"};
    struct settings settings;
    if (size < sizeof settings)
        return 0;
    memcpy(&settings, data, sizeof settings);
    struct ct_cursor rest = ct_cursor_over(data + sizeof settings, size - sizeof settings);
    const uint8_t *code = ct_take(&rest, settings.code_size);
    if (!code)
        return 0;
    write_code(settings.address, code, settings.code_size);

    char registers[128];
    const uint32_t *values = settings.registers;
    if (settings.protocol % 4 < 2)
        snprintf(registers, sizeof registers, "TRCCONFIGR=%u,TRCIDR0=%u,TRCIDR1=%u,TRCIDR2=%u,TRCIDR8=%u",
                 values[0], values[1], values[2], values[3], values[4]);
    else
        snprintf(registers, sizeof registers, "ETMCR=%u,ETMIDR=%u,ETMCCER=%u", values[0], values[1],
                 values[2]);
    struct ct_raw_options raw = {
        protocols[settings.protocol % 4], "raw",           registers, profiles[settings.profile % 3],
        (const char *[]){"code.elf"},     .image_count = 1};
    struct ct_open_options options = fuzz_options;
    options.raw = &raw;
    struct ct_error error = {0};
    struct ct_trace *trace = ct_trace_open_memory(rest.at, ct_cursor_left(&rest), &options, &error);
    if (!explained(trace, &error))
        return 0;
    options.jobs = 2;
    struct ct_trace *threaded = ct_trace_open_memory(rest.at, ct_cursor_left(&rest), &options, &error);
    require(threaded);
    uint64_t in_pieces = outcome(threaded, size % 2 ? "16" : "64");
    ct_trace_close(threaded);
    require(outcome(trace, "0") == in_pieces);
    decode_and_print(trace);
    ct_trace_close(trace);
    return 0;
}
