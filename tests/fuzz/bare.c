#include "bare.h"

#include "base/table.h"
#include "protocol/protocols.h"

#include <elf.h>

void write_code(uint64_t address, const uint8_t *code, size_t size)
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

/* The totals that count what ran, and a hash of the ranges. How much comes before a refusal is of no account.
 */
static uint64_t outcome(struct ct_trace *trace, const char *piece_bytes)
{
    struct ct_error error = {0};
    struct ct_totals totals = {0};
    uint64_t hash = 0;
    setenv("CORETRAIL_CHUNK_BYTES", piece_bytes, true);
    explained(ct_trace_ranges(trace, hash_ranges, &hash, &error), &error);
    explained(ct_trace_totals(trace, &totals, &error), &error);
    return error.status == CT_ERROR_UNSUPPORTED ? 0
                                                : ct_hash_mix(hash, ct_hash_bytes(&totals, sizeof totals));
}

void try_commands(const uint8_t *bytes, size_t size, const struct ct_raw_options *raw)
{
    enum { FEW_ENOUGH_TO_PRINT = 100000 };
    struct ct_open_options options = fuzz_options;
    options.raw = raw;
    struct ct_error error = {0};
    struct ct_trace *trace = ct_trace_open_memory(bytes, size, &options, &error);
    if (!explained(trace, &error))
        return;
    options.jobs = 2;
    struct ct_trace *threaded = ct_trace_open_memory(bytes, size, &options, &error);
    require(threaded);
    uint64_t in_pieces = outcome(threaded, size % 2 ? "16" : size % 4 ? "64" : "640");
    ct_trace_close(threaded);
    require(outcome(trace, "0") == in_pieces);
    if (!ct_unit_is_riscv(trace->capture->layout.units.items) ||
        trace->totals.instructions < FEW_ENOUGH_TO_PRINT)
        decode_and_print(trace);
    ct_trace_close(trace);
}

bool is_for_commands(const uint8_t *bytes, size_t size)
{
    return ct_hash_bytes(bytes, size) % 251 == 0;
}

struct ct_trace_unit *lasting_unit(struct ct_trace **trace, const struct ct_raw_options *raw)
{
    static const uint8_t async[] = {0, 0, 0, 0, 0, 0x80};
    struct ct_open_options options = fuzz_options;
    options.raw = raw;
    struct ct_error error = {0};
    require(*trace || (*trace = ct_trace_open_memory(async, sizeof async, &options, &error)));
    return (*trace)->capture->layout.units.items;
}

/* Returns a hash of what the decoder counted, when it is stopped every STRIDE bytes. */
static uint64_t decode(const struct ct_trace *trace, struct ct_decoder decoder, size_t stride)
{
    static struct ct_code code;
    static struct ct_walker walker;
    static struct ct_log log;
    if (!walker.code) {
        require(ct_code_init(&code, 0));
        ct_walker_init(&walker, &code);
    }
    const struct ct_trace_layout *layout = &trace->capture->layout;
    const struct ct_decoder_methods *methods = ct_decoder_for(layout->units.items);
    struct ct_decode_settings settings = {
        .capture = trace->capture, .machine = trace->machine, .has_clock = true, .logs = {true, true}};
    struct ct_core_state core = {0};
    struct ct_recorder recorder = {&settings,  layout->buffers.items, layout->units.items, &core, &walker,
                                   .log = &log};
    decoder.recorder = &recorder;
    require((decoder.state = calloc(1, methods->state_size)));
    ct_log_empty(&log);
    for (size_t at = 0; at < decoder.size && !recorder.refusal;)
        at = methods->decode(&decoder, at, CT_MIN(at + stride, decoder.size));
    methods->flush(&decoder);
    methods->free_state(decoder.state);
    free(decoder.state);
    require(!walker.failed);
    uint64_t counts[] = {log.instructions, recorder.taken_branches, recorder.cycles,
                         recorder.undecoded_bytes};
    return recorder.refusal ? 0 : ct_hash_bytes(counts, sizeof counts);
}

void try_decoder(const struct ct_trace *trace, const uint8_t *bytes, size_t size)
{
    static void *scratch;
    const struct ct_trace_unit *unit = trace->capture->layout.units.items;
    const struct ct_decoder_methods *methods = ct_decoder_for(unit);
    struct ct_error error = {0};
    void *config = calloc(1, methods->config_size);
    uint8_t *padded = calloc(1, size + CT_DECODER_LOOKAHEAD);
    require(config && padded && (scratch || (scratch = malloc(methods->scratch_size + 1))));
    struct ct_decoder decoder = {config, .scratch = scratch, .bytes = memcpy(padded, bytes, size), size};
    if (explained(methods->configure(config, unit, &error), &error))
        require(decode(trace, decoder, size) == decode(trace, decoder, 1 + size % 64));
    free(padded);
    free(config);
}

void try_riscv_trace(const uint8_t *bytes, size_t size, struct ct_raw_options encoder,
                     struct ct_trace **trace)
{
    static const char *const images[] = {"riscv.elf"};
    encoder.images = images;
    encoder.image_count = 1;
    lasting_unit(trace, &encoder);
    try_decoder(*trace, bytes, size);
    if (is_for_commands(bytes, size))
        try_commands(bytes, size, &encoder);
}
