/* A flame graph as one SVG file. It is drawn here in full; the embedded script only adds zoom and search. */
#include "format/export/pictures.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    PAGE_WIDTH = 1200,
    MARGIN = 12,
    TOP = 102, /* of the first row */
    ROW = 18,
};

static const double character_width = 6.65; /* of the 11-pixel monospaced font */
static const double narrowest = 0.1;        /* narrower frames appear only after zooming */

static const double thin = 3; /* narrower ones have no outline, which would hide them */

static const char style[] = {
#include "flame_graph.css.inc"
};
static const char script[] = {
#include "flame_graph.js.inc"
};

/* Binaries take these in order of weight, and the last serves for all the rest. */
static const struct colour {
    unsigned hue, saturation;
} palette[] = {{28, 95}, {206, 78}, {132, 45}, {268, 62}, {52, 85}, {342, 78}, {176, 48}, {30, 18}};

struct picture {
    struct ct_writer *writer;
    const struct ct_flames *flames;
    const char *unit;
    const uint64_t *before; /* see ct_caption */
    uint64_t total;
    double scale; /* pixels for each unit of weight */
};

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

static size_t count_characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += !continues_character(*text);
    return count;
}

/* Writes at most LIMIT characters of printable TEXT. */
static void write_escaped(struct ct_writer *writer, const char *text, size_t limit)
{
    for (; *text && (continues_character(*text) || limit-- > 0); text++) {
        if (strncmp(text, "\xef\xbf\xbe", 3) == 0 || strncmp(text, "\xef\xbf\xbf", 3) == 0) {
            ct_write_text(writer, "?"); /* XML forbids U+FFFE and U+FFFF, even as references */
            text += 2;
        } else if (strchr("<>&\"'", *text)) {
            ct_writef(writer, "&#%d;", *text);
        } else {
            *ct_writer_reserve(writer, 1) = *text;
            writer->at++;
        }
    }
}

static void write_with_commas(struct ct_writer *writer, uint64_t value)
{
    if (value >= 1000) {
        write_with_commas(writer, value / 1000);
        ct_writef(writer, ",%03" PRIu64, value % 1000);
    } else {
        ct_writef(writer, "%" PRIu64, value);
    }
}

/* printf's %f would follow the caller's locale, and SVG needs a point. */
static void write_pixels(struct ct_writer *writer, const char *attribute, double pixels)
{
    unsigned hundredths = (unsigned)(pixels * 100 + 0.5);
    ct_writef(writer, " %s=\"%u.%02u\"", attribute, hundredths / 100, hundredths % 100);
}

/* Red for what grew and blue for what shrank, and deeper for a greater part of the flame. */
static void write_change_fill(struct ct_writer *writer, uint64_t before, uint64_t after)
{
    double part = ct_percent(CT_MAX(before, after) - CT_MIN(before, after), CT_MAX(before, after));
    ct_writef(writer, " fill=\"hsl(%d,%u%%,%u%%)\"", after > before ? 4 : 212,
              (unsigned)CT_MIN(part * 20, 85), 90 - (unsigned)(part * 0.32));
}

/* The hue tells the binary. The shade follows the name, so that neighbours differ and a function always looks
 * the same; inlined functions are paler. */
static void write_fill(const struct picture *picture, const struct ct_flame *flame)
{
    if (picture->before) {
        write_change_fill(picture->writer, picture->before[flame - picture->flames->list.items],
                          flame->total);
        return;
    }
    if (!flame->frame || !picture->flames->shares.entries) {
        ct_write_text(picture->writer, flame->depth ? " fill=\"#d5dbe3\"" : " fill=\"#e6eaef\"");
        return;
    }
    const struct ct_binary_share *shares = picture->flames->shares.entries;
    size_t rank = 0;
    while (rank < CT_LENGTH(palette) - 1 &&
           (rank >= picture->flames->shares.count || shares[rank].binary != flame->frame->binary_name))
        rank++;
    uint64_t hash = ct_hash_bytes(flame->name, strlen(flame->name));
    unsigned hue = (palette[rank].hue + 354 + (unsigned)(hash % 13)) % 360;
    unsigned lightness = (flame->frame->depth ? 80 : 63) + (unsigned)(hash / 13 % 10);
    ct_writef(picture->writer, " fill=\"hsl(%u,%u%%,%u%%)\"", hue, palette[rank].saturation, lightness);
}

static void write_tooltip(const struct picture *picture, const struct ct_flame *flame)
{
    struct ct_writer *writer = picture->writer;
    ct_write_text(writer, "<title>");
    write_escaped(writer, flame->name, SIZE_MAX);
    ct_write_text(writer, " (");
    write_with_commas(writer, flame->total);
    ct_write_text(writer, " ");
    /* The script finds the end of the name by the last bracket, and an event's name may hold one. */
    write_escaped(writer, picture->unit, strcspn(picture->unit, "("));
    ct_writef(writer, ", %.2f%%)", ct_percent(flame->total, picture->total));
    if (flame->frame) {
        ct_writef(writer, "\n%.2f%% in itself, %s", ct_percent(flame->self, picture->total),
                  flame->frame->depth ? "inlined, " : "");
        if (flame->calls) {
            write_with_commas(writer, flame->calls);
            ct_write_text(writer, flame->calls == 1 ? " call, " : " calls, ");
        }
        write_escaped(writer, flame->frame->binary_name, SIZE_MAX);
    }
    if (picture->before) {
        ct_write_text(writer, "\n");
        write_with_commas(writer, picture->before[flame - picture->flames->list.items]);
        ct_write_text(writer, " before");
    }
    ct_write_text(writer, "</title>");
}

static void write_label(struct ct_writer *writer, const char *name, double width)
{
    size_t room = width > 6 ? (size_t)((width - 6) / character_width) : 0;
    if (count_characters(name) <= room) {
        write_escaped(writer, name, room);
    } else if (room >= 3) {
        write_escaped(writer, name, room - 1);
        ct_write_text(writer, "&#8230;");
    }
}

static void write_frame(const struct picture *picture, const struct ct_flame *flame, uint64_t start)
{
    struct ct_writer *writer = picture->writer;
    double x = (double)MARGIN + (double)start * picture->scale, width = (double)flame->total * picture->scale;
    unsigned y = TOP + flame->depth * ROW;
    ct_writef(writer, "<g data-at=\"%" PRIu64 " %" PRIu64 " %u\"%s%s>", start, flame->total, flame->depth,
              width < narrowest ? " display=\"none\"" : "", width < thin ? " class=\"thin\"" : "");
    write_tooltip(picture, flame);
    ct_writef(writer, "<rect y=\"%u\" height=\"%d\" rx=\"2\"", y, ROW - 1);
    write_pixels(writer, "x", x);
    write_pixels(writer, "width", width);
    write_fill(picture, flame);
    ct_writef(writer, "/><text y=\"%u\"", y + ROW - 6);
    write_pixels(writer, "x", x + 4);
    ct_write_text(writer, ">");
    write_label(writer, flame->name, width);
    ct_write_text(writer, "</text></g>\n");
}

static bool write_frames(const struct picture *picture)
{
    uint64_t *starts =
        calloc(picture->flames->depth + 2, sizeof *starts); /* of the next frame at each depth */
    if (!starts)
        return false;
    ct_write_text(picture->writer, "<g id=\"frames\">\n");
    CT_EACH (flame, picture->flames->list) {
        if (flame->total >= picture->total / CT_FINEST_FLAME)
            write_frame(picture, flame, starts[flame->depth]);
        starts[flame->depth + 1] = starts[flame->depth];
        starts[flame->depth] += flame->total;
    }
    ct_write_text(picture->writer, "</g>\n");
    free(starts);
    return true;
}

static void write_legend(const struct picture *picture)
{
    struct ct_writer *writer = picture->writer;
    const struct ct_binary_share *shares = picture->flames->shares.entries;
    ct_write_text(writer, "<g id=\"legend\">\n");
    size_t x = MARGIN;
    for (size_t i = 0; i < CT_MIN(picture->flames->shares.count, CT_LENGTH(palette) - 1); i++) {
        char percent[16];
        size_t length = (size_t)snprintf(percent, sizeof percent, " %.1f%%",
                                         ct_percent(shares[i].weight, picture->total));
        size_t width = 30 + (size_t)((double)(count_characters(shares[i].binary) + length) * character_width);
        if (x + width > PAGE_WIDTH)
            break;
        ct_writef(writer,
                  "<rect x=\"%zu\" y=\"58\" width=\"11\" height=\"11\" rx=\"2\" fill=\"hsl(%u,%u%%,66%%)\"/>"
                  "<text x=\"%zu\" y=\"68\">",
                  x, palette[i].hue, palette[i].saturation, x + 16);
        write_escaped(writer, shares[i].binary, SIZE_MAX);
        ct_writef(writer, "%s</text>\n", percent);
        x += width;
    }
    ct_write_text(writer, "</g>\n");
}

static void write_heading(const struct picture *picture, const char *title, bool exact)
{
    struct ct_writer *writer = picture->writer;
    ct_writef(writer, "<text id=\"title\" x=\"%d\" y=\"28\">", MARGIN);
    write_escaped(writer, title, SIZE_MAX);
    ct_writef(writer, "</text>\n<text id=\"subtitle\" x=\"%d\" y=\"47\">", MARGIN);
    write_with_commas(writer, picture->total);
    ct_write_text(writer, " ");
    write_escaped(writer, picture->unit, SIZE_MAX);
    ct_writef(writer, ", %s. Callers are above their callees.</text>\n",
              exact ? "from the whole trace" : "sampled");
    if (picture->before)
        ct_writef(writer,
                  "<g id=\"legend\"><text x=\"%d\" y=\"68\">Widths are of the second capture. Red grew, and "
                  "blue shrank.</text></g>\n",
                  MARGIN);
    else
        write_legend(picture);
    ct_writef(writer,
              "<text id=\"details\" x=\"%d\" y=\"%d\">Click a frame to zoom, press / to search, and Esc to "
              "reset.</text>\n"
              "<foreignObject id=\"controls\" y=\"12\" width=\"440\" height=\"34\">"
              "<div xmlns=\"http://www.w3.org/1999/xhtml\"><span id=\"matched\"></span>"
              "<input id=\"search\" placeholder=\"Search\" aria-label=\"Search\"/>"
              "<button id=\"reset\">Reset zoom</button></div></foreignObject>\n",
              MARGIN, TOP - 9);
}

static void write_start(const struct picture *picture)
{
    struct ct_writer *writer = picture->writer;
    unsigned deepest = 0;
    CT_EACH (flame, picture->flames->list)
        if ((double)flame->total * picture->scale >= narrowest)
            deepest = CT_MAX(deepest, flame->depth);
    unsigned height = TOP + (deepest + 1) * ROW + MARGIN;
    ct_writef(writer,
              "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
              "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" viewBox=\"0 0 %d %u\" "
              "data-margin=\"%d\" data-top=\"%d\" data-row=\"%d\"",
              PAGE_WIDTH, height, PAGE_WIDTH, height, MARGIN, TOP, ROW);
    write_pixels(writer, "data-character", character_width);
    write_pixels(writer, "data-narrowest", narrowest);
    write_pixels(writer, "data-thin", thin);
    ct_write_text(writer, ">\n<style>\n");
    ct_write(writer, style, sizeof style);
    ct_write_text(writer, "</style>\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n");
}

bool ct_write_svg(struct ct_writer *writer, const struct ct_flames *flames, const struct ct_caption *caption,
                  struct ct_error *error)
{
    struct picture picture = {
        .writer = writer,
        .flames = flames,
        .unit = caption->unit,
        .before = caption->before,
        .total = flames->list.items->total,
        .scale = (PAGE_WIDTH - 2 * MARGIN) / (double)flames->list.items->total,
    };
    write_start(&picture);
    write_heading(&picture, caption->title, caption->exact);
    bool ok = write_frames(&picture);
    ct_write_text(writer, "<script><![CDATA[\n");
    ct_write(writer, script, sizeof script);
    ct_write_text(writer, "]]></script>\n</svg>\n");
    return ok || ct_fail_memory(error);
}
