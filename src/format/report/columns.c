#include "format/report/columns.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

/* As in perf, a key may be cut short, and then means the first that fits. */
static const struct ct_column all_columns[] = {
    {"pid", "    Pid:Command", CT_COLUMN_PID, CT_OF_TASK},
    {"comm", "Command", CT_COLUMN_COMM, CT_OF_TASK},
    {"cpu", "CPU", CT_COLUMN_CPU, CT_OF_TASK},
    {"tgid", "   Tgid:Command", CT_COLUMN_TGID, CT_OF_TASK},
    {"dso", "Shared Object", CT_COLUMN_DSO, CT_OF_PLACE},
    {"symbol", "Symbol", CT_COLUMN_SYMBOL, CT_OF_PLACE},
    {"srcline", "Source:Line", CT_COLUMN_LINE, CT_OF_PLACE},
    {"srcfile", "Source File", CT_COLUMN_FILE, CT_OF_PLACE},
    {"symoff", "Symbol Offset", CT_COLUMN_ADDRESS, CT_OF_PLACE},
    {"dso_from", "Source Shared Object", CT_COLUMN_DSO, CT_OF_SOURCE},
    {"dso_to", "Target Shared Object", CT_COLUMN_DSO, CT_OF_TARGET},
    {"symbol_from", "Source Symbol", CT_COLUMN_SYMBOL, CT_OF_SOURCE},
    {"symbol_to", "Target Symbol", CT_COLUMN_SYMBOL, CT_OF_TARGET},
    {"srcline_from", "From Source:Line", CT_COLUMN_LINE, CT_OF_SOURCE},
    {"srcline_to", "To Source:Line", CT_COLUMN_LINE, CT_OF_TARGET},
    {"addr_from", "Source Address", CT_COLUMN_ADDRESS, CT_OF_SOURCE},
    {"addr_to", "Target Address", CT_COLUMN_ADDRESS, CT_OF_TARGET},
    {"mispredict", "Branch Mispredicted", CT_COLUMN_MISPREDICT, CT_OF_SOURCE},
    {"cycles", "Basic Block Cycles", CT_COLUMN_CYCLES, CT_OF_SOURCE},
};

static void ask_for(enum ct_report_field field, struct ct_call_tree_options *options)
{
    options->by_comm |= field == CT_COLUMN_COMM || field == CT_COLUMN_PID || field == CT_COLUMN_TGID;
    options->by_thread |= field == CT_COLUMN_PID || field == CT_COLUMN_TGID;
    options->by_cpu |= field == CT_COLUMN_CPU;
    options->detail.lines |= field == CT_COLUMN_LINE || field == CT_COLUMN_FILE;
    options->detail.addresses_without_lines |= field == CT_COLUMN_LINE;
    options->detail.addresses |= field == CT_COLUMN_ADDRESS;
}

static bool add_key(struct ct_columns *columns, const char *key, size_t length,
                    struct ct_call_tree_options *options, struct ct_error *error)
{
    const struct ct_column *column = all_columns, *end = all_columns + CT_LENGTH(all_columns);
    while (column < end && strncasecmp(column->key, key, length) != 0)
        column++;
    if (column == end)
        return ct_fail(
            error, CT_ERROR_USAGE,
            "`sort` has no key '%.*s'; use comm, pid, tgid, cpu, dso, symbol, symoff, srcline or srcfile, "
            "and with `branch_stack` dso_, symbol_, srcline_ or addr_ with from or to, mispredict or cycles",
            (int)CT_MIN(length, 64), key);
    if (column->subject >= CT_OF_SOURCE && options->shape != CT_TREE_BRANCHES)
        return ct_fail(error, CT_ERROR_USAGE, "the sort key %s is for branches; add `branch_stack`",
                       column->key);
    for (size_t i = 0; i < columns->count; i++)
        if (columns->items[i] == column)
            return true;
    if (columns->count == CT_MAX_COLUMNS)
        return ct_fail(error, CT_ERROR_USAGE, "`sort` takes at most %d keys", CT_MAX_COLUMNS);
    columns->items[columns->count++] = column;
    ask_for(column->field, options);
    return true;
}

bool ct_columns_add(struct ct_columns *columns, const char *keys, struct ct_call_tree_options *options,
                    struct ct_error *error)
{
    while (*(keys += strspn(keys, ", "))) {
        size_t length = strcspn(keys, ", ");
        if (!add_key(columns, keys, length, options, error))
            return false;
        keys += length;
    }
    return true;
}

/* perf tells code without a symbol by its offset in the file. */
static uint64_t bare_address(const struct ct_frame *frame, uint64_t address)
{
    bool is_file = frame->key.binary && (frame->level == '.' || frame->level == 'u');
    return is_file ? ct_binary_file_offset(frame->key.binary, address) : address;
}

static const char *symbol_text(struct ct_frames *frames, const struct ct_frame *frame, bool inlined)
{
    if (inlined)
        return ct_frames_label(frames, frame->level, frame->key.name, true);
    if (!frame->has_symbol && frames->detail.bare_addresses)
        return ct_frames_text(frames, "[%c] %#.16" PRIx64, frame->level,
                              bare_address(frame, frame->key.entry));
    return ct_frames_label(frames, frame->level, frame->function, false);
}

static const char *address_text(struct ct_frames *frames, const struct ct_frame *frame)
{
    if (frame->has_symbol)
        return ct_frames_text(frames, "[%c] %s+0x%" PRIx64, frame->level, frame->function,
                              frame->key.address - frame->key.entry);
    if (frames->detail.bare_addresses || !frame->key.binary)
        return symbol_text(frames, frame, false);
    return ct_frames_text(frames, "[%c] %s+0x%" PRIx64, frame->level, frame->binary_name, frame->key.address);
}

static const char *file_name(const struct ct_columns *columns, const struct ct_frame *frame)
{
    const char *slash = strrchr(frame->key.file, '/');
    return slash && !columns->full_paths ? slash + 1 : frame->key.file;
}

const char *ct_source_line_text(const struct ct_columns *columns, struct ct_frames *frames,
                                const struct ct_frame *frame)
{
    if (frame->key.file)
        return ct_frames_text(frames, "%s:%u", file_name(columns, frame), frame->key.line);
    if (!frame->key.binary || !frame->key.address)
        return ct_frames_text(frames, "??:0");
    if (frame->has_symbol)
        return ct_frames_text(frames, "%s+%" PRIu64, frame->function, frame->key.address - frame->key.entry);
    return ct_frames_text(frames, "%s[%" PRIx64 "]", frame->binary_name, frame->key.address);
}

static const char *prediction_text(uint16_t prediction)
{
    return prediction & CT_PERF_ENTRY_PREDICTED ? "N" : prediction & CT_PERF_ENTRY_MISPREDICTED ? "Y" : "N/A";
}

const char *ct_column_text(const struct ct_columns *columns, size_t index, struct ct_frames *frames,
                           const struct ct_subject *subject)
{
    const struct ct_column *column = columns->items[index];
    const struct ct_stack_owner *task = subject->task;
    bool of_source = column->subject == CT_OF_SOURCE || !subject->target;
    const struct ct_frame *frame = of_source ? subject->frame : subject->target;
    switch (column->field) {
    case CT_COLUMN_COMM:
        return task->comm;
    case CT_COLUMN_PID:
    case CT_COLUMN_TGID:
        return ct_frames_text(frames, "%7d:%s", column->field == CT_COLUMN_PID ? task->tid : task->pid,
                              task->comm);
    case CT_COLUMN_CPU:
        return ct_frames_text(frames, "%.3d", task->cpu);
    case CT_COLUMN_DSO:
        return frame->binary_name;
    case CT_COLUMN_SYMBOL:
        return symbol_text(frames, frame, subject->inlined);
    case CT_COLUMN_ADDRESS:
        return address_text(frames, frame);
    case CT_COLUMN_LINE:
        return ct_source_line_text(columns, frames, frame);
    case CT_COLUMN_FILE:
        return ct_frames_text(frames, "%s", frame->key.file ? file_name(columns, frame) : "");
    case CT_COLUMN_MISPREDICT:
        return ct_frames_text(frames, "%s", prediction_text(subject->branch->prediction));
    case CT_COLUMN_CYCLES:
        break;
    }
    return subject->branch->cycles ? ct_frames_text(frames, "%u", subject->branch->cycles)
                                   : ct_frames_text(frames, "-");
}
