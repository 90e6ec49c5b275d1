#include "capture/perf/streams.h"

#include "capture/framing.h"
#include "capture/registers.h"

#include <inttypes.h>

enum { MAX_CPUS = 1 << 14, FIRST_BYTES = 4096, NO_STREAM = 0, NEWEST_FIXED_ID_VERSION = 1 };

struct link {
    int32_t cpu;
    int32_t unit;
    int32_t streams[2]; /* by ct_framing, plus one */
    uint32_t sink;
    uint8_t trace_id; /* 0 if it was neither reported nor found in the CPU's buffers */
    bool is_reported;
    bool has_sink; /* without one, IDs are unique across the machine */
    bool is_traced;
    bool is_examined;
    struct ct_id_set seen, alone; /* in its buffers, and as the only ID of one; gathered only in doubt */
};

static struct link *link_at(const struct ct_perf_streams *streams, size_t index)
{
    return ct_table_at(&streams->links, index);
}

static struct link *link_of(struct ct_perf_streams *streams, int32_t cpu, struct ct_error *error)
{
    bool added;
    struct link *link = ct_table_add(&streams->links, &cpu, &added);
    if (!link) {
        ct_fail_memory(error);
    } else if (streams->links.count > MAX_CPUS) {
        ct_fail(error, CT_ERROR_LIMIT, "%s names over %d CPUs", streams->container->capture.path, MAX_CPUS);
        return NULL;
    } else if (added) {
        link->unit = CT_NO_UNIT;
    }
    return link;
}

static struct ct_stream *framed_stream(const struct ct_perf_streams *streams, const struct link *link)
{
    int32_t stream = link->streams[CT_FRAMING_FRAMES];
    return stream == NO_STREAM ? NULL : &streams->container->capture.layout.streams.items[stream - 1];
}

void ct_streams_start(struct ct_perf_streams *streams, struct ct_container_state *container)
{
    *streams = (struct ct_perf_streams){.container = container, .links = CT_TABLE(int32_t, struct link)};
}

static bool note_hw_id(struct ct_perf_streams *streams, const struct ct_record *record,
                       struct ct_error *error)
{
    struct ct_cursor body = ct_record_body(record);
    uint64_t value = ct_take_u64(&body), major = value >> 60, minor = value >> 56 & 15;
    uint8_t id = (uint8_t)value;
    if (major > 0)
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "%s has trace IDs of unknown version %" PRIu64
                       "; it is damaged, or needs a newer coretrail",
                       streams->container->capture.path, major);
    if (!ct_is_trace_id(id) || record->cpu < 0)
        return true;
    struct link *link = link_of(streams, record->cpu, error);
    if (!link)
        return false;
    if (link->is_reported && link->trace_id != id)
        ct_notice(streams->container->notices, CT_NOTICE_LOSS,
                  "the trace ID of CPU %d changed during the recording; framed trace under its later ID is "
                  "not decoded",
                  record->cpu);
    if (link->is_reported)
        return true;
    link->trace_id = id;
    link->has_sink = minor > 0;
    link->sink = (uint32_t)(value >> 8);
    link->is_reported = streams->has_trace_ids = streams->has_changed = true;
    return true;
}

bool ct_streams_note(struct ct_perf_streams *streams, const struct ct_record *record, struct ct_error *error)
{
    if (streams->container->capture.other_trace)
        return true;
    if (record->type == CT_PERF_RECORD_AUX_OUTPUT_HW_ID)
        return note_hw_id(streams, record, error);
    struct link *link = ct_table_find(&streams->links, &record->cpu);
    if (link)
        link->is_traced = true;
    return true;
}

bool ct_stream_of_cpu(struct ct_perf_streams *streams, int32_t cpu, enum ct_framing framing, int32_t *index,
                      struct ct_error *error)
{
    struct ct_container_state *self = streams->container;
    struct link *link = link_of(streams, CT_MAX(cpu, -1), error);
    if (!link)
        return false;
    /* Old recordings of one thread do not say which CPU it ran on. */
    int32_t unit = cpu < 0 ? 0 : link->unit;
    if (link->streams[framing] == NO_STREAM && (framing != CT_FRAMING_RAW || unit != CT_NO_UNIT)) {
        struct ct_stream *stream = ct_container_add_stream(self, framing);
        if (!stream)
            return ct_fail_memory(error);
        link->streams[framing] = (int32_t)self->capture.layout.streams.count;
        stream->raw_unit = framing == CT_FRAMING_RAW ? unit : CT_NO_UNIT;
        link->is_traced = streams->has_changed = true;
    }
    *index = link->streams[framing] - 1;
    return true;
}

static bool prepare_sample_streams(struct ct_perf_streams *streams, struct ct_error *error)
{
    struct ct_container_state *self = streams->container;
    self->perf.sample_streams = CT_TABLE(int32_t, struct ct_sample_streams);
    CT_EACH (unit, self->capture.layout.units) {
        struct ct_sample_streams *own = ct_table_add(&self->perf.sample_streams, &unit->cpu, NULL);
        if (!own)
            return ct_fail_memory(error);
        if (!ct_stream_of_cpu(streams, unit->cpu, CT_FRAMING_RAW, &own->raw, error) ||
            !ct_stream_of_cpu(streams, unit->cpu, CT_FRAMING_FRAMES, &own->framed, error))
            return false;
    }
    return true;
}

bool ct_streams_link_units(struct ct_perf_streams *streams, struct ct_error *error)
{
    struct ct_capture *capture = &streams->container->capture;
    if (streams->described_units > 0 || capture->layout.units.count == 0)
        return true;
    for (; streams->described_units < capture->layout.units.count; streams->described_units++) {
        struct link *link =
            link_of(streams, capture->layout.units.items[streams->described_units].cpu, error);
        if (!link)
            return false;
        link->unit = (int32_t)streams->described_units;
    }
    CT_EACH (event, capture->events)
        capture->has_aux_samples |=
            event->attr.sample_type & CT_PERF_SAMPLE_AUX && event->attr.aux_sample_size;
    return !capture->has_aux_samples || prepare_sample_streams(streams, error);
}

/* From the least certain to the most, which prevails. Where two units claim an ID, which happens on large
 * machines, the buffer's own CPU has it. */
enum certainty { UNKNOWN, IN_METADATA, TRACED_AND_IN_METADATA, PERHAPS_IN_SINK, FOUND, REPORTED, OWN };

static enum certainty certainty_of(const struct ct_perf_streams *streams, const struct link *link,
                                   const struct link *own)
{
    if (link->has_sink && own->has_sink && link->sink != own->sink)
        return UNKNOWN;
    if (link->has_sink && !own->has_sink && own->cpu >= 0)
        return PERHAPS_IN_SINK;
    if (link->trace_id)
        return link == own ? OWN : link->is_reported ? REPORTED : FOUND;
    if (link == own && !streams->has_trace_ids)
        return OWN;
    return link->is_traced ? TRACED_AND_IN_METADATA : streams->has_trace_ids ? UNKNOWN : IN_METADATA;
}

static void map_trace_ids(const struct ct_perf_streams *streams, const struct link *own)
{
    const struct ct_trace_unit *units = streams->container->capture.layout.units.items;
    struct ct_stream *stream = framed_stream(streams, own);
    enum certainty best[CT_TRACE_IDS] = {UNKNOWN};
    for (size_t id = 0; id < CT_TRACE_IDS; id++)
        stream->unit_by_id[id] = streams->strays[id] ? streams->strays[id] : CT_NO_UNIT;
    for (size_t i = 0; i < streams->described_units; i++) {
        const struct link *link = ct_table_find(&streams->links, &units[i].cpu);
        enum certainty certainty = certainty_of(streams, link, own);
        uint8_t id = units[i].trace_id;
        if (id && certainty > best[id]) {
            best[id] = certainty;
            stream->unit_by_id[id] = (int32_t)i;
        }
    }
}

static void map_all(struct ct_perf_streams *streams)
{
    for (size_t i = 0; i < streams->links.count; i++) {
        const struct link *link = link_at(streams, i);
        if (link->trace_id && link->unit != CT_NO_UNIT)
            streams->container->capture.layout.units.items[link->unit].trace_id = link->trace_id;
    }
    for (size_t i = 0; i < streams->links.count; i++)
        if (framed_stream(streams, link_at(streams, i)))
            map_trace_ids(streams, link_at(streams, i));
    streams->has_changed = false;
}

/* The link of BUFFER's CPU, if the buffer is framed. */
static struct link *framed_link(const struct ct_perf_streams *streams, const struct ct_buffer *buffer)
{
    bool is_framed =
        streams->container->capture.layout.streams.items[buffer->stream].framing != CT_FRAMING_RAW;
    return is_framed ? ct_table_find(&streams->links, &(int32_t){CT_MAX(buffer->cpu, -1)}) : NULL;
}

/* The CPU that ID stands for in the buffers of OWN, or NULL. */
static const struct link *claimant_of(const struct ct_perf_streams *streams, const struct link *own,
                                      uint8_t id)
{
    int32_t unit = framed_stream(streams, own)->unit_by_id[id];
    if (unit == CT_NO_UNIT || (size_t)unit >= streams->described_units)
        return NULL;
    return ct_table_find(&streams->links, &streams->container->capture.layout.units.items[unit].cpu);
}

static bool read_ids(const struct ct_perf_streams *streams, const struct ct_buffer *buffer, uint64_t most,
                     struct ct_id_set *ids, struct ct_error *error)
{
    uint8_t bytes[4 * FIRST_BYTES];
    *ids = (struct ct_id_set){0};
    for (uint64_t at = 0, end = CT_MIN(buffer->size, most); at < end; at += sizeof bytes) {
        size_t size = CT_MIN(end - at, sizeof bytes);
        if (!ct_buffer_read(&streams->container->capture, buffer, at, bytes, size, error))
            return false;
        ct_gather_ids(bytes, size, ids);
    }
    return true;
}

/* A CPU's ID is reported once, in a record that may be lost, or be in an earlier file of --switch-output. An
 * old kernel reports none, and then each CPU's trace starts with the ID that the metadata gives it. */
static bool check_for_doubt(struct ct_perf_streams *streams, bool *is_in_doubt, struct ct_error *error)
{
    const struct ct_container_state *self = streams->container;
    *is_in_doubt = false;
    if (streams->has_trace_ids) {
        for (size_t i = 0; i < streams->links.count; i++) {
            const struct link *link = link_at(streams, i);
            *is_in_doubt |= link->is_traced && link->unit != CT_NO_UNIT && !link->trace_id;
        }
        return true;
    }
    for (size_t i = 0;
         self->perf.metadata_version > NEWEST_FIXED_ID_VERSION && i < self->capture.layout.buffers.count;
         i++) {
        const struct ct_buffer *buffer = &self->capture.layout.buffers.items[i];
        struct link *link = framed_link(streams, buffer);
        struct ct_id_set ids;
        if (!link || link->is_examined || link->unit == CT_NO_UNIT)
            continue;
        if (!read_ids(streams, buffer, FIRST_BYTES, &ids, error))
            return false;
        link->is_examined = ct_id_count(ids) > 0;
        *is_in_doubt |=
            link->is_examined && !ct_has_id(ids, self->capture.layout.units.items[link->unit].trace_id);
        for (uint8_t id = 0; id < (uint8_t)CT_TRACE_IDS; id++) {
            const struct link *claimant = claimant_of(streams, link, id);
            *is_in_doubt |= ct_has_id(ids, id) && !(claimant && claimant->is_traced);
        }
    }
    return true;
}

static bool gather_ids(struct ct_perf_streams *streams, struct ct_error *error)
{
    CT_EACH (buffer, streams->container->capture.layout.buffers) {
        struct link *link = framed_link(streams, buffer);
        struct ct_id_set ids;
        if (!link)
            continue;
        if (!read_ids(streams, buffer, UINT64_MAX, &ids, error))
            return false;
        link->seen = ct_id_union(link->seen, ids);
        if (ct_id_count(ids) == 1)
            link->alone = ct_id_union(link->alone, ids);
        streams->shares_sinks |= ct_id_count(ids) > 1;
    }
    return true;
}

/* The one of IDS that is no other traced CPU's; 0 if there is none or several. */
static uint8_t only_free_id(const struct ct_perf_streams *streams, const struct link *own,
                            struct ct_id_set ids, enum certainty least)
{
    uint8_t found = 0;
    for (uint8_t id = 0; id < (uint8_t)CT_TRACE_IDS; id++) {
        const struct link *other = claimant_of(streams, own, id);
        if (!ct_has_id(ids, id) || (other && other != own && certainty_of(streams, other, own) >= least))
            continue;
        if (found)
            return 0;
        found = id;
    }
    return found;
}

/* A buffer holds the trace of its own CPU. With a sink for each CPU, that ID is the CPU's even where the
 * metadata gives it to another, since each sink numbers its sources afresh. */
static void find_own_ids(struct ct_perf_streams *streams, bool by_elimination)
{
    for (size_t i = 0; i < streams->links.count; i++) {
        struct link *link = link_at(streams, i);
        if (link->trace_id || link->unit == CT_NO_UNIT || !framed_stream(streams, link))
            continue;
        uint8_t described = streams->container->capture.layout.units.items[link->unit].trace_id;
        if (ct_has_id(link->seen, described) && claimant_of(streams, link, described) == link)
            link->trace_id = described;
        else
            link->trace_id = only_free_id(streams, link, by_elimination ? link->seen : link->alone,
                                          streams->shares_sinks ? TRACED_AND_IN_METADATA : REPORTED);
    }
    map_all(streams);
}

/* One of the units whose IDs are unknown, if all of those decode alike. */
static const struct ct_trace_unit *model_for_strays(const struct ct_perf_streams *streams)
{
    const struct ct_trace_unit *units = streams->container->capture.layout.units.items, *model = NULL;
    for (size_t i = 0; i < streams->described_units; i++) {
        const struct link *link = ct_table_find(&streams->links, &units[i].cpu);
        if (link->trace_id)
            continue;
        if (model && !ct_units_are_alike(model, &units[i]))
            return NULL;
        model = &units[i];
    }
    return model;
}

/* What ran can be told without knowing on which CPU. */
static bool add_strays(struct ct_perf_streams *streams, bool may_add_units, struct ct_error *error)
{
    struct ct_container_state *self = streams->container;
    const struct ct_trace_unit *model = may_add_units ? model_for_strays(streams) : NULL;
    struct ct_trace_unit stray = model ? *model : (struct ct_trace_unit){0};
    for (size_t i = 0; i < streams->links.count; i++) {
        const struct link *link = link_at(streams, i);
        for (uint8_t id = 0; id < (uint8_t)CT_TRACE_IDS; id++) {
            if (!ct_has_id(link->seen, id) || streams->strays[id] ||
                framed_stream(streams, link)->unit_by_id[id] != CT_NO_UNIT)
                continue;
            if (!model) {
                ct_notice(self->notices, CT_NOTICE_LOSS,
                          "%s does not say which CPU has trace ID %#x, so that trace was skipped; record "
                          "without --switch-output, and with a larger -m if records were lost",
                          self->capture.path, id);
                continue;
            }
            stray.cpu = -1;
            stray.trace_id = id;
            streams->strays[id] = (int32_t)self->capture.layout.units.count;
            if (!CT_PUSH(self->capture.layout.units, stray))
                return ct_fail_memory(error);
        }
    }
    map_all(streams);
    return true;
}

bool ct_streams_assign_ids(struct ct_perf_streams *streams, bool is_first_round, struct ct_error *error)
{
    bool is_in_doubt;
    if (streams->has_changed)
        map_all(streams);
    if (!check_for_doubt(streams, &is_in_doubt, error))
        return false;
    if (!is_in_doubt)
        return true;
    if (!gather_ids(streams, error))
        return false;
    find_own_ids(streams, false);
    find_own_ids(streams, true);
    return add_strays(streams, is_first_round, error);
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
