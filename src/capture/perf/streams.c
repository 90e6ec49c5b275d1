/* Which trace units write into each CPU's buffer, and under which trace IDs. */
#include "capture/framing.h"
#include "capture/perf/trace.h"

#include <inttypes.h>

enum { MAX_CPUS = 1 << 14, FIRST_BYTES = 4096 };

static struct ct_cpu_link *link_of(struct ct_perf_trace *trace, int32_t cpu, struct ct_error *error)
{
    bool added;
    struct ct_cpu_link *link = ct_table_add(&trace->links, &cpu, &added);
    if (!link) {
        ct_fail_memory(error);
    } else if (trace->links.count > MAX_CPUS) {
        ct_fail(error, CT_ERROR_LIMIT, "%s names over %d CPUs", trace->container->capture.path, MAX_CPUS);
        return NULL;
    } else if (added) {
        link->unit = CT_NO_UNIT;
    }
    return link;
}

bool ct_note_hw_id(struct ct_perf_trace *trace, const struct ct_record *record, struct ct_error *error)
{
    const struct ct_capture *capture = &trace->container->capture;
    struct ct_cursor body = ct_record_body(record);
    uint64_t value = ct_take_u64(&body), major = value >> 60, minor = value >> 56 & 15;
    uint8_t id = (uint8_t)value;
    if (capture->other_trace)
        return true;
    if (major > 0)
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "%s has trace IDs of unknown version %" PRIu64
                       "; it is damaged, or needs a newer coretrail",
                       capture->path, major);
    if (!ct_is_trace_id(id) || record->cpu < 0)
        return true;
    struct ct_cpu_link *link = link_of(trace, record->cpu, error);
    if (!link)
        return false;
    if (link->trace_id && link->trace_id != id)
        ct_notice(trace->container->notices, CT_NOTICE_LOSS,
                  "the trace ID of CPU %d changed during the recording; framed trace under its later ID is "
                  "not decoded",
                  record->cpu);
    if (!link->trace_id) {
        link->trace_id = id;
        link->has_sink = minor > 0;
        link->sink = (uint32_t)(value >> 8);
    }
    trace->has_trace_ids = true;
    return true;
}

bool ct_link_units(struct ct_perf_trace *trace, struct ct_error *error)
{
    struct ct_trace_layout *layout = &trace->container->capture.layout;
    CT_EACH (unit, layout->units) {
        struct ct_cpu_link *link = link_of(trace, unit->cpu, error);
        if (!link)
            return false;
        link->unit = (int32_t)(unit - layout->units.items);
        if (link->trace_id)
            unit->trace_id = link->trace_id;
    }
    return true;
}

/* The IDs in the metadata count only where the kernel reported none. Where two units claim an ID, which
 * happens on large machines, the buffer's own CPU has it. */
static void map_trace_ids(const struct ct_perf_trace *trace, const struct ct_cpu_link *own,
                          struct ct_stream *stream)
{
    const struct ct_trace_layout *layout = &trace->container->capture.layout;
    for (size_t i = layout->units.count; i--;) {
        const struct ct_trace_unit *unit = &layout->units.items[i];
        const struct ct_cpu_link *link = ct_table_find(&trace->links, &unit->cpu);
        bool shares_sink = !link->has_sink || (own->has_sink ? link->sink == own->sink : own->cpu < 0);
        if (unit->trace_id && shares_sink && (link->trace_id || !trace->has_trace_ids))
            stream->unit_by_id[unit->trace_id] = (int32_t)i;
    }
    if (own->unit != CT_NO_UNIT && (own->trace_id || !trace->has_trace_ids) &&
        layout->units.items[own->unit].trace_id)
        stream->unit_by_id[layout->units.items[own->unit].trace_id] = own->unit;
}

/* When the record with a CPU's ID was lost, its ID is the one in its buffer that no other CPU has. */
static bool recover_trace_id(struct ct_perf_trace *trace, int32_t unit, struct ct_stream *stream,
                             struct ct_span first, struct ct_error *error)
{
    struct ct_container_state *self = trace->container;
    uint8_t bytes[FIRST_BYTES];
    size_t size = CT_MIN(first.size, sizeof bytes);
    if (!ct_store_read(&self->store, first.location, bytes, size, error))
        return false;
    uint8_t id = ct_first_unknown_id(stream, bytes, size),
            *known = &self->capture.layout.units.items[unit].trace_id;
    if (id)
        *known = id;
    if (*known && stream->unit_by_id[*known] == CT_NO_UNIT)
        stream->unit_by_id[*known] = unit;
    return true;
}

bool ct_stream_of_cpu(struct ct_perf_trace *trace, int32_t cpu, enum ct_framing framing, struct ct_span first,
                      int32_t *index, struct ct_error *error)
{
    struct ct_container_state *self = trace->container;
    struct ct_cpu_link *link = link_of(trace, CT_MAX(cpu, -1), error);
    if (!link)
        return false;
    *index = link->streams[framing] - 1;
    /* Old recordings of one thread do not say which CPU it ran on. */
    int32_t unit = cpu < 0 ? 0 : link->unit;
    if (*index >= 0 || (framing == CT_FRAMING_RAW && unit == CT_NO_UNIT))
        return true;
    struct ct_stream *stream = ct_container_add_stream(self, framing);
    if (!stream)
        return ct_fail_memory(error);
    link->streams[framing] = (int32_t)self->capture.layout.streams.count;
    *index = link->streams[framing] - 1;
    if (framing == CT_FRAMING_RAW) {
        stream->raw_unit = unit;
        return true;
    }
    map_trace_ids(trace, link, stream);
    return !trace->has_trace_ids || link->trace_id || link->unit == CT_NO_UNIT ||
           recover_trace_id(trace, unit, stream, first, error);
}

bool ct_prepare_sample_streams(struct ct_perf_trace *trace, struct ct_error *error)
{
    struct ct_container_state *self = trace->container;
    CT_EACH (event, self->capture.events)
        self->capture.has_aux_samples |=
            event->attr.sample_type & CT_PERF_SAMPLE_AUX && event->attr.aux_sample_size;
    if (!self->capture.has_aux_samples)
        return true;
    self->perf.sample_streams = CT_TABLE(int32_t, struct ct_sample_streams);
    CT_EACH (unit, self->capture.layout.units) {
        struct ct_sample_streams *streams = ct_table_add(&self->perf.sample_streams, &unit->cpu, NULL);
        if (!streams)
            return ct_fail_memory(error);
        if (!ct_stream_of_cpu(trace, unit->cpu, CT_FRAMING_RAW, (struct ct_span){0}, &streams->raw, error) ||
            !ct_stream_of_cpu(trace, unit->cpu, CT_FRAMING_FRAMES, (struct ct_span){0}, &streams->framed,
                              error))
            return false;
    }
    return true;
}

int32_t ct_capture_sample_stream(const struct ct_capture *capture, const struct ct_sample *sample,
                                 size_t *skip)
{
    const struct ct_table *table = &ct_container_of(capture)->perf.sample_streams;
    const struct ct_sample_streams *streams = table->count ? ct_table_find(table, &sample->cpu) : NULL;
    *skip = 0;
    if (!streams)
        return -1;
    size_t odd = sample->aux_size % CT_FRAME_SIZE;
    if (sample->aux_size < CT_FRAME_SIZE || !ct_looks_framed(&capture->layout.streams.items[streams->framed],
                                                             sample->aux + odd, sample->aux_size - odd))
        return streams->raw;
    *skip = odd;
    return streams->framed;
}
