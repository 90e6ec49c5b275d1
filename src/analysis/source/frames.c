#include "analysis/source/frames.h"

#include "analysis/source/short_names.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

struct own_address {
    struct ct_binary *binary;
    uint64_t address;
};

struct own_span {
    struct own_address key;
    struct ct_frame_span span; /* in the binary's own addresses */
};

struct known_text {
    const char *raw, *text;
};

struct label_key {
    const char *name;
    int32_t level, inlined;
};

struct label {
    struct label_key key;
    const char *text;
};

struct scope_key {
    const struct ct_scope *scope;
    uint64_t entry; /* a function's code may lie under several symbols */
};

struct known_caller {
    struct scope_key key;
    uint32_t frame;
};

struct ct_frames *ct_frames_create(struct ct_frame_detail detail, const struct ct_filter *filter)
{
    struct ct_frames *frames = calloc(1, sizeof *frames);
    if (!frames)
        return NULL;
    frames->detail = detail;
    frames->filter = filter;
    frames->all = CT_TABLE(struct ct_frame_key, struct ct_frame);
    frames->spans = CT_TABLE(struct own_address, struct own_span);
    frames->texts = CT_TABLE(const char *, struct known_text);
    frames->callers = CT_TABLE(struct scope_key, struct known_caller);
    frames->labels = CT_TABLE(struct label_key, struct label);
    return frames;
}

void ct_frames_destroy(struct ct_frames *frames)
{
    if (!frames)
        return;
    ct_names_clear(&frames->names);
    ct_table_clear(&frames->all);
    ct_table_clear(&frames->spans);
    ct_table_clear(&frames->texts);
    ct_table_clear(&frames->callers);
    ct_table_clear(&frames->labels);
    free(frames);
}

const char *ct_frames_text(struct ct_frames *frames, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return NULL;
    ct_make_printable(text);
    const char *interned = ct_names_add(&frames->names, text, (size_t)length);
    free(text);
    return interned;
}

static const char *intern(struct ct_frames *frames, const char *printable)
{
    return ct_names_add(&frames->names, printable, strlen(printable));
}

const char *ct_frames_label(struct ct_frames *frames, char level, const char *name, bool inlined)
{
    struct label *label = ct_table_add(&frames->labels, &(struct label_key){name, level, inlined}, NULL);
    const char prefix[] = {level ? '[' : '\0', level, ']', ' ', '\0'};
    if (label && !label->text)
        label->text = ct_frames_text(frames, "%s%s%s", prefix, name, inlined ? " (inlined)" : "");
    return label ? label->text : NULL;
}

const char *ct_frames_comm(struct ct_frames *frames, const struct ct_thread_view *thread)
{
    return thread->comm ? intern(frames, thread->comm) : ct_frames_text(frames, ":%d", thread->tid);
}

static uint32_t add_frame(struct ct_frames *frames, const struct ct_frame *frame)
{
    struct ct_frame *entry =
        frame->key.name && frame->binary_name ? ct_table_add(&frames->all, frame, NULL) : NULL;
    if (!entry)
        return CT_NONE;
    *entry = *frame;
    return (uint32_t)ct_table_index(&frames->all, entry);
}

enum text_kind { PATH, SYMBOL_NAME, LINKAGE_NAME };

/* RAW lasts as long as its binary, so its address stands for it. */
static const char *text_of(struct ct_frames *frames, struct ct_binary *binary, const char *raw,
                           enum text_kind kind)
{
    struct known_text *known = ct_table_add(&frames->texts, &raw, NULL);
    if (!known || known->text)
        return known ? known->text : NULL;
    if (kind == PATH)
        return known->text = ct_frames_text(frames, "%s", raw);
    const char *name = kind == LINKAGE_NAME ? ct_binary_demangle(binary, raw) : raw;
    char shorter[CT_SYMBOL_NAME_SIZE];
    return known->text = intern(frames, frames->detail.short_names ? ct_shorten_name(name, shorter) : name);
}

static uint32_t caller_of(struct ct_frames *frames, const struct ct_frame *function,
                          const struct ct_scope *scope);

/* The frame of SCOPE, which may be NULL, in FUNCTION and at LOCATION. */
static uint32_t add_scope(struct ct_frames *frames, const struct ct_frame *function,
                          const struct ct_scope *scope, const struct ct_source_location *location,
                          uint64_t address)
{
    struct ct_frame frame = *function;
    while (scope && scope->depth >= CT_INLINE_LIMIT)
        scope = scope->caller;
    if (scope && scope->caller) {
        if ((frame.key.outer = caller_of(frames, function, scope)) == CT_NONE)
            return CT_NONE;
        frame.key.name = text_of(frames, frame.key.binary, scope->linkage_name, LINKAGE_NAME);
        frame.depth = (uint16_t)scope->depth;
    }
    if (frames->detail.lines && location && location->file && location->line) {
        if (!(frame.key.file = text_of(frames, frame.key.binary, location->file, PATH)))
            return CT_NONE;
        frame.key.line = location->line;
    }
    frame.key.address = address;
    return add_frame(frames, &frame);
}

static uint32_t caller_of(struct ct_frames *frames, const struct ct_frame *function,
                          const struct ct_scope *scope)
{
    struct scope_key key = {scope, function->key.entry};
    struct known_caller *known = ct_table_find(&frames->callers, &key);
    if (known)
        return known->frame;
    uint32_t frame = add_scope(frames, function, scope->caller, &scope->call, 0);
    known = ct_table_add(&frames->callers, &key, NULL);
    return known ? known->frame = frame : CT_NONE;
}

static struct ct_frame function_frame(struct ct_frames *frames, const struct ct_mapping *mapping,
                                      const struct ct_function *function)
{
    struct ct_binary *binary = mapping->binary;
    const char *name = function->symbol
                           ? text_of(frames, binary, ct_symbol_name(binary, function->symbol), SYMBOL_NAME)
                           : ct_frames_text(frames, CT_STRIPPED_NAME, binary->name, function->entry);
    const char *levels = binary->is_guest ? "ug" : ".k";
    return (struct ct_frame){
        .key = {.binary = binary, .entry = function->entry, .name = name, .outer = CT_NONE},
        .function = name,
        .binary_name = text_of(frames, binary, binary->name, PATH),
        .level = levels[mapping->is_kernel],
        .has_symbol = function->symbol != NULL,
    };
}

/* OWN is the binary's own address for ADDRESS. */
static uint32_t describe(struct ct_frames *frames, const struct ct_mapping *mapping, uint64_t address,
                         uint64_t own, const struct ct_provenance *found)
{
    struct ct_frame frame = function_frame(frames, mapping, &found->function);
    frame.excluded = !ct_filter_mapped(frames->filter, mapping, found->function.entry + (address - own));
    return found->failed
               ? CT_NONE
               : add_scope(frames, &frame, found->scope, found->line ? &found->line->location : NULL,
                           found->by_address ? own : 0);
}

static uint32_t add_unmapped(struct ct_frames *frames, uint64_t address)
{
    const char *name = ct_frames_text(frames, "0x%" PRIx64, address);
    struct ct_frame frame = {
        .key = {.entry = address, .address = address, .name = name, .outer = CT_NONE},
        .function = name,
        .binary_name = intern(frames, "[unknown]"),
        .level = address >> 63 ? 'k' : '.',
        .excluded = !ct_filter_mapped(frames->filter, NULL, address),
    };
    return add_frame(frames, &frame);
}

struct ct_frame_span ct_frames_look_up(struct ct_frames *frames, const struct ct_mapping *mapping,
                                       uint64_t address)
{
    if (!mapping)
        return (struct ct_frame_span){address + 1, add_unmapped(frames, address)};
    uint64_t own = ct_mapping_address(mapping, address);
    struct own_span *known = ct_table_find(&frames->spans, &(struct own_address){mapping->binary, own});
    if (!known) {
        bool added;
        struct ct_provenance found = ct_provenance_of(&frames->detail, mapping->binary, own);
        /* Only a function is found about as fast as it could be remembered for each address. */
        uint64_t key = found.line || found.scope || !found.function.known ? own : found.start;
        if (!(known = ct_table_add(&frames->spans, &(struct own_address){mapping->binary, key}, &added)))
            return (struct ct_frame_span){address + 1, CT_NONE};
        if (added)
            known->span = (struct ct_frame_span){found.end, describe(frames, mapping, address, own, &found)};
    }
    return (struct ct_frame_span){address + CT_MIN(known->span.end - own, mapping->end - address),
                                  known->span.frame};
}
