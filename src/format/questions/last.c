/* How each thread ended, as an indented history of calls and a stack. */
#include "analysis/calls/endings.h"
#include "analysis/counts/execution.h"
#include "base/text.h"
#include "flow/exception.h"
#include "format/questions/questions.h"

#include <inttypes.h>

enum { DEFAULT_MOVES = 20, MOST_INDENTS = 32, NAME_WIDTH = 52 };

struct story {
    struct ct_writer *writer;
    struct ct_frames *frames;
    size_t threads;
    unsigned most_frames; /* 0 for all */
    bool failed;          /* memory ran out */
};

/* A copy, since finding another may move it. */
static struct ct_frame frame_at(struct story *story, const struct ct_region *region, uint32_t offset,
                                uint64_t address)
{
    uint32_t frame = ct_frames_look_up(story->frames, region ? &region->mapping : NULL,
                                       region ? region->mapping.start + offset : address)
                         .frame;
    story->failed |= frame == CT_NONE;
    return frame == CT_NONE
               ? (struct ct_frame){.key = {.name = "", .outer = CT_NONE}, .function = "", .binary_name = ""}
               : *ct_frame(story->frames, frame);
}

static struct ct_frame source_of(struct story *story, const struct ct_branch *branch)
{
    return frame_at(story, branch->source_region, branch->source_offset, branch->source);
}

/* Ends a line that began at START. */
static void write_location(struct ct_writer *writer, uint64_t start, const struct ct_frame *frame)
{
    int padding = NAME_WIDTH - (int)CT_MIN(ct_writer_size(writer) - start, NAME_WIDTH);
    if (frame->key.file)
        ct_writef(writer, "%*s  %s:%u\n", padding, "", ct_last_part(frame->key.file), frame->key.line);
    else
        ct_writef(writer, "%*s  (%s)\n", padding, "", frame->binary_name);
}

static void write_move(struct story *story, const struct ct_last_move *move, uint32_t indents)
{
    static const char *const verbs[] = {
        [CT_LAST_CALL] = "call", [CT_LAST_TAIL_CALL] = "tail call", [CT_LAST_START] = "trace starts in"};
    struct ct_writer *writer = story->writer;
    const struct ct_branch *branch = &move->branch;
    uint64_t start = ct_writer_size(writer);
    ct_writef(writer, "    %*s", 2 * (int)CT_MIN(indents, MOST_INDENTS), "");
    if (move->kind == CT_LAST_GAP) {
        ct_writef(writer, "gap: %s\n", ct_name_of_cause(move->number));
        return;
    }
    struct ct_frame frame = source_of(story, branch);
    if (move->kind == CT_LAST_EXCEPTION) {
        ct_writef(writer, "exception: %s", ct_exception_name(move->number).text);
    } else if (move->kind == CT_LAST_RETURN) {
        ct_writef(writer, "return from %s", frame.function);
    } else {
        struct ct_frame target =
            frame_at(story, branch->target_region, branch->target_offset, branch->target);
        ct_writef(writer, "%s %s", verbs[move->kind], target.function);
        frame = move->kind == CT_LAST_START ? target : frame;
    }
    write_location(writer, start, &frame);
}

/* With the functions that it is inlined in. Returns the next frame's number. */
static unsigned write_frame(struct story *story, const struct ct_branch *branch, unsigned number)
{
    for (struct ct_frame frame = source_of(story, branch);;
         frame = *ct_frame(story->frames, frame.key.outer)) {
        uint64_t start = ct_writer_size(story->writer);
        ct_writef(story->writer, "    #%-2u %s%s", number++, frame.key.name, frame.depth ? " (inlined)" : "");
        write_location(story->writer, start, &frame);
        if (frame.key.outer == CT_NONE)
            return number;
    }
}

static void write_heading(struct story *story, const struct ct_ending *ending)
{
    struct ct_writer *writer = story->writer;
    struct ct_thread_view view = ct_thread_of(&ending->place);
    const char *comm = view.comm ? ct_frames_comm(story->frames, &view) : "unnamed";
    story->failed |= !comm;
    ct_write_text(writer, story->threads++ ? "\n" : "");
    if (view.tid >= 0 && comm)
        ct_writef(writer, "Thread %d (%s)", view.tid, comm);
    else
        ct_write_text(writer, "The trace");
    if (view.tid <= 0 && ending->place.cpu >= 0)
        ct_writef(writer, " on CPU %d", ending->place.cpu);
    const struct ct_branch *at =
        ending->has_fault && !ending->is_stopped ? &ending->fault.branch : &ending->last;
    if (ending->is_stopped)
        ct_write_text(writer, " stops before");
    else if (ending->has_fault)
        ct_writef(writer, " ends in a fault: %s at", ct_exception_name(ending->fault.number).text);
    else
        ct_write_text(writer, " was last at");
    ct_writef(writer, " 0x%" PRIx64 " in %s\n", at->source,
              at->source_region ? source_of(story, at).function : "unknown code");
}

static bool write_ending(void *context, const struct ct_ending *ending)
{
    struct story *story = context;
    write_heading(story, ending);
    uint32_t shallowest = UINT32_MAX;
    CT_EACH (move, ending->moves)
        shallowest = CT_MIN(shallowest, move->depth);
    ct_write_text(story->writer, ending->moves.count ? "  History, oldest first:\n" : "");
    CT_EACH (move, ending->moves)
        write_move(story, move, move->depth - shallowest);
    ct_write_text(story->writer, "  Stack:\n");
    unsigned number = write_frame(story, &ending->last, 0);
    const struct ct_call *call = ending->stack;
    for (unsigned shown = 1; call && shown != story->most_frames; call = call->caller, shown++)
        number = write_frame(story, &call->branch, number);
    ct_write_text(story->writer, call ? "    ...\n" : "");
    return !story->failed;
}

bool ct_write_last(struct ct_writer *writer, struct ct_trace *trace, const struct ct_last_options *options,
                   struct ct_error *error)
{
    struct story story = {
        writer, .most_frames = options->max_stack,
        .frames = ct_frames_create((struct ct_frame_detail){.inlines = true, .lines = true}, NULL)};
    struct ct_filter *filter = NULL, *stop = NULL;
    bool ok =
        (story.frames || ct_fail_memory(error)) && ct_filter_open(trace, &options->filter, &filter, error) &&
        ct_filter_suits_trace(filter, trace, error) &&
        ct_filter_open(trace, &(struct ct_filter_options){.symbols = options->before}, &stop, error) &&
        ct_find_endings(trace,
                        &(struct ct_ending_reader){options->count ? options->count : DEFAULT_MOVES,
                                                   options->max_stack, filter, stop, write_ending, &story},
                        error) &&
        (story.threads || ct_fail(error, CT_ERROR_EMPTY, "no thread passes the filters; widen them"));
    ct_filter_close(filter);
    ct_filter_close_quietly(stop);
    ct_frames_destroy(story.frames);
    return ok;
}
