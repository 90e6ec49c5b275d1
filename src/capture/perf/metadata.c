#include "capture/perf/metadata.h"

#include <elf.h>
#include <inttypes.h>

#define MAGIC_ETM3 UINT64_C(0x3030303030303030)
#define MAGIC_ETM4 UINT64_C(0x4040404040404040)
#define MAGIC_ETE UINT64_C(0x5050505050505050)

enum { KIND_CORESIGHT = 3, NEWEST_VERSION = 2, TIMESTAMP_SOURCE_VIRTUAL = 1, FAMILY_PTM = 3 };

/* The fewest parameters that each kind of block has, which is also what version 0 wrote. */
enum { ETM3_PARAMETERS = 4, ETM4_PARAMETERS = 7 };

static void take_registers(struct ct_cursor parameters, uint64_t magic, struct ct_trace_unit *unit)
{
    uint32_t control = (uint32_t)ct_take_u64(&parameters);
    uint8_t id = ct_take_u64(&parameters) % CT_TRACE_IDS;
    unit->trace_id = ct_is_trace_id(id) ? id : 0;
    if (magic == MAGIC_ETM3) {
        unit->etmcr = control;
        unit->etmccer = (uint32_t)ct_take_u64(&parameters);
        unit->etmidr = (uint32_t)ct_take_u64(&parameters);
        unit->protocol = (unit->etmidr >> 8 & 15) == FAMILY_PTM ? CT_PROTOCOL_PTM : CT_PROTOCOL_ETM3;
        return;
    }
    unit->protocol = magic == MAGIC_ETE ? CT_PROTOCOL_ETE : CT_PROTOCOL_ETM4;
    unit->trcconfigr = control;
    unit->trcidr0 = (uint32_t)ct_take_u64(&parameters);
    unit->trcidr1 = (uint32_t)ct_take_u64(&parameters);
    unit->trcidr2 = (uint32_t)ct_take_u64(&parameters);
    unit->trcidr8 = (uint32_t)ct_take_u64(&parameters);
    unit->trcauthstatus = (uint32_t)ct_take_u64(&parameters);
    if (magic == MAGIC_ETE)
        unit->trcdevarch = (uint32_t)ct_take_u64(&parameters);
    unit->virtual_timestamps = ct_take_u64(&parameters) == TIMESTAMP_SOURCE_VIRTUAL;
}

static bool fail_damaged(const struct ct_container_state *self, struct ct_error *error)
{
    return ct_fail(error, CT_ERROR_FORMAT, "%s has damaged CoreSight metadata; copy or record it again",
                   self->capture.path);
}

static bool take_unit(struct ct_container_state *self, struct ct_cursor *body, struct ct_error *error)
{
    uint64_t magic = ct_take_u64(body), cpu = ct_take_u64(body);
    if (!body->overrun && magic != MAGIC_ETM3 && magic != MAGIC_ETM4 && magic != MAGIC_ETE)
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "%s describes an unknown kind of trace unit (magic 0x%016" PRIx64
                       "); it is damaged, or needs a newer coretrail",
                       self->capture.path, magic);
    uint64_t least = magic == MAGIC_ETM3 ? ETM3_PARAMETERS : ETM4_PARAMETERS;
    uint64_t count = self->perf.metadata_version > 0 ? ct_take_u64(body) : least;
    const uint8_t *parameters = ct_take_array(body, count, sizeof(uint64_t));
    if (body->overrun || count < least || cpu > INT32_MAX)
        return fail_damaged(self, error);
    struct ct_trace_unit unit = {.cpu = (int32_t)cpu};
    take_registers(ct_cursor_over(parameters, count * sizeof(uint64_t)), magic, &unit);
    if (!self->capture.machine)
        self->capture.machine = magic == MAGIC_ETM3 ? EM_ARM : EM_AARCH64;
    return CT_PUSH(self->capture.layout.units, unit) || ct_fail_memory(error);
}

static const char *name_of_kind(uint32_t kind)
{
    static const char *const names[] = {[1] = "Intel PT",    [2] = "Intel BTS",     [4] = "Arm SPE",
                                        [5] = "s390 CPUMSF", [6] = "HiSilicon PTT", [7] = "POWER DTL"};
    return kind < CT_LENGTH(names) && names[kind] ? names[kind] : "an unknown kind of";
}

/* RISC-V's kind has no number yet, so it is known by the PMU of an event. */
static bool name_other_trace(struct ct_capture *capture, uint32_t kind, struct ct_error *error)
{
    struct ct_feature pmus;
    if (!ct_perf_feature(capture, CT_PERF_FEATURE_PMU_MAPPINGS, &pmus, error))
        return false;
    capture->other_trace = name_of_kind(kind);
    for (uint32_t count = ct_take_u32(&pmus.cursor); count && !pmus.cursor.overrun; count--) {
        uint32_t type = ct_take_u32(&pmus.cursor);
        const char *name = ct_take_string(&pmus.cursor);
        if (strcmp(name, "gtrace") != 0 && strcmp(name, "rvtrace") != 0)
            continue;
        CT_EACH (event, capture->events)
            if (event->attr.type == type)
                capture->other_trace = "RISC-V gtrace (decoded only as a bare buffer, with `raw.protocol`)";
    }
    free(pmus.bytes);
    return true;
}

bool ct_note_auxtrace_info(struct ct_container_state *self, const struct ct_record *record,
                           struct ct_error *error)
{
    struct ct_cursor body = ct_record_body(record);
    uint32_t kind = (uint32_t)ct_take_u64(&body);
    if (kind != KIND_CORESIGHT)
        return name_other_trace(&self->capture, kind, error);
    if (self->capture.layout.units.count > 0)
        return true;

    self->perf.metadata_version = ct_take_u64(&body);
    uint32_t unit_count = ct_take_u32(&body), event_type = ct_take_u32(&body);
    self->perf.is_snapshot_mode = ct_take_u64(&body);
    if (self->perf.metadata_version > NEWEST_VERSION)
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "%s has CoreSight metadata of unknown version %" PRIu64
                       "; it is damaged, or needs a newer coretrail",
                       self->capture.path, self->perf.metadata_version);
    if (unit_count == 0)
        return fail_damaged(self, error);
    CT_EACH (event, self->capture.events)
        event->is_trace = event->attr.type == event_type;
    for (uint32_t i = 0; i < unit_count; i++)
        if (!take_unit(self, &body, error))
            return false;
    return true;
}

void ct_note_time_conversion(struct ct_container_state *self, struct ct_cursor body)
{
    struct ct_time_conversion *clock = &self->capture.time_conversion;
    clock->shift = ct_take_u64(&body);
    clock->multiplier = ct_take_u64(&body);
    clock->zero = ct_take_u64(&body);
    self->capture.has_time_conversion = !body.overrun && clock->shift < 64 && clock->multiplier;
    uint64_t cycles = ct_take_u64(&body), mask = ct_take_u64(&body);
    bool counter_wraps = ct_take_u16(&body) >> 8;
    clock->cycles = counter_wraps ? cycles : 0;
    clock->mask = counter_wraps ? mask : UINT64_MAX;
}
