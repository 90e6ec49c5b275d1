#include "format/describe/dump.h"

#include "base/text.h"
#include "capture/buffer_list.h"
#include "capture/registers.h"
#include "format/describe/info.h"
#include "format/describe/packets.h"
#include "format/describe/record_text.h"
#include "format/describe/riscv_packets.h"

#include <inttypes.h>

struct placed_buffer {
    uint64_t location;
    const struct ct_buffer *buffer;
};

struct dump {
    const struct ct_capture *capture;
    struct ct_writer *writer;
    struct ct_packet_lister *lister;
    CT_VEC(struct placed_buffer) buffers; /* by location */
    struct ct_error *error;
};

static void start_buffer(struct dump *self, const struct ct_stream *stream, uint64_t size,
                         uint64_t file_offset)
{
    int32_t unit = stream->raw_unit;
    for (size_t id = 0; id < CT_TRACE_IDS && unit == CT_NO_UNIT; id++)
        unit = stream->unit_by_id[id];
    ct_writef(self->writer,
              "\n. ... CoreSight %s Trace data: size %#" PRIx64 " bytes at offset 0x%" PRIx64 ", %s\n",
              unit == CT_NO_UNIT ? "unknown"
                                 : ct_protocol_name(self->capture->layout.units.items[unit].protocol),
              size, file_offset, ct_framing_name(stream->framing));
    ct_packet_lister_start(self->lister, stream);
}

static bool write_buffer(struct dump *self, const struct ct_buffer *buffer)
{
    uint8_t bytes[1 << 16];
    if (ct_unit_is_riscv(self->capture->layout.units.items))
        return buffer->stream || ct_write_riscv_packets(self->writer, self->capture, buffer, self->error);
    start_buffer(self, &self->capture->layout.streams.items[buffer->stream], buffer->size,
                 buffer->file_offset);
    for (uint64_t at = 0; at < buffer->size && !self->writer->failed; at += sizeof bytes) {
        size_t size = CT_MIN(buffer->size - at, sizeof bytes);
        if (!ct_buffer_read(self->capture, buffer, at, bytes, size, self->error) ||
            !ct_packet_lister_take(self->lister, bytes, size, at + size == buffer->size, self->error))
            return false;
    }
    ct_write_text(self->writer, "\n");
    return true;
}

/* Writes the buffers that start in the record's payload. */
static bool write_payload(struct dump *self, const struct ct_record *record)
{
    size_t first = 0;
    for (size_t end = self->buffers.count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (self->buffers.items[middle].location < record->payload_location)
            first = middle + 1;
        else
            end = middle;
    }
    for (; first < self->buffers.count &&
           self->buffers.items[first].location - record->payload_location < record->payload_size;
         first++)
        if (!write_buffer(self, self->buffers.items[first].buffer))
            return false;
    return true;
}

static bool write_sample(struct dump *self, const struct ct_sample *sample)
{
    if (sample->event->attr.sample_type & CT_PERF_SAMPLE_CALLCHAIN)
        ct_writef(self->writer, "... FP chain: nr:%zu\n", sample->callchain_count);
    for (size_t i = 0; i < sample->callchain_count; i++)
        ct_writef(self->writer, "..... %2zu: %016" PRIx64 "\n", i, sample->callchain[i]);
    if (sample->has_branch_stack)
        ct_writef(self->writer, "... branch stack: nr:%zu\n", sample->branch_count);
    for (size_t i = 0; i < sample->branch_count; i++) {
        const struct ct_branch_entry *entry = &sample->branches[i];
        ct_writef(self->writer, "..... %2zu: %016" PRIx64 " -> %016" PRIx64 " %u cycles %c%c\n", i,
                  entry->from, entry->to, ct_branch_entry_cycles(entry),
                  entry->flags & CT_PERF_ENTRY_MISPREDICTED ? 'M' : ' ',
                  entry->flags & CT_PERF_ENTRY_PREDICTED ? 'P' : ' ');
    }
    size_t skip;
    int32_t stream = sample->aux_size ? ct_capture_sample_stream(self->capture, sample, &skip) : -1;
    if (stream < 0)
        return true;
    start_buffer(self, &self->capture->layout.streams.items[stream], sample->aux_size - skip,
                 sample->record->file_offset + (size_t)(sample->aux - sample->record->bytes) + skip);
    bool done =
        ct_packet_lister_take(self->lister, sample->aux + skip, sample->aux_size - skip, true, self->error);
    ct_write_text(self->writer, "\n");
    return done;
}

static bool write_records(struct dump *self)
{
    struct ct_records *records = ct_records_open(self->capture, CT_RECORDS_IN_FILE_ORDER, self->error);
    bool done = records, has_units = false;
    const struct ct_record *record;
    while (done && !self->writer->failed && (record = ct_records_next(records, self->error))) {
        struct ct_sample sample;
        ct_writef(self->writer, "%d %" PRIu64 " 0x%" PRIx64 " [%#x]: ", record->cpu, record->time,
                  record->file_offset, record->size);
        ct_write_record_text(self->writer, record);
        if (record->type == CT_PERF_RECORD_AUXTRACE_INFO && !has_units) {
            ct_write_units(self->writer, &self->capture->layout);
            has_units = true;
        }
        done = ct_record_sample(record, &sample) ? write_sample(self, &sample) : write_payload(self, record);
    }
    ct_records_close(records);
    return done && (self->writer->failed || self->error->status == CT_OK);
}

static int compare_locations(const void *left, const void *right)
{
    const struct placed_buffer *a = left, *b = right;
    return CT_COMPARE(a->location, b->location);
}

static bool write_capture(struct dump *self)
{
    bool has_records = self->capture->events.count > 0;
    if (!has_records)
        ct_write_units(self->writer, &self->capture->layout);
    CT_EACH (buffer, self->capture->layout.buffers) {
        struct placed_buffer placed = {ct_buffer_location(buffer), buffer};
        if (!(has_records ? CT_PUSH(self->buffers, placed) || ct_fail_memory(self->error)
                          : write_buffer(self, buffer)))
            return false;
    }
    CT_SORT(self->buffers, compare_locations);
    return write_records(self);
}

bool ct_write_dump(struct ct_writer *writer, struct ct_trace *trace, struct ct_error *error)
{
    struct dump self = {trace->capture, writer, .error = error};
    self.lister = ct_packet_lister_create(self.writer, &trace->capture->layout, error);
    bool done = self.lister && write_capture(&self);
    ct_packet_lister_destroy(self.lister);
    free(self.buffers.items);
    return done;
}

bool ct_write_ranges(void *context, const struct ct_executed_range *ranges, size_t count)
{
    struct ct_writer *writer = context;
    for (const struct ct_executed_range *range = ranges; range < ranges + count; range++) {
        char *out = ct_put_hex(ct_writer_reserve(writer, 80), range->trace_id);
        *out++ = ' ';
        out = ct_put_hex(out, range->start);
        *out++ = ' ';
        out = ct_put_hex(out, range->end);
        *out++ = ' ';
        writer->at = mempcpy(ct_put_decimal(out, range->instructions), range->executed ? " E\n" : " N\n", 3);
    }
    return !writer->failed;
}
