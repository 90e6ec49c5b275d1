#include "format/script/fields.h"

#include <string.h>

/* In the order of their bits. */
static const char *const field_names[] = {
    "comm",          "pid",        "tid",     "cpu",        "time",       "period",      "event",
    "flags",         "callindent", "ip",      "addr",       "sym",        "symoff",      "dso",
    "dsoff",         "srcline",    "brstack", "brstacksym", "brstackoff", "brstackinsn", "brstackinsnlen",
    "brstackdisasm", "insnlen",    "insn",    "disasm",
};

static const char *const lacking_names[] = {
    "trace",          "iregs",   "uregs",       "data_src", "weight", "bpf-output", "synth",
    "phys_addr",      "metric",  "misc",        "srccode",  "ipc",    "tod",        "data_page_size",
    "code_page_size", "ins_lat", "machine_pid", "vcpu",     "cgroup", "retire_lat", "brcntr",
};

static const char *const class_names[] = {"hw", "sw", "trace", "raw", "break"};

enum {
    WHO_AND_WHEN = CT_FIELD_COMM | CT_FIELD_TID | CT_FIELD_CPU | CT_FIELD_TIME | CT_FIELD_EVENT,
    WHERE = CT_FIELD_IP | CT_FIELD_SYM | CT_FIELD_SYMOFF | CT_FIELD_DSO,
};

/* The index of a word of LENGTH bytes, or COUNT. */
static size_t find_word(const char *const *words, size_t count, const char *word, size_t length)
{
    size_t index = 0;
    while (index < count && (strncmp(words[index], word, length) != 0 || words[index][length]))
        index++;
    return index;
}

struct change {
    uint32_t added, removed;
    bool replaces, adjusts;
    bool beyond_flags; /* perf keeps `flags` apart, so +flags alone leaves the defaults in force */
};

static bool parse_field(const char *word, size_t length, struct change *change, struct ct_error *error)
{
    bool removes = *word == '-', has_sign = removes || *word == '+';
    *(has_sign ? &change->adjusts : &change->replaces) = true;
    word += has_sign;
    length -= has_sign;
    size_t index = find_word(field_names, CT_LENGTH(field_names), word, length);
    change->beyond_flags |= 1U << index != CT_FIELD_FLAGS;
    if (index < CT_LENGTH(field_names)) {
        *(removes ? &change->removed : &change->added) |= 1U << index;
        *(removes ? &change->added : &change->removed) &= ~(1U << index);
        return true;
    }
    if (find_word(lacking_names, CT_LENGTH(lacking_names), word, length) == CT_LENGTH(lacking_names))
        return ct_fail(error, CT_ERROR_USAGE, "unknown field '%.*s'", (int)length, word);
    return removes ||
           ct_fail(error, CT_ERROR_USAGE, "perf script's field '%.*s' is not supported", (int)length, word);
}

static bool parse_list(const char *list, struct ct_field_choice *choice, struct ct_error *error)
{
    size_t first = 0, end = CT_CLASSES;
    const char *colon = strchr(list, ':'), *at = colon ? colon + 1 : list;
    if (colon) {
        first = find_word(class_names, CT_LENGTH(class_names), list, (size_t)(colon - list));
        end = first + 1;
        if (first == CT_LENGTH(class_names))
            return ct_fail(error, CT_ERROR_USAGE, "'%.*s' in `fields` is not hw, sw, trace, raw or break",
                           (int)(colon - list), list);
    } else if (!*list) {
        return ct_fail(error, CT_ERROR_USAGE, "`fields` needs at least one field");
    }
    struct change change = {0};
    for (size_t length; *(at += strspn(at, ",")); at += length)
        if (!parse_field(at, length = strcspn(at, ","), &change, error))
            return false;
    if (change.replaces && change.adjusts)
        return ct_fail(error, CT_ERROR_USAGE,
                       "`fields` %s mixes plain fields with + or -; give them in two `fields` options", list);
    for (struct ct_class_fields *class = choice->classes + first; class < choice->classes + end; class ++) {
        uint32_t kept = change.adjusts ? ~change.removed : 0;
        *class = (struct ct_class_fields){(class->shown & kept) | change.added,
                                          (class->named & kept) | change.added,
                                          class->changed || !change.adjusts || change.beyond_flags};
    }
    return true;
}

bool ct_fields_parse(const char *const *lists, size_t count, struct ct_field_choice *choice,
                     struct ct_error *error)
{
    for (size_t class = 0; class < CT_CLASSES; class ++)
        choice->classes[class] = (struct ct_class_fields){.shown = WHO_AND_WHEN | WHERE | CT_FIELD_PERIOD};
    choice->classes[CT_CLASS_TRACEPOINT].shown = WHO_AND_WHEN;
    choice->classes[CT_CLASS_RAW].shown |= CT_FIELD_ADDR;
    for (size_t i = 0; i < count; i++)
        if (!parse_list(lists[i], choice, error))
            return false;
    const struct ct_class_fields *class = &choice->classes[CT_CLASS_HARDWARE];
    if ((class->named & CT_FIELD_SYMOFF) && !(class->shown & CT_FIELD_SYM))
        return ct_fail(error, CT_ERROR_USAGE, "the field symoff needs sym");
    if ((class->named & CT_FIELD_SRCLINE) && !(class->shown & (CT_FIELD_IP | CT_FIELDS_BLOCKS)))
        return ct_fail(error, CT_ERROR_USAGE, "the field srcline needs ip");
    return true;
}

static const struct ct_class_fields *class_of(const struct ct_field_choice *choice,
                                              const struct ct_perf_event *event)
{
    static const enum ct_event_class classes[] = {
        [CT_PERF_TYPE_HARDWARE] = CT_CLASS_HARDWARE,
        [CT_PERF_TYPE_SOFTWARE] = CT_CLASS_SOFTWARE,
        [CT_PERF_TYPE_TRACEPOINT] = CT_CLASS_TRACEPOINT,
        [CT_PERF_TYPE_HW_CACHE] = CT_CLASS_OTHER,
        [CT_PERF_TYPE_RAW] = CT_CLASS_RAW,
        [CT_PERF_TYPE_BREAKPOINT] = CT_CLASS_BREAKPOINT,
    };
    return &choice
                ->classes[event->attr.type < CT_LENGTH(classes) ? classes[event->attr.type] : CT_CLASS_OTHER];
}

static const struct need {
    uint64_t sample_type;
    uint32_t fields;
    const char *type_name;
    bool forgivable;
} needs[] = {
    {CT_PERF_SAMPLE_IP, CT_FIELD_IP, "IP", false},
    {CT_PERF_SAMPLE_ADDR, CT_FIELD_ADDR, "ADDR", true},
    {CT_PERF_SAMPLE_TID, CT_FIELD_PID | CT_FIELD_TID, "TID", false},
    {CT_PERF_SAMPLE_TIME, CT_FIELD_TIME, "TIME", false},
    {CT_PERF_SAMPLE_CPU, CT_FIELD_CPU, "CPU", true},
};

static bool is_page_fault(const struct ct_perf_attr *attr)
{
    enum { ANY = 2, MINOR = 5, MAJOR = 6 };
    return attr->type == CT_PERF_TYPE_SOFTWARE &&
           (attr->config == ANY || attr->config == MINOR || attr->config == MAJOR);
}

uint32_t ct_fields_for(const struct ct_field_choice *choice, const struct ct_perf_event *event, bool lenient)
{
    const struct ct_perf_attr *attr = &event->attr;
    const struct ct_class_fields *class = class_of(choice, event);
    bool is_branch = attr->type == CT_PERF_TYPE_HARDWARE &&
                     attr->config == CT_PERF_COUNT_HW_BRANCH_INSTRUCTIONS && attr->sample_period == 1;
    uint32_t fields = class->shown;
    if (!class->changed && is_branch)
        fields |= CT_FIELD_ADDR;
    if (!class->changed && (attr->sample_type & CT_PERF_SAMPLE_CALLCHAIN))
        fields |= WHERE;
    for (const struct need *need = needs; need < needs + CT_LENGTH(needs); need++)
        if (!(attr->sample_type & need->sample_type))
            fields &= ~need->fields | (lenient && need->forgivable ? class->named : 0);
    if (!fields)
        return 0;
    if (is_branch)
        return (fields & ~(uint32_t)CT_FIELDS_STACK) | CT_STYLE_BRANCH | CT_STYLE_ADDR_IS_CODE;
    return fields | (is_page_fault(attr) ? CT_STYLE_ADDR_IS_CODE : 0U);
}

bool ct_fields_check(const struct ct_field_choice *choice, const struct ct_perf_event *event, bool lenient,
                     struct ct_error *error)
{
    uint32_t missing = class_of(choice, event)->named & ~ct_fields_for(choice, event, lenient);
    for (const struct need *need = needs; need < needs + CT_LENGTH(needs); need++) {
        if (!(missing & need->fields))
            continue;
        /* BOLT looks for the first two sentences, word for word, to learn that there are no memory samples.
         */
        return ct_fail(
            error, CT_ERROR_UNSUPPORTED,
            "Samples for '%s' event do not have %s attribute set. Cannot print '%s' field. Leave it "
            "out of `fields`%s",
            event->name, need->type_name, field_names[__builtin_ctz(missing & need->fields)],
            need->fields == CT_FIELD_TIME ? ", or record with timestamps" : "");
    }
    return true;
}
