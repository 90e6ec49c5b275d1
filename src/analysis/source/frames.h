/* Addresses as the named places that stacks and tables are made of. Equal places get one small number. */
#ifndef CT_ANALYSIS_SOURCE_FRAMES_H
#define CT_ANALYSIS_SOURCE_FRAMES_H

#include "analysis/source/filter.h"
#include "symbols/symbols.h"

#define CT_NONE UINT32_MAX

/* What tells one place from another, beside its function. */
struct ct_frame_detail {
    bool inlines;
    bool lines;
    bool addresses;
    bool addresses_without_lines; /* where `lines` finds none */
    /* Code without a symbol is told by address, as perf has it, and not by the functions of the unwind table.
     */
    bool bare_addresses;
    /* Code of no known function counts as one function from wherever it is entered. That suits a call stack;
     * otherwise each of its addresses stands alone. */
    bool entry_addresses;
    bool short_names; /* see ct_shorten_name() */
};

struct ct_frame_key {
    struct ct_binary *binary; /* NULL outside every mapping */
    uint64_t entry;           /* the out-of-line function's, in the binary's own addresses */
    uint64_t address;         /* 0 unless the detail asks for it */
    const char *name;         /* of the function, inlined or not; "BINARY+0xENTRY" if it has none */
    const char *file;         /* NULL if unknown or not asked for */
    uint32_t line;
    uint32_t outer; /* the frame that it is inlined in, or CT_NONE */
};

/* All its text is printable, and interned in the frames' `names`. */
struct ct_frame {
    struct ct_frame_key key;
    const char *function; /* the name of the out-of-line function */
    const char *binary_name;
    uint32_t function_number; /* of the out-of-line function, or of a whole stretch of unknown code */
    uint16_t depth;           /* how many frames it is inlined in */
    char level; /* as perf marks a symbol: '.' for user code, 'k' for the kernel, 'u' and 'g' in a guest */
    bool has_symbol;
    bool is_vague; /* it is named by where it was entered, and lasts until its function number changes */
    bool excluded; /* by the filter's binaries or symbols */
};

enum { CT_INLINE_LIMIT = 128 }; /* frames at one address */

/* Run-time addresses that all have one innermost frame. */
struct ct_site {
    uint64_t start, end;
    uint32_t frame;
    bool is_entry; /* the address that was asked for is the first of its function */
};

struct ct_recent_site {
    const struct ct_space *space;
    uint64_t address;
    struct ct_site site;
};

enum { CT_RECENT_SITE_BITS = 14 };

struct ct_frames {
    struct ct_frame_detail detail;
    const struct ct_filter *filter;
    struct ct_names names;
    struct ct_table all;       /* of ct_frame */
    struct ct_table sites;     /* by binary and its own address */
    struct ct_table functions; /* their numbers */
    struct ct_table labels;
    struct ct_table texts;   /* by the address of a binary's own string */
    struct ct_table callers; /* the frame that each inlined scope is in */
    struct ct_recent_site recent[1 << CT_RECENT_SITE_BITS];
};

/* NULL when memory runs out. */
struct ct_frames *ct_frames_create(struct ct_frame_detail detail, const struct ct_filter *filter);
void ct_frames_destroy(struct ct_frames *frames);

static inline const struct ct_frame *ct_frame(const struct ct_frames *frames, uint32_t number)
{
    return (const struct ct_frame *)frames->all.entries + number;
}

const struct ct_site *ct_frames_look_up(struct ct_frames *frames, const struct ct_space *space,
                                        uint64_t address, struct ct_recent_site *recent);

/* Valid until the next call. NULL when memory runs out. */
static inline const struct ct_site *ct_frames_find(struct ct_frames *frames, const struct ct_space *space,
                                                   uint64_t address)
{
    uint64_t hash = (address ^ (uintptr_t)space) * 0x9e3779b97f4a7c15ULL;
    struct ct_recent_site *recent = &frames->recent[hash >> (64 - CT_RECENT_SITE_BITS)];
    if (recent->address == address && recent->space == space)
        return &recent->site;
    return ct_frames_look_up(frames, space, address, recent);
}

/* Formats, makes printable and interns. NULL when memory runs out. */
CT_PRINTF(2, 3) const char *ct_frames_text(struct ct_frames *frames, const char *format, ...);

/* An interned NAME as "[LEVEL] NAME (inlined)", less what is 0 or false. NULL when memory runs out. */
const char *ct_frames_label(struct ct_frames *frames, char level, const char *name, bool inlined);

/* A thread's comm, or perf's ":TID" if it has none, interned. */
const char *ct_frames_comm(struct ct_frames *frames, const struct ct_thread_view *thread);

/* Steps *ADDRESS over the instructions that start before END, and returns how many there are. */
uint64_t ct_step_instructions(const struct ct_space *space, uint8_t isa, uint64_t *address, uint64_t end);

#endif
