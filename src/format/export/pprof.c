/* pprof's profile format. Messages that follow one another merge, so each item is packed and written by
 * itself, and no whole profile is ever in memory. */
#include "format/export/pictures.h"

#include <pprof.pb-c.h>

struct function_key {
    const char *name, *file;
};

struct profile {
    ProtobufCBuffer buffer; /* first, so that it can be cast back */
    struct ct_writer *writer;
    const struct ct_call_tree *tree;
    struct ct_table functions, mappings; /* an ID is an index plus one */
    CT_VEC(uint64_t) locations;          /* of one sample; a location's ID is its innermost frame plus one */
    bool *written;                       /* by frame */
    size_t metric_count;
    bool failed; /* memory ran out */
};

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    ct_write(((struct profile *)buffer)->writer, bytes, size);
}

#define WRITE_ITEM(profile, field, item)                                                                     \
    ct_pprof__profile__pack_to_buffer(                                                                       \
        &(CtPprof__Profile){.base = PROTOBUF_C_MESSAGE_INIT(&ct_pprof__profile__descriptor),                 \
                            .n_##field = 1,                                                                  \
                            .field = &(__typeof__(item)){item}},                                             \
        &(profile)->buffer)

/* The table of strings is the empty one, then the frames' names in order. */
static int64_t string_of(const char *interned)
{
    return interned ? (int64_t)ct_name_number(interned) + 1 : 0;
}

static int64_t add_string(struct profile *profile, const char *text)
{
    const char *interned = ct_frames_text(profile->tree->frames, "%s", text);
    profile->failed |= !interned;
    return string_of(interned);
}

static uint64_t identify(struct profile *profile, struct ct_table *table, const void *key, bool *added)
{
    const void *entry = ct_table_add(table, key, added);
    profile->failed |= !entry;
    return entry ? ct_table_index(table, entry) + 1 : 0;
}

static uint64_t mapping_of(struct profile *profile, struct ct_binary *binary)
{
    CtPprof__Mapping mapping = CT_PPROF__MAPPING__INIT;
    bool added = false;
    mapping.id = binary ? identify(profile, &profile->mappings, &binary, &added) : 0;
    if (added) {
        char build_id[CT_BUILD_ID_TEXT];
        mapping.path = add_string(profile, binary->path);
        mapping.build_id = add_string(profile, ct_build_id_text(ct_binary_build_id(binary), build_id));
        mapping.has_functions = mapping.has_files = mapping.has_lines = mapping.has_inlined_frames = true;
        WRITE_ITEM(profile, mappings, &mapping);
    }
    return mapping.id;
}

static uint64_t function_of(struct profile *profile, const struct ct_frame *frame)
{
    CtPprof__Function function = CT_PPROF__FUNCTION__INIT;
    bool added;
    function.id = identify(profile, &profile->functions,
                           &(struct function_key){frame->key.name, frame->key.file}, &added);
    function.name = string_of(frame->key.name);
    function.file = string_of(frame->key.file);
    if (added)
        WRITE_ITEM(profile, functions, &function);
    return function.id;
}

static void write_location(struct profile *profile, uint32_t innermost)
{
    const struct ct_frames *frames = profile->tree->frames;
    CtPprof__Line lines[CT_INLINE_LIMIT + 1], *pointers[CT_LENGTH(lines)];
    CtPprof__Location location = CT_PPROF__LOCATION__INIT;
    location.id = (uint64_t)innermost + 1;
    location.mapping_id = mapping_of(profile, ct_frame(frames, innermost)->key.binary);
    location.lines = pointers;
    for (uint32_t frame = innermost; frame != CT_NONE; frame = ct_frame(frames, frame)->key.outer) {
        CtPprof__Line *line = pointers[location.n_lines] = &lines[location.n_lines];
        *line = (CtPprof__Line)CT_PPROF__LINE__INIT;
        line->function_id = function_of(profile, ct_frame(frames, frame));
        line->line = ct_frame(frames, frame)->key.line;
        location.n_lines++;
    }
    WRITE_ITEM(profile, locations, &location);
    profile->written[innermost] = true;
}

/* Lists the locations from NODE up, and returns its root. */
static uint32_t list_locations(struct profile *profile, uint32_t node)
{
    const struct ct_call_tree *tree = profile->tree;
    profile->locations.count = 0;
    while (ct_call_node(tree, node)->parent != CT_NONE) {
        uint32_t frame = ct_call_node(tree, node)->frame;
        profile->failed |= !CT_PUSH(profile->locations, (uint64_t)frame + 1);
        for (unsigned i = 0; i <= ct_frame(tree->frames, frame)->depth; i++)
            node = ct_call_node(tree, node)->parent;
    }
    return node;
}

static void write_sample(struct profile *profile, uint32_t index, const struct ct_perf_event *event,
                         int64_t comm_key)
{
    const struct ct_call_node *node = ct_call_node(profile->tree, index);
    if (!(node->weight | node->count | node->calls) || ct_frame(profile->tree->frames, node->frame)->excluded)
        return;
    const struct ct_stack_owner *task = ct_root_task(profile->tree, list_locations(profile, index));
    if (task->event != event || task->excluded)
        return;
    CT_EACH (location, profile->locations)
        if (!profile->written[*location - 1])
            write_location(profile, (uint32_t)*location - 1);
    int64_t values[] = {(int64_t)node->count, (int64_t)(event ? node->weight : node->calls),
                        (int64_t)node->weight};
    CtPprof__Label label = CT_PPROF__LABEL__INIT, *labels = &label;
    label.key = comm_key;
    label.text = string_of(task->comm);
    CtPprof__Sample sample = CT_PPROF__SAMPLE__INIT;
    sample.n_location_ids = profile->locations.count;
    sample.location_ids = profile->locations.items;
    sample.n_values = profile->metric_count;
    sample.values = values;
    sample.n_labels = 1;
    sample.labels = &labels;
    WRITE_ITEM(profile, samples, &sample);
}

static void write_metric(struct profile *profile, const char *name, const char *unit, bool is_default)
{
    CtPprof__Metric metric = CT_PPROF__METRIC__INIT, *metrics = &metric;
    metric.name = add_string(profile, name);
    metric.unit = add_string(profile, unit);
    CtPprof__Profile part = CT_PPROF__PROFILE__INIT;
    part.n_metrics = 1;
    part.metrics = &metrics;
    part.default_metric = is_default ? metric.name : 0;
    ct_pprof__profile__pack_to_buffer(&part, &profile->buffer);
    profile->metric_count++;
}

static void write_metrics(struct profile *profile, const struct ct_perf_event *event)
{
    enum ct_weight weight = profile->tree->weight;
    write_metric(profile, event ? "samples" : "instructions", "count",
                 !event && weight == CT_WEIGHT_INSTRUCTIONS);
    write_metric(profile, event ? event->name : "calls", "count", event || weight == CT_WEIGHT_CALLS);
    if (weight == CT_WEIGHT_CYCLES)
        write_metric(profile, "cycles", "count", true);
    if (weight == CT_WEIGHT_TIME)
        write_metric(profile, "time", "nanoseconds", true);
}

/* pprof names a profile after its first mapping, which should be the program. */
static void write_program(struct profile *profile)
{
    const struct ct_frames *frames = profile->tree->frames;
    for (uint32_t i = 0; i < frames->all.count && !profile->mappings.count; i++)
        if (ct_frame(frames, i)->level == '.' && !strstr(ct_frame(frames, i)->binary_name, ".so"))
            mapping_of(profile, ct_frame(frames, i)->key.binary);
}

bool ct_write_pprof(struct ct_writer *writer, const struct ct_call_tree *tree,
                    const struct ct_perf_event *event, struct ct_error *error)
{
    struct profile profile = {
        .buffer.append = append,
        .writer = writer,
        .tree = tree,
        .functions = CT_TABLE(struct function_key, struct function_key),
        .mappings = CT_TABLE(struct ct_binary *, struct ct_binary *),
        .written = calloc(tree->frames->all.count + 1, sizeof(bool)),
    };
    if (!profile.written)
        return ct_fail_memory(error);
    write_metrics(&profile, event);
    write_program(&profile);
    int64_t comm_key = add_string(&profile, "comm");
    for (uint32_t i = 0; i < tree->nodes.count && !profile.failed && !writer->failed; i++)
        write_sample(&profile, i, event, comm_key);
    const struct ct_names *names = &tree->frames->names;
    for (size_t i = 0; i <= names->table.count; i++) {
        char *text = (char *)(i ? ct_names_at(names, i - 1) : "");
        WRITE_ITEM(&profile, strings, text);
    }
    free(profile.written);
    free(profile.locations.items);
    ct_table_clear(&profile.functions);
    ct_table_clear(&profile.mappings);
    return !profile.failed || ct_fail_memory(error);
}
