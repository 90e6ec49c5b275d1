/* Any bytes as frames, against a plain reading of the format; and as a trace port's output, in any parts. */
#include "protocol/frames/frames.h"
#include "support.h"

#include <string.h>

static void expect_byte(const struct ct_sources *sources, size_t *seen, uint8_t id, unsigned byte)
{
    require(seen[id] < sources->by_id[id].size && sources->by_id[id].bytes[seen[id]++] == byte);
}

static uint8_t expect_frame(const struct ct_sources *sources, size_t *seen, uint8_t id, const uint8_t *frame)
{
    for (unsigned pair = 0; pair < 8; pair++) {
        unsigned even = frame[2 * pair], flag = frame[15] >> pair & 1;
        uint8_t next = even & 1 ? (uint8_t)(even >> 1) : id;
        if (!(even & 1))
            expect_byte(sources, seen, id, even | flag);
        if (pair < 7)
            expect_byte(sources, seen, flag ? id : next, frame[2 * pair + 1]);
        id = next;
    }
    return id;
}

static void check_frames(const uint8_t *frames, size_t size)
{
    struct ct_sources sources = {0};
    size_t used, seen[CT_TRACE_IDS] = {0};
    uint8_t id = CT_UNKNOWN_SOURCE, expected_id = id;
    require(ct_frames_split(frames, size, &id, &sources, &used));
    require(size - used < CT_FRAME_SIZE || memcmp(frames + used, "\xff\xff\xff\x7f", 4) == 0);
    for (size_t at = 0; at < used; at += CT_FRAME_SIZE)
        expected_id = expect_frame(&sources, seen, expected_id, frames + at);
    require(id == expected_id && id == ct_frames_last_id(frames, used));
    for (size_t source = 0; source < CT_TRACE_IDS; source++)
        require(seen[source] == sources.by_id[source].size);
    ct_sources_free(&sources);
}

static void check_port(const uint8_t *bytes, size_t size)
{
    uint8_t *whole = malloc(size + CT_FRAME_SIZE), *parts = malloc(size + CT_FRAME_SIZE);
    require(whole && parts);
    struct ct_port port = {0};
    size_t whole_size = ct_port_frames(&(struct ct_port){0}, bytes, size, whole), parts_size = 0;
    for (size_t at = 0, step; at < size; at += step) {
        step = CT_MIN(size - at, 1U + bytes[at]);
        parts_size += ct_port_frames(&port, bytes + at, step, parts + parts_size);
    }
    require(whole_size == parts_size && memcmp(whole, parts, whole_size) == 0);
    free(whole);
    free(parts);
}

static void decode(const uint8_t *bytes, size_t size, const char *framing)
{
    struct ct_raw_options raw = {"ete", framing,
                                 "TRCCONFIGR=1,TRCIDR0=0x28000ea1,TRCIDR2=0x50001088,TRCTRACEIDR=0x10",
                                 .images = (const char *[]){"carrier.elf"}, .image_count = 1};
    struct ct_open_options options = fuzz_options;
    options.raw = &raw;
    struct ct_error error = {0};
    struct ct_trace *trace = ct_trace_open_memory(bytes, size, &options, &error);
    if (explained(trace, &error))
        decode_and_print(trace);
    ct_trace_close(trace);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_frames(data, size);
    check_port(data, size);
    decode(data, size, memmem(data, size, "\xff\xff\xff\x7f", 4) && size % CT_FRAME_SIZE ? "tpiu" : "frames");
    return 0;
}
