/* Where a capture's CoreSight trace lies and how it was recorded, whatever the container. */
#ifndef CT_CAPTURE_TRACE_LAYOUT_H
#define CT_CAPTURE_TRACE_LAYOUT_H

#include "base/vec.h"

#include <stdint.h>

enum ct_protocol {
    CT_PROTOCOL_ETM3,
    CT_PROTOCOL_PTM,
    CT_PROTOCOL_ETM4,
    CT_PROTOCOL_ETE,
    CT_PROTOCOL_NTRACE,
    CT_PROTOCOL_ETRACE
};
enum ct_core_profile { CT_CORE_A, CT_CORE_R, CT_CORE_M };

/* What TRCCONFIGR, and for ETMv3 and PTM ETMCR, turn on. */
enum {
    CT_CONFIG_LOADS_AND_STORES = 3 << 1,
    CT_CONFIG_BROADCAST = 1 << 3,
    CT_CONFIG_CYCLE_COUNTS = 1 << 4,
    CT_CONFIG_VMIDS = 1 << 7 | 1 << 15,
    CT_CONFIG_CONDITIONALS = 7 << 8,
    CT_CONFIG_TIMESTAMPS = 1 << 11,
    CT_CONFIG_RETURN_STACK = 1 << 12,
    CT_ETMCR_CYCLE_COUNTS = 1 << 12,
    CT_ETMCR_TIMESTAMPS = 1 << 28,
};

enum ct_encapsulation { CT_ENCAPSULATION_STANDARD, CT_ENCAPSULATION_REFERENCE, CT_ENCAPSULATION_ESP32 };

/* A RISC-V trace encoder's parameters. */
struct ct_encoder {
    uint8_t encapsulation; /* of E-Trace */
    uint8_t source_bits, address_bits;
    bool has_timestamps;
    uint16_t source;      /* the one that the unit stands for */
    bool is_first_source; /* so it answers for the bytes that belong to none */
    /* N-Trace: */
    bool extends_addresses;
    bool is_sifive; /* a timestamp is an XOR with the one before, and not a difference */
    /* E-Trace: */
    uint8_t dropped_bits, privilege_bits, cause_bits, context_bits, time_bits;
    uint8_t timestamp_bits; /* in the encapsulation */
    bool has_full_addresses;
    bool has_old_packets; /* those of version 1.0, on the first ESP32 chips with trace */
    bool is_plain;        /* the payload follows a header of `usual_header` plus its length */
    uint8_t usual_header;
};

/* One CPU's trace unit. */
struct ct_trace_unit {
    enum ct_protocol protocol;
    enum ct_core_profile profile;
    uint8_t architecture; /* 7, 8 or 9; 0 if it was not recorded */
    uint8_t trace_id;     /* 0 if unknown, which only raw trace allows */
    int32_t cpu;
    bool virtual_timestamps; /* they count the clock that TIME_CONV describes */
    uint32_t trcconfigr, trcidr0, trcidr1, trcidr2, trcidr8, trcauthstatus, trcdevarch; /* ETMv4 and ETE */
    uint32_t etmcr, etmccer, etmidr;                                                    /* ETMv3 and PTM */
    struct ct_encoder encoder;
};

static inline bool ct_unit_is_riscv(const struct ct_trace_unit *unit)
{
    return unit->protocol >= CT_PROTOCOL_NTRACE;
}

enum ct_framing {
    CT_FRAMING_RAW,    /* one unit's packets */
    CT_FRAMING_FRAMES, /* 16-byte formatter frames from the first byte on, as ETR and ETB write them */
    CT_FRAMING_TPIU,   /* frames that start after a sync word, with more sync words among them */
};

enum { CT_TRACE_IDS = 128, CT_FRAME_SIZE = 16, CT_NO_UNIT = -1 };

static inline bool ct_is_trace_id(uint64_t id)
{
    return id > 0 && id < 0x70;
}

/* A sequence of buffers from one sink, in the order they were written. */
struct ct_stream {
    enum ct_framing framing;
    int32_t raw_unit;                 /* for raw trace, an index into the units */
    int32_t unit_by_id[CT_TRACE_IDS]; /* for frames; CT_NO_UNIT for an ID that is not instruction trace */
};

/* Trace that is decoded from a reset decoder: one AUX record's bytes, or one snapshot buffer. */
struct ct_buffer {
    uint64_t size;
    uint64_t file_offset; /* of its first byte, for messages and dumps */
    uint64_t moment;      /* of its AUX record, which is written when the buffer ends */
    uint64_t since;       /* the moment of the AUX record before that in its ring, or 0 */
    uint64_t time;        /* of its AUX record, or 0 */
    uint32_t stream;
    int32_t cpu, pid, tid;      /* from its AUX record or its buffer; -1 if unknown */
    bool lost_before : 1;       /* the recording lost trace just before it */
    bool lost_after : 1;        /* or just after it */
    bool is_last_of_stream : 1; /* in a pipe, false for one whose stream fell silent long before the end */
    uint16_t part;              /* these two are private to the capture: where the bytes are */
    uint32_t first_extent;
};

/* Units and streams keep their indexes from round to round. The rest describes the present round. */
struct ct_trace_layout {
    CT_VEC(struct ct_trace_unit) units;
    CT_VEC(struct ct_stream) streams;
    CT_VEC(struct ct_buffer) buffers; /* none is empty; in order of moment, then as in the file */
    uint64_t trace_bytes;
    uint32_t extra_passes; /* RISC-V sources share their bytes, which are a buffer for each, and counted so */
    uint64_t bare_losses;  /* places where trace was lost with no buffer of the round beside them */
    uint64_t horizon;    /* no later round has records or trace before this moment; UINT64_MAX in the last */
    bool is_overwritten; /* buffers are what was left of rings, so they start anywhere */
    bool is_cpu_wide;    /* the CPUs traced whatever ran on them */
    bool per_thread;     /* buffers belong to threads, not CPUs */
};

#endif
