/* The call graph below a report's row, drawn as perf draws it. */
#include "analysis/calls/flames.h"
#include "format/report/parts.h"

struct graph {
    const struct ct_report_plan *plan;
    const struct ct_rows *rows;
    uint32_t row; /* plus one */
    struct ct_flames flames;
    CT_VEC(uint32_t) scratch;
    struct ct_table labels;
};

struct label {
    uint64_t frame;
    const char *text;
};

static const char *label_text(const struct graph *graph, const struct ct_frame *frame)
{
    struct ct_frames *frames = graph->rows->tree->frames;
    if (graph->rows->tree->options.shape != CT_TREE_HISTORY || !(frame->has_symbol || frame->key.file))
        return frame->depth ? ct_frames_label(frames, 0, frame->key.name, true) : frame->key.name;
    const char *line = ct_source_line_text(&graph->plan->columns, frames, frame);
    return line && frame->key.file ? ct_frames_text(frames, "%s %s", frame->function, line) : line;
}

static uint32_t flame_below(struct graph *graph, uint32_t parent, uint32_t node)
{
    const struct ct_call_tree *tree = graph->rows->tree;
    uint64_t frame = ct_call_node(tree, node)->frame;
    struct label *label = ct_table_add(&graph->labels, &frame, NULL);
    if (label && !label->text)
        label->text = label_text(graph, ct_frame(tree->frames, (uint32_t)frame));
    return label ? ct_flames_child(&graph->flames, parent, label->text, NULL) : CT_NONE;
}

/* Adds the stack from the root to NODE, in the plan's order. */
static bool add_stack(struct graph *graph, uint32_t node, uint64_t weight)
{
    const struct ct_call_tree *tree = graph->rows->tree;
    if (weight == 0)
        return true;
    graph->scratch.count = 0;
    for (; ct_call_node(tree, node)->parent != CT_NONE; node = ct_call_node(tree, node)->parent)
        if (!CT_PUSH(graph->scratch, node))
            return false;
    uint32_t flame = 0;
    for (size_t i = 0, count = graph->scratch.count; i < count; i++)
        flame =
            flame_below(graph, flame, graph->scratch.items[graph->plan->callers_first ? count - 1 - i : i]);
    if (flame != CT_NONE)
        ct_flames_weigh(&graph->flames, flame, weight, 0);
    return flame != CT_NONE;
}

/* The weight of a node that the row has as its children's, and not as its own. */
static uint64_t child_weight(const struct graph *graph, uint32_t node)
{
    bool is_own = graph->rows->tree->options.shape != CT_TREE_HISTORY &&
                  graph->rows->places[node].own_row == graph->row;
    return is_own ? 0 : ct_call_node(graph->rows->tree, node)->weight;
}

static bool add_subtree(struct graph *graph, uint32_t top)
{
    const struct ct_rows *rows = graph->rows;
    const struct ct_node_place *place = &rows->places[top];
    graph->scratch.count = 0;
    if (!CT_RESERVE(graph->scratch, place->size))
        return false;
    uint32_t *flames = graph->scratch.items; /* by position below the top */
    for (uint32_t i = 0; i < place->size; i++) {
        uint32_t node = rows->preorder[place->position + i], parent = ct_call_node(rows->tree, node)->parent;
        flames[i] = flame_below(graph, i ? flames[rows->places[parent].position - place->position] : 0, node);
        if (flames[i] == CT_NONE)
            return false;
        ct_flames_weigh(&graph->flames, flames[i], child_weight(graph, node), 0);
    }
    return true;
}

static bool add_callers(struct graph *graph, uint32_t top)
{
    const struct ct_node_place *place = &graph->rows->places[top];
    uint64_t weight = 0;
    for (uint32_t i = 0; i < place->size; i++)
        weight += child_weight(graph, graph->rows->preorder[place->position + i]);
    return add_stack(graph, top, weight);
}

static bool gather(struct graph *graph, const struct ct_row *row)
{
    const struct ct_rows *rows = graph->rows;
    bool is_history = rows->tree->options.shape == CT_TREE_HISTORY, ok = true;
    for (uint32_t node = row->first_own; ok && node; node = rows->places[node].next_own)
        ok = is_history ? add_subtree(graph, node)
                        : add_stack(graph, node, ct_call_node(rows->tree, node)->weight);
    for (uint32_t node = row->first_outermost; ok && node; node = rows->places[node].next_outermost)
        ok = graph->plan->callers_first ? add_subtree(graph, node) : add_callers(graph, node);
    return ok && ct_flames_lay_out(&graph->flames, true);
}

enum { MARGIN = 12, STEP = 11 };

/* What the lines of one flame start with: the margin, then a bar or a space for each fork above it. */
struct drawing {
    struct ct_writer *writer;
    CT_VEC(char) prefix;
    struct level {
        uint64_t total;
        size_t width; /* of the prefix */
    } * levels;       /* by depth */
};

static bool draw_fork(struct drawing *drawing, size_t width, double percent, bool is_last)
{
    drawing->prefix.count = width;
    if (!CT_RESERVE(drawing->prefix, STEP))
        return false;
    char *step = memset(drawing->prefix.items + width, ' ', STEP);
    *step = '|';
    ct_write(drawing->writer, drawing->prefix.items, width + STEP);
    ct_write_text(drawing->writer, "\n");
    *step = is_last ? ' ' : '|';
    ct_write(drawing->writer, drawing->prefix.items, width + 1);
    ct_writef(drawing->writer, "--%.2f%%--", percent);
    return true;
}

static bool draw(struct drawing *drawing, const struct ct_flames *flames, uint64_t total, uint64_t least)
{
    const struct ct_flame *flame = flames->list.items, *end = flame + flames->list.count;
    drawing->levels[0] = (struct level){flame->total, MARGIN};
    memset(drawing->prefix.items, ' ', MARGIN + STEP);
    for (flame++; flame < end && !drawing->writer->failed;) {
        const struct ct_flame *next = flame + flame->size;
        if (flame->total < least) {
            flame = next;
            continue;
        }
        const struct level *above = &drawing->levels[flame->depth - 1];
        size_t width = above->width;
        if (flame->total != above->total) {
            bool is_last = next == end || next->depth != flame->depth || next->total < least;
            if (!draw_fork(drawing, width, ct_percent(flame->total, total), is_last))
                return false;
            width += STEP;
        } else if (flame->depth == 1) {
            ct_writef(drawing->writer, "%*s|\n%*s---", MARGIN, "", MARGIN, "");
            width += strlen("---");
        } else {
            ct_write(drawing->writer, drawing->prefix.items, width);
        }
        ct_writef(drawing->writer, "%s\n", flame->name);
        drawing->levels[flame->depth] = (struct level){flame->total, width};
        flame++;
    }
    ct_write_text(drawing->writer, "\n");
    return true;
}

bool ct_write_graph(struct ct_writer *writer, const struct ct_report_plan *plan, const struct ct_rows *rows,
                    const struct ct_row *row, uint64_t total)
{
    uint64_t least = (uint64_t)((double)total * plan->graph_limit / 100);
    if (row->children < least)
        return true;
    struct graph graph = {
        .plan = plan,
        .rows = rows,
        .row = (uint32_t)ct_table_index(&rows->table, row) + 1,
        .labels = CT_TABLE(uint64_t, struct label),
    };
    struct drawing drawing = {.writer = writer};
    bool ok = gather(&graph, row);
    if (ok && graph.flames.list.count > 1 && graph.flames.list.items[1].total >= least) {
        drawing.levels = calloc(graph.flames.depth + 1, sizeof *drawing.levels);
        ok = drawing.levels && CT_RESERVE(drawing.prefix, MARGIN + STEP) &&
             draw(&drawing, &graph.flames, total, least);
    }
    free(drawing.levels);
    free(drawing.prefix.items);
    free(graph.scratch.items);
    ct_table_clear(&graph.labels);
    ct_flames_clear(&graph.flames);
    return ok;
}
