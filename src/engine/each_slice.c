#include "engine/slice.h"

static bool drain(struct ct_session *session, ct_slice_visitor *visit, void *context, struct ct_error *error)
{
    for (const struct ct_slice *slice; (slice = ct_session_next(session, error));)
        if (!visit(context, slice, error))
            return false;
    return error->status == CT_OK;
}

static bool drain_samples(struct ct_session *session, struct ct_records *records,
                          const struct ct_session_options *options, ct_slice_visitor *visit, void *context,
                          struct ct_error *error)
{
    uint64_t number = 0;
    for (const struct ct_record *record; (record = ct_records_next(records, error));) {
        struct ct_sample sample;
        if (!ct_record_sample(record, &sample) || !sample.aux_size ||
            number++ % CT_MAX(options->shard_count, 1) != options->shard)
            continue;
        if (!ct_session_load_sample(session, &sample, error) || !drain(session, visit, context, error))
            return false;
    }
    return error->status == CT_OK && ct_session_finish(session, error);
}

bool ct_each_slice(struct ct_trace *trace, const struct ct_session_options *options, ct_slice_visitor *visit,
                   void *context, struct ct_error *error)
{
    struct ct_session *session = ct_session_open(trace, options, error);
    if (!session)
        return false;
    bool done;
    if (trace->capture->has_aux_samples) {
        struct ct_records *records = ct_records_open(trace->capture, CT_RECORDS_BY_MOMENT, error);
        done = records && drain_samples(session, records, options, visit, context, error);
        if (records)
            ct_records_close(records);
    } else {
        done = drain(session, visit, context, error);
    }
    ct_session_close(session);
    return done;
}
