/* One event's table, laid out as perf report --stdio does. */
#include "base/text.h"
#include "format/report/parts.h"

#include <inttypes.h>
#include <stdio.h>

enum figure { CHILDREN, SELF, OVERHEAD, SAMPLES, PERIOD, INSTRUCTIONS, WEIGHT, IPC };

static const char *const figure_headings[] = {"Children", "Self",         "Overhead", "Samples",
                                              "Period",   "Instructions", NULL,       "IPC"};
static const char *const weight_headings[] = {NULL, "Cycles", "Nanoseconds", "Calls"};

struct table {
    struct ct_writer *writer;
    const struct ct_report_plan *plan;
    const struct ct_rows *rows;
    const char *separator; /* NULL for aligned columns */
    uint64_t total;
    enum figure figures[IPC + 1];
    size_t figure_count;
    size_t widths[CT_MAX_COLUMNS]; /* 0 for a column that is left out */
    size_t unpadded;               /* the last column, if it names code */
};

static void choose_figures(struct table *table)
{
    const struct ct_report_plan *plan = table->plan;
    enum ct_weight weight = table->rows->tree->weight;
    const bool shown[] = {
        [CHILDREN] = plan->children,
        [SELF] = plan->children,
        [OVERHEAD] = !plan->children,
        [SAMPLES] = plan->options->show_samples,
        [PERIOD] = plan->options->show_period,
        [INSTRUCTIONS] = weight != CT_WEIGHT_INSTRUCTIONS,
        [WEIGHT] = weight != CT_WEIGHT_INSTRUCTIONS,
        [IPC] = weight == CT_WEIGHT_CYCLES,
    };
    for (enum figure figure = CHILDREN; figure <= IPC; figure++)
        if (shown[figure])
            table->figures[table->figure_count++] = figure;
}

static size_t figure_width(enum figure figure)
{
    return figure <= OVERHEAD ? 8 : figure == IPC ? 6 : 12;
}

/* A column says nothing if the filter allows it only one value, which the heading names instead. */
static bool is_constant(const struct table *table, const struct ct_column *column)
{
    const struct ct_filter *filter = table->rows->tree->filter;
    if (column->field == CT_COLUMN_COMM)
        return ct_filter_only_name(filter, CT_FILTER_COMMS);
    if (column->subject != CT_OF_PLACE)
        return false;
    return (column->field == CT_COLUMN_DSO && ct_filter_only_name(filter, CT_FILTER_DSOS)) ||
           (column->field == CT_COLUMN_SYMBOL && ct_filter_only_name(filter, CT_FILTER_SYMBOLS));
}

static void measure_columns(struct table *table)
{
    const struct ct_columns *columns = &table->plan->columns;
    bool all_constant = true;
    for (size_t i = 0; i < columns->count; i++)
        all_constant &= is_constant(table, columns->items[i]);
    for (size_t i = 0; i < columns->count; i++) {
        if (!all_constant && is_constant(table, columns->items[i]))
            continue;
        enum ct_report_field field = columns->items[i]->field;
        bool is_long = columns->items[i]->subject == CT_OF_PLACE && field != CT_COLUMN_DSO;
        table->unpadded = is_long ? i : CT_MAX_COLUMNS;
        table->widths[i] = strlen(columns->items[i]->heading);
        CT_EACH (row, table->rows->sorted)
            table->widths[i] = CT_MAX(table->widths[i], strlen((*row)->key.cells[i]));
    }
}

static void write_repeated(struct ct_writer *writer, char character, size_t count)
{
    for (size_t part; count > 0; count -= part) {
        part = CT_MIN(count, CT_WRITER_MAX_RESERVE);
        char *out = ct_writer_reserve(writer, part);
        writer->at = (char *)memset(out, character, part) + part;
    }
}

static void write_cell(const struct table *table, const char *text, size_t width)
{
    ct_write_text(table->writer, table->separator ? table->separator : "  ");
    size_t length = strlen(text);
    for (const char *found; table->separator && (found = strchr(text, *table->separator)); text = found + 1)
        ct_writef(table->writer, "%.*s.", (int)(found - text), text);
    ct_write_text(table->writer, text);
    write_repeated(table->writer, ' ', width - CT_MIN(length, width));
}

static void write_totals(const struct table *table)
{
    const struct ct_rows *rows = table->rows;
    const char *unit = " KMG";
    uint64_t count = rows->count;
    for (; count > 1000 && unit[1]; unit++)
        count /= 1000;
    ct_writef(table->writer,
              "# Samples: %" PRIu64 "%c of event '%s'\n# Event count (approx.): %" PRIu64 "\n#\n", count,
              *unit, ct_call_tree_unit(rows->tree, rows->event), table->total);
}

static void write_headings(const struct table *table)
{
    struct ct_writer *writer = table->writer;
    const struct ct_columns *columns = &table->plan->columns;
    for (size_t i = 0; i < table->figure_count; i++) {
        enum figure figure = table->figures[i];
        ct_writef(writer, "%s%*s",
                  i == 0             ? "# "
                  : table->separator ? table->separator
                                     : "  ",
                  (int)figure_width(figure),
                  figure == WEIGHT ? weight_headings[table->rows->tree->weight] : figure_headings[figure]);
    }
    for (size_t i = 0; i < columns->count; i++)
        if (table->widths[i])
            write_cell(table, columns->items[i]->heading, table->widths[i]);
    ct_write_text(writer, "\n");
    if (table->separator)
        return;
    for (size_t i = 0; i < table->figure_count + columns->count; i++) {
        size_t width = i < table->figure_count ? figure_width(table->figures[i])
                                               : table->widths[i - table->figure_count];
        ct_write_text(writer, i == 0 ? "# " : width ? "  " : "");
        write_repeated(writer, '.', width);
    }
    ct_write_text(writer, "\n#\n");
}

static int format_figure(const struct table *table, enum figure figure, const struct ct_row *row,
                         char text[32])
{
    if (figure <= OVERHEAD)
        return snprintf(text, 32, "%.2f%%",
                        ct_percent(figure == CHILDREN ? row->children : row->self, table->total));
    if (figure == IPC)
        return row->self ? snprintf(text, 32, "%.2f", (double)row->count / (double)row->self)
                         : snprintf(text, 32, "-");
    return (int)(ct_put_decimal(text, figure == SAMPLES || figure == INSTRUCTIONS ? row->count : row->self) -
                 text);
}

static void write_row(const struct table *table, const struct ct_row *row)
{
    struct ct_writer *writer = table->writer;
    for (size_t i = 0; i < table->figure_count; i++) {
        char text[32];
        size_t length = (size_t)format_figure(table, table->figures[i], row, text);
        size_t width = figure_width(table->figures[i]), room = width - CT_MIN(length, width);
        if (table->separator)
            ct_write_text(writer, i ? table->separator : "");
        write_repeated(writer, ' ', table->separator ? 1 : 2 + room);
        ct_write(writer, text, length);
        write_repeated(writer, ' ', table->separator && room ? room - 1 : 0);
    }
    for (size_t i = 0; i < table->plan->columns.count; i++)
        if (table->widths[i])
            write_cell(table, row->key.cells[i], i == table->unpadded ? 0 : table->widths[i]);
    ct_write_text(writer, "\n");
}

bool ct_write_table(struct ct_writer *writer, const struct ct_report_plan *plan, const struct ct_rows *rows)
{
    const struct ct_report_options *options = plan->options;
    struct table table = {
        .writer = writer,
        .plan = plan,
        .rows = rows,
        .separator = options->field_separator && *options->field_separator ? options->field_separator : NULL,
        .total = options->relative ? rows->selected_weight : rows->weight,
    };
    choose_figures(&table);
    measure_columns(&table);
    if (!options->quiet) {
        write_totals(&table);
        write_headings(&table);
    }
    CT_EACH (row, rows->sorted) {
        if (ct_percent((*row)->children, table.total) < options->percent_limit || writer->failed)
            break;
        write_row(&table, *row);
        if (plan->graphs && !ct_write_graph(writer, plan, rows, *row, table.total))
            return false;
    }
    ct_write_text(writer, "\n\n");
    return true;
}
