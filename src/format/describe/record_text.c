#include "format/describe/record_text.h"

#include "base/text.h"
#include "capture/perf/file.h"
#include "image/binary.h"

#include <inttypes.h>
#include <sys/mman.h>

const char *ct_record_type_name(uint32_t type)
{
    static const char kernel[][20] = {"UNKNOWN",
                                      "MMAP",
                                      "LOST",
                                      "COMM",
                                      "EXIT",
                                      "THROTTLE",
                                      "UNTHROTTLE",
                                      "FORK",
                                      "READ",
                                      "SAMPLE",
                                      "MMAP2",
                                      "AUX",
                                      "ITRACE_START",
                                      "LOST_SAMPLES",
                                      "SWITCH",
                                      "SWITCH_CPU_WIDE",
                                      "NAMESPACES",
                                      "KSYMBOL",
                                      "BPF_EVENT",
                                      "CGROUP",
                                      "TEXT_POKE",
                                      "AUX_OUTPUT_HW_ID",
                                      "CALLCHAIN_DEFERRED"};
    static const char user[][16] = {
        "ATTR",          "EVENT_TYPE",  "TRACING_DATA",   "BUILD_ID",   "FINISHED_ROUND", "ID_INDEX",
        "AUXTRACE_INFO", "AUXTRACE",    "AUXTRACE_ERROR", "THREAD_MAP", "CPU_MAP",        "STAT_CONFIG",
        "STAT",          "STAT_ROUND",  "EVENT_UPDATE",   "TIME_CONV",  "FEATURE",        "COMPRESSED",
        "FINISHED_INIT", "COMPRESSED2", "BPF_METADATA"};
    uint32_t user_index = type - CT_PERF_RECORD_USER_TYPE_START;
    return user_index < CT_LENGTH(user) ? user[user_index] : kernel[type < CT_LENGTH(kernel) ? type : 0];
}

void ct_write_printable(struct ct_writer *writer, const char *text)
{
    char *out = ct_writer_reserve(writer, UINT16_MAX + 1);
    writer->at = mempcpy(out, text, strnlen(text, UINT16_MAX));
    *writer->at = '\0';
    ct_make_printable(out);
}

static void write_mapping(struct ct_writer *writer, const struct ct_record *record,
                          const struct ct_side_band *map)
{
    char id[CT_BUILD_ID_TEXT];
    ct_writef(writer, " %d/%d: [%#" PRIx64 "(%#" PRIx64 ") @ %#" PRIx64, map->pid, map->tid, map->start,
              map->size, map->file_offset);
    if (record->type == CT_PERF_RECORD_MMAP) {
        ct_write_text(writer, map->executable ? "]: x " : "]: r ");
    } else {
        if (record->misc & CT_PERF_MISC_MMAP_BUILD_ID)
            ct_writef(writer, " <%s>", ct_build_id_text(&map->build_id, id));
        else
            ct_writef(writer, " %02x:%02x %" PRIu64 " %" PRIu64, map->major, map->minor, map->inode,
                      map->inode_generation);
        ct_writef(writer, "]: %c%c%c%c ", map->protection & PROT_READ ? 'r' : '-',
                  map->protection & PROT_WRITE ? 'w' : '-', map->protection & PROT_EXEC ? 'x' : '-',
                  map->flags & MAP_SHARED ? 's' : 'p');
    }
    ct_write_printable(writer, map->text);
}

static void write_side_band(struct ct_writer *writer, const struct ct_record *record,
                            const struct ct_side_band *body)
{
    if (record->type == CT_PERF_RECORD_COMM) {
        ct_write_text(writer, body->is_exec ? " exec: " : ": ");
        ct_write_printable(writer, body->text);
        ct_writef(writer, ":%d/%d", body->pid, body->tid);
    } else if (record->type == CT_PERF_RECORD_FORK || record->type == CT_PERF_RECORD_EXIT) {
        ct_writef(writer, "(%d:%d):(%d:%d)", body->pid, body->tid, body->parent_pid, body->parent_tid);
    } else if (record->type == CT_PERF_RECORD_ITRACE_START) {
        ct_writef(writer, " pid: %d tid: %d", body->pid, body->tid);
    } else {
        write_mapping(writer, record, body);
    }
}

static void write_switch(struct ct_writer *writer, const struct ct_record *record, uint64_t other)
{
    bool is_out = record->misc & CT_PERF_MISC_SWITCH_OUT;
    ct_writef(writer, " %-11s",
              !is_out                                          ? "IN"
              : record->misc & CT_PERF_MISC_SWITCH_OUT_PREEMPT ? "OUT preempt"
                                                               : "OUT");
    if (record->type == CT_PERF_RECORD_SWITCH_CPU_WIDE)
        ct_writef(writer, "  %s pid/tid: %5d/%-5d", is_out ? "next" : "prev", (int32_t)other,
                  (int32_t)(other >> 32));
}

static void write_aux(struct ct_writer *writer, const uint64_t *words)
{
    uint64_t flags = words[2];
    ct_writef(writer, " offset: %#" PRIx64 " size: %#" PRIx64 " flags: %#" PRIx64 " [%s%s%s%s]", words[0],
              words[1], flags, flags & CT_AUX_TRUNCATED ? "T" : "", flags & CT_AUX_OVERWRITE ? "O" : "",
              flags & CT_AUX_PARTIAL ? "P" : "", flags & CT_AUX_COLLISION ? "C" : "");
}

/* The records that are a few numbers, and perhaps a name. */
static void write_numbers(struct ct_writer *writer, const struct ct_record *record)
{
    uint64_t words[5] = {0};
    struct ct_cursor body = ct_record_body(record);
    memcpy(words, body.at, CT_MIN(ct_cursor_left(&body), sizeof words));
    switch (record->type) {
    case CT_PERF_RECORD_SWITCH:
    case CT_PERF_RECORD_SWITCH_CPU_WIDE:
        write_switch(writer, record, words[0]);
        break;
    case CT_PERF_RECORD_LOST:
        ct_writef(writer, " lost %" PRIu64, words[1]);
        break;
    case CT_PERF_RECORD_LOST_SAMPLES:
        ct_writef(writer, " lost %" PRIu64, words[0]);
        break;
    case CT_PERF_RECORD_AUX:
        write_aux(writer, words);
        break;
    case CT_PERF_RECORD_AUX_OUTPUT_HW_ID:
        ct_writef(writer, " hw_id: %#" PRIx64, words[0]);
        break;
    case CT_PERF_RECORD_AUXTRACE_INFO:
        ct_writef(writer, " type: %u", (uint32_t)words[0]);
        break;
    case CT_PERF_RECORD_AUXTRACE:
        ct_writef(
            writer, " size: %#" PRIx64 "  offset: %#" PRIx64 "  ref: %#" PRIx64 "  idx: %u  tid: %d  cpu: %d",
            words[0], words[1], words[2], (uint32_t)words[3], (int32_t)(words[3] >> 32), (int32_t)words[4]);
        break;
    case CT_PERF_RECORD_TIME_CONV:
        ct_writef(writer,
                  " shift: %" PRIu64 " multiplier: %" PRIu64 " zero: %" PRIu64 " cycles: %" PRIu64
                  " mask: %#" PRIx64,
                  words[0], words[1], words[2], words[3], words[4]);
        break;
    case CT_PERF_RECORD_KSYMBOL:
        ct_writef(writer, " addr %" PRIx64 " len %u type %u flags 0x%x name ", words[0], (uint32_t)words[1],
                  (uint16_t)(words[1] >> 32), (uint16_t)(words[1] >> 48));
        ct_take(&body, 2 * sizeof *words);
        ct_write_printable(writer, (const char *)body.at);
        break;
    default:
        break;
    }
}

void ct_write_record_text(struct ct_writer *writer, const struct ct_record *record)
{
    struct ct_side_band side_band;
    struct ct_sample sample;
    ct_writef(writer, "PERF_RECORD_%s", ct_record_type_name(record->type));
    if (ct_record_side_band(record, &side_band))
        write_side_band(writer, record, &side_band);
    else if (ct_record_sample(record, &sample))
        ct_writef(writer, "(IP, 0x%x): %d/%d: %#" PRIx64 " period: %" PRIu64 " addr: %#" PRIx64, record->misc,
                  sample.pid, sample.tid, sample.ip, sample.period, sample.addr);
    else
        write_numbers(writer, record);
    ct_write_text(writer, "\n");
}
