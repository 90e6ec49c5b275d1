#include "capture/perf_layout.h"

enum {
    WORD = sizeof(uint64_t),
    BUILD_ID_FIELD = 24,     /* the ID, its size and padding */
    BUILD_ID_PATH_UNIT = 64, /* perf pads these paths further than others */
    HOST_PID = -1,           /* any other value names a guest machine */
    TRAILER_TYPES = CT_PERF_SAMPLE_TID | CT_PERF_SAMPLE_TIME | CT_PERF_SAMPLE_ID | CT_PERF_SAMPLE_STREAM_ID |
                    CT_PERF_SAMPLE_CPU | CT_PERF_SAMPLE_IDENTIFIER,
};

/* The compiler expands this inline or calls memcpy, which even a freestanding program supplies. */
static uint8_t *put_bytes(uint8_t *at, const void *bytes, size_t size)
{
    if (size)
        __builtin_memcpy(at, bytes, size);
    return at + size;
}

static uint8_t *put_padded(uint8_t *at, const void *bytes, size_t size, size_t field_size)
{
    __builtin_memset(put_bytes(at, bytes, size), 0, field_size - size);
    return at + field_size;
}

static uint8_t *put_word(uint8_t *at, uint64_t value)
{
    return put_bytes(at, &value, sizeof value);
}

static uint8_t *put_if(uint8_t *at, uint64_t wanted, uint64_t value)
{
    return wanted ? put_word(at, value) : at;
}

static uint64_t halves(uint32_t first, uint32_t second)
{
    return first | (uint64_t)second << 32;
}

static uint64_t thread_word(const struct ct_perf_sample_id *origin)
{
    return halves((uint32_t)origin->pid, (uint32_t)origin->tid);
}

static uint8_t *put_header(uint8_t *at, uint32_t type, unsigned misc, size_t size)
{
    return put_word(at, halves(type, misc | (uint32_t)size << 16));
}

static bool fits(size_t size, size_t capacity)
{
    return size <= capacity && size <= CT_PERF_RECORD_MAX;
}

static size_t count_bits(uint64_t bits)
{
    size_t count = 0;
    for (; bits; bits &= bits - 1)
        count++;
    return count;
}

static size_t text_length(const char *text)
{
    const char *end = text;
    while (*end)
        end++;
    return (size_t)(end - text);
}

/* Room for a text and at least one zero byte. */
static size_t text_field_size(size_t length, size_t unit)
{
    return (length / unit + 1) * unit;
}

static uint8_t build_id_size(const struct ct_perf_binary *binary)
{
    return binary->build_id_size < CT_PERF_BUILD_ID_MAX ? (uint8_t)binary->build_id_size
                                                        : CT_PERF_BUILD_ID_MAX;
}

size_t ct_perf_sample_id_size(const struct ct_perf_attr *attr)
{
    return attr->flags & CT_PERF_ATTR_SAMPLE_ID_ALL ? WORD * count_bits(attr->sample_type & TRAILER_TYPES)
                                                    : 0;
}

size_t ct_perf_encode_sample_id(void *out, const struct ct_perf_attr *attr,
                                const struct ct_perf_sample_id *origin)
{
    uint64_t types = attr->flags & CT_PERF_ATTR_SAMPLE_ID_ALL ? attr->sample_type : 0;
    uint8_t *at = put_if(out, types & CT_PERF_SAMPLE_TID, thread_word(origin));
    at = put_if(at, types & CT_PERF_SAMPLE_TIME, origin->time);
    at = put_if(at, types & CT_PERF_SAMPLE_ID, origin->id);
    at = put_if(at, types & CT_PERF_SAMPLE_STREAM_ID, origin->id);
    at = put_if(at, types & CT_PERF_SAMPLE_CPU, (uint32_t)origin->cpu);
    at = put_if(at, types & CT_PERF_SAMPLE_IDENTIFIER, origin->id);
    return (size_t)(at - (uint8_t *)out);
}

size_t ct_perf_sample_size(const struct ct_perf_attr *attr, const struct ct_perf_sample *sample)
{
    /* The header, then a word for each type: its value, or the length of its array. */
    size_t size = WORD + WORD * count_bits(attr->sample_type & CT_PERF_ENCODED_SAMPLE_TYPES);
    if (attr->sample_type & CT_PERF_SAMPLE_CALLCHAIN)
        size += WORD * sample->callchain_count;
    if (attr->sample_type & CT_PERF_SAMPLE_BRANCH_STACK) {
        size += attr->branch_sample_type & CT_PERF_SAMPLE_BRANCH_HW_INDEX ? WORD : 0;
        size += sizeof *sample->branches * sample->branch_count;
    }
    return size;
}

size_t ct_perf_encode_sample(void *out, size_t capacity, const struct ct_perf_attr *attr,
                             const struct ct_perf_sample *sample)
{
    size_t size = ct_perf_sample_size(attr, sample);
    if (!fits(size, capacity))
        return 0;
    uint64_t types = attr->sample_type;
    uint8_t *at = put_header(out, CT_PERF_RECORD_SAMPLE, sample->misc, size);
    at = put_if(at, types & CT_PERF_SAMPLE_IDENTIFIER, sample->origin.id);
    at = put_if(at, types & CT_PERF_SAMPLE_IP, sample->ip);
    at = put_if(at, types & CT_PERF_SAMPLE_TID, thread_word(&sample->origin));
    at = put_if(at, types & CT_PERF_SAMPLE_TIME, sample->origin.time);
    at = put_if(at, types & CT_PERF_SAMPLE_ADDR, sample->addr);
    at = put_if(at, types & CT_PERF_SAMPLE_ID, sample->origin.id);
    at = put_if(at, types & CT_PERF_SAMPLE_STREAM_ID, sample->origin.id);
    at = put_if(at, types & CT_PERF_SAMPLE_CPU, (uint32_t)sample->origin.cpu);
    at = put_if(at, types & CT_PERF_SAMPLE_PERIOD, sample->period);
    if (types & CT_PERF_SAMPLE_CALLCHAIN) {
        at = put_word(at, sample->callchain_count);
        at = put_bytes(at, sample->callchain, WORD * sample->callchain_count);
    }
    if (types & CT_PERF_SAMPLE_BRANCH_STACK) {
        at = put_word(at, sample->branch_count);
        at = put_if(at, attr->branch_sample_type & CT_PERF_SAMPLE_BRANCH_HW_INDEX, sample->hardware_index);
        put_bytes(at, sample->branches, sizeof *sample->branches * sample->branch_count);
    }
    return size;
}

size_t ct_perf_encode_comm(void *out, size_t capacity, const struct ct_perf_attr *attr,
                           const struct ct_perf_sample_id *origin, const char *name, bool exec)
{
    size_t length = text_length(name), field_size = text_field_size(length, WORD);
    size_t size = 2 * WORD + field_size + ct_perf_sample_id_size(attr);
    if (!fits(size, capacity))
        return 0;
    uint8_t *at = put_header(out, CT_PERF_RECORD_COMM, exec ? CT_PERF_MISC_COMM_EXEC : 0, size);
    at = put_word(at, thread_word(origin));
    ct_perf_encode_sample_id(put_padded(at, name, length, field_size), attr, origin);
    return size;
}

size_t ct_perf_encode_mmap2(void *out, size_t capacity, const struct ct_perf_attr *attr,
                            const struct ct_perf_sample_id *origin, const struct ct_perf_mapping *mapping)
{
    const struct ct_perf_binary *binary = &mapping->binary;
    size_t length = text_length(binary->path), field_size = text_field_size(length, WORD);
    size_t size = 6 * WORD + BUILD_ID_FIELD + field_size + ct_perf_sample_id_size(attr);
    if (!fits(size, capacity))
        return 0;
    uint32_t id_size = build_id_size(binary);
    unsigned misc = binary->cpumode | (id_size ? CT_PERF_MISC_MMAP_BUILD_ID : 0U);
    uint8_t *at = put_header(out, CT_PERF_RECORD_MMAP2, misc, size);
    at = put_word(at, thread_word(origin));
    at = put_word(at, mapping->start);
    at = put_word(at, mapping->size);
    at = put_word(at, mapping->file_offset);
    /* Without a build ID these zeros stand for an unknown device and inode. */
    at = put_bytes(at, &id_size, sizeof id_size);
    at = put_padded(at, binary->build_id, id_size, CT_PERF_BUILD_ID_MAX);
    at = put_word(at, halves(mapping->protection, mapping->flags));
    ct_perf_encode_sample_id(put_padded(at, binary->path, length, field_size), attr, origin);
    return size;
}

size_t ct_perf_encode_lost_samples(void *out, size_t capacity, const struct ct_perf_attr *attr,
                                   const struct ct_perf_sample_id *origin, uint64_t lost)
{
    size_t size = 2 * WORD + ct_perf_sample_id_size(attr);
    if (!fits(size, capacity))
        return 0;
    uint8_t *at = put_header(out, CT_PERF_RECORD_LOST_SAMPLES, 0, size);
    ct_perf_encode_sample_id(put_word(at, lost), attr, origin);
    return size;
}

size_t ct_perf_encode_build_id(void *out, size_t capacity, uint32_t type, const struct ct_perf_binary *binary)
{
    int32_t machine = HOST_PID;
    size_t length = text_length(binary->path), field_size = text_field_size(length, BUILD_ID_PATH_UNIT);
    size_t size = WORD + sizeof machine + BUILD_ID_FIELD + field_size;
    if (!fits(size, capacity))
        return 0;
    uint32_t id_size = build_id_size(binary);
    uint8_t *at = put_header(out, type, binary->cpumode | (unsigned)CT_PERF_MISC_BUILD_ID_SIZE, size);
    at = put_bytes(at, &machine, sizeof machine);
    at = put_padded(at, binary->build_id, id_size, CT_PERF_BUILD_ID_MAX);
    at = put_bytes(at, &id_size, sizeof id_size);
    put_padded(at, binary->path, length, field_size);
    return size;
}
