#include "format/describe/info.h"
#include "format/describe/riscv_packets.h"

#include "capture/container.h"
#include "capture/registers.h"
#include "format/describe/binary_text.h"
#include "format/describe/record_text.h"
#include "image/binary.h"

#include <inttypes.h>

static const char *kind_of(const struct ct_container_state *container)
{
    static const char *const kinds[] = {[CT_CONTAINER_PERF] = "perf.data",
                                        [CT_CONTAINER_SIMPLEPERF] = "simpleperf's perf.data",
                                        [CT_CONTAINER_SNAPSHOT] = "Arm trace snapshot",
                                        [CT_CONTAINER_RAW] = "bare trace buffer"};
    return container->perf.is_pipe ? "perf.data from a pipe" : kinds[container->capture.container];
}

static bool write_origin(struct ct_writer *writer, const struct ct_capture *capture, struct ct_error *error)
{
    static const struct {
        unsigned feature;
        const char *label;
    } lines[] = {{CT_PERF_FEATURE_HOSTNAME, "host"},      {CT_PERF_FEATURE_OSRELEASE, "kernel"},
                 {CT_PERF_FEATURE_ARCH, "architecture"},  {CT_PERF_FEATURE_CPUDESC, "processor"},
                 {CT_PERF_FEATURE_CPUID, "processor ID"}, {CT_PERF_FEATURE_VERSION, "perf version"},
                 {CT_PERF_FEATURE_CMDLINE, "command"}};
    const struct ct_container_state *container = ct_container_of(capture);
    ct_write_text(writer, "Capture\n  path           ");
    ct_write_printable(writer, capture->path);
    ct_writef(writer, "\n  format         %s\n", kind_of(container));
    for (size_t i = 0; i < CT_LENGTH(lines); i++) {
        struct ct_feature feature;
        if (!ct_perf_feature(capture, lines[i].feature, &feature, error))
            return false;
        if (!feature.bytes)
            continue;
        uint32_t count = lines[i].feature == CT_PERF_FEATURE_CMDLINE ? ct_take_u32(&feature.cursor) : 1;
        ct_writef(writer, "  %-14s", lines[i].label);
        for (; count > 0 && !feature.cursor.overrun; count--) {
            ct_write_text(writer, " ");
            ct_write_printable(writer, ct_take_string(&feature.cursor));
        }
        ct_write_text(writer, "\n");
        free(feature.bytes);
    }
    if (capture->events.count > 0)
        ct_writef(writer, "  records        %" PRIu64 "\n\nEvents\n", container->perf.record_count);
    CT_EACH (event, capture->events) {
        ct_writef(writer, "  %s", event->name);
        ct_write_attr_text(writer, &event->attr);
        ct_write_text(writer, "\n");
    }
    return true;
}

void ct_write_units(struct ct_writer *writer, const struct ct_trace_layout *layout)
{
    CT_EACH (unit, layout->units) {
        ct_writef(writer, "  CPU %-3d %-5s ID 0x%02x ", unit->cpu, ct_protocol_name(unit->protocol),
                  unit->trace_id);
        if (ct_unit_is_riscv(unit))
            ct_write_encoder(writer, unit);
        else if (unit->protocol < CT_PROTOCOL_ETM4)
            ct_writef(writer, " ETMCR=0x%x ETMIDR=0x%x ETMCCER=0x%x", unit->etmcr, unit->etmidr,
                      unit->etmccer);
        else
            ct_writef(
                writer,
                " TRCCONFIGR=0x%x TRCIDR0=0x%x TRCIDR1=0x%x TRCIDR2=0x%x TRCIDR8=0x%x TRCAUTHSTATUS=0x%x",
                unit->trcconfigr, unit->trcidr0, unit->trcidr1, unit->trcidr2, unit->trcidr8,
                unit->trcauthstatus);
        if (unit->protocol == CT_PROTOCOL_ETE)
            ct_writef(writer, " TRCDEVARCH=0x%x", unit->trcdevarch);
        ct_write_text(writer, unit->virtual_timestamps ? " TS_SOURCE=1\n" : "\n");
    }
}

static void write_trace(struct ct_writer *writer, const struct ct_capture *capture)
{
    const struct ct_trace_layout *layout = &capture->layout;
    const struct ct_perf_file *perf = &ct_container_of(capture)->perf;
    ct_write_text(writer, "\nTrace\n");
    if (capture->other_trace)
        ct_writef(writer, "  %s trace, which is not decoded\n", capture->other_trace);
    if (layout->units.count == 0) {
        ct_write_text(writer, "  no CoreSight instruction trace\n");
        return;
    }
    uint64_t bytes[CT_FRAMING_TPIU + 1] = {0};
    CT_EACH (buffer, layout->buffers)
        bytes[layout->streams.items[buffer->stream].framing] +=
            buffer->stream && layout->extra_passes ? 0 : buffer->size;
    if (capture->events.count > 0)
        ct_writef(writer, "  recorded       %s%s\n  metadata       version %" PRIu64 "\n",
                  capture->has_aux_samples ? "inside samples"
                  : layout->per_thread     ? "per thread"
                                           : "per CPU",
                  perf->is_snapshot_mode ? ", in snapshot mode" : "", perf->metadata_version);
    if (!capture->has_aux_samples)
        ct_writef(writer, "  buffers        %zu\n", layout->buffers.count);
    for (size_t framing = 0; framing < CT_LENGTH(bytes); framing++)
        if (bytes[framing])
            ct_writef(writer, "  bytes          %" PRIu64 ", %s\n", bytes[framing],
                      ct_framing_name((enum ct_framing)framing));
    ct_write_text(writer, "\nTrace units\n");
    ct_write_units(writer, layout);
}

bool ct_write_info(struct ct_writer *writer, struct ct_trace *trace, struct ct_error *error)
{
    bool done = write_origin(writer, trace->capture, error);
    write_trace(writer, trace->capture);
    ct_write_text(writer, "\nBinaries\n");
    for (size_t i = 0; i < ct_machine_binary_count(trace->machine) && !writer->failed; i++)
        if (ct_machine_binary(trace->machine, i)->has_code)
            ct_write_binary_status(writer, ct_machine_binary(trace->machine, i));
    return done;
}
