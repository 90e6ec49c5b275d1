#include "engine/calibration.h"

#include "engine/feed.h"

/* A buffer's tail is long enough to have a sync, as Linux sets them. */
enum { MOST_BUFFERS = 8, LEAST_BUFFERS_TO_SHIFT = 3, HEAD = 512, TAIL = 6 << 10 };

/* In nanoseconds. */
enum { SLACK = 20 * 1000, DRAINING = 10 * 1000, TIGHT = 50 * 1000, FAR = 1000 * 1000 };

/* What could be added to some trace's times to put them between its records. */
struct leeway {
    int64_t least, most;
};

static void narrow(struct leeway *leeway, const struct ct_feeds *feeds, const struct ct_buffer *buffer,
                   const struct ct_batch *batch)
{
    uint32_t first = batch->first.ticks[CT_METER_TIME], end = batch->end.ticks[CT_METER_TIME];
    if (first == end)
        return;
    const struct ct_tick *ticks = batch->load->log.ticks[CT_METER_TIME].items;
    uint64_t start =
        ct_machine_trace_start(feeds->decoding.settings.machine, batch->cpu, buffer->since, buffer->moment);
    leeway->least = CT_MAX(leeway->least, (int64_t)(start - ticks[first].value));
    leeway->most = CT_MIN(leeway->most, (int64_t)(buffer->time - ticks[end - 1].value));
}

static bool read_part(struct ct_feeds *feeds, const struct ct_buffer *buffer, uint64_t first, uint64_t end,
                      struct leeway *leeway, struct ct_error *error)
{
    if (!ct_feeds_fill_with_part(feeds, buffer, first, end, error))
        return false;
    while (!ct_feed_is_done(feeds->all.items[0]))
        if (!ct_feed_advance(feeds, feeds->all.items[0], error))
            return false;
    while (feeds->woken.count)
        for (struct ct_lane *lane = feeds->woken.items[--feeds->woken.count]; lane->first;) {
            narrow(leeway, feeds, buffer, lane->first);
            ct_lane_release(feeds, lane);
        }
    return true;
}

/* Of buffers spread over the round. Those without a timestamp or a record are left out. */
static bool measure(struct ct_feeds *feeds, struct leeway leeways[MOST_BUFFERS], size_t *count,
                    struct ct_error *error)
{
    const struct ct_trace_layout *layout = &feeds->decoding.settings.capture->layout;
    size_t wanted = CT_MIN(layout->buffers.count, MOST_BUFFERS);
    for (size_t i = 0; i < wanted; i++) {
        const struct ct_buffer *buffer =
            &layout->buffers.items[i * (layout->buffers.count - 1) / CT_MAX(wanted - 1, 1)];
        uint64_t tail =
            buffer->size > HEAD + TAIL ? (buffer->size - TAIL) / CT_FRAME_SIZE * CT_FRAME_SIZE : 0;
        struct leeway leeway = {INT64_MIN, INT64_MAX};
        if (buffer->time && ((tail && !read_part(feeds, buffer, 0, HEAD, &leeway, error)) ||
                             !read_part(feeds, buffer, tail, buffer->size, &leeway, error)))
            return false;
        if (leeway.most != INT64_MAX)
            leeways[(*count)++] = leeway;
    }
    return true;
}

/* Whether most of them allow OFFSET, give or take SLACK. Some may be damaged. Sets what those have in common.
 */
static bool most_allow(const struct leeway *leeways, size_t count, int64_t offset, int64_t slack,
                       struct leeway *common)
{
    size_t allowing = 0;
    *common = (struct leeway){INT64_MIN, INT64_MAX};
    for (const struct leeway *each = leeways; each < leeways + count; each++)
        if (each->least <= offset + slack && offset - slack <= each->most) {
            *common = (struct leeway){CT_MAX(common->least, each->least), CT_MIN(common->most, each->most)};
            allowing++;
        }
    return allowing && 4 * allowing >= 3 * count;
}

/* A buffer's last timestamp comes just before its record, so the most that can be added is nearly right. */
static bool find_offset(const struct leeway *leeways, size_t count, uint64_t widest, int64_t *offset)
{
    bool found = false;
    for (size_t i = 0; count >= LEAST_BUFFERS_TO_SHIFT && i < count; i++) {
        struct leeway common;
        if (!most_allow(leeways, count, leeways[i].most, 0, &common))
            continue;
        uint64_t width = (uint64_t)common.most - (uint64_t)common.least;
        int64_t guess = common.most - (int64_t)CT_MIN(width / 2, DRAINING);
        if (width <= widest && (!found || guess < *offset)) {
            *offset = guess;
            found = true;
        }
    }
    return found;
}

static enum ct_clock_fit judge(struct ct_capture *capture, const struct leeway *leeways, size_t count,
                               bool is_claimed, struct ct_notices *notices)
{
    struct leeway common;
    int64_t offset = 0;
    if (most_allow(leeways, count, 0, is_claimed ? SLACK : 0, &common))
        return CT_CLOCK_FITS;
    if (capture->has_time_conversion && find_offset(leeways, count, is_claimed ? FAR : TIGHT, &offset)) {
        capture->time_conversion.zero += (uint64_t)offset;
        ct_notice(notices, CT_NOTICE_REMARK,
                  "the trace's clock is %.3f ms %s perf's, by the records around its buffers; its times were "
                  "corrected",
                  (double)offset / (offset < 0 ? -1e6 : 1e6), offset < 0 ? "ahead of" : "behind");
        return CT_CLOCK_FITS;
    }
    if (!count || most_allow(leeways, count, 0, FAR, &common))
        return CT_CLOCK_UNCHECKED;
    if (is_claimed)
        ct_notice(
            notices, CT_NOTICE_REMARK,
            "the trace's timestamps disagree with the records around its buffers, so its times, and the "
            "history given to samples, are in doubt");
    return CT_CLOCK_MISFITS;
}

bool ct_calibrate(struct ct_capture *capture, const struct ct_machine *machine, bool is_claimed,
                  enum ct_clock_fit *fit, struct ct_notices *notices, struct ct_error *error)
{
    struct ct_decoding decoding = {.settings = {.capture = capture,
                                                .machine = machine,
                                                .has_clock = true,
                                                .lacks_code = true,
                                                .logs[CT_METER_TIME] = true}};
    struct ct_feeds feeds;
    struct leeway leeways[MOST_BUFFERS];
    size_t count = 0;
    bool done = ct_feeds_open(&feeds, &decoding, 1, false, error) && measure(&feeds, leeways, &count, error);
    ct_feeds_close(&feeds);
    *fit = done ? judge(capture, leeways, count, is_claimed, notices) : CT_CLOCK_UNCHECKED;
    /* Trace that cannot be decoded can still be listed. */
    return done || error->status == CT_ERROR_UNSUPPORTED;
}
