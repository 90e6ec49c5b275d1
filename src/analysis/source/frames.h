/* Addresses as the named places that stacks and tables are made of. Equal places get one small number. */
#ifndef CT_ANALYSIS_SOURCE_FRAMES_H
#define CT_ANALYSIS_SOURCE_FRAMES_H

#include "analysis/source/filter.h"
#include "analysis/source/provenance.h"

#define CT_NONE UINT32_MAX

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
    uint16_t depth; /* how many frames it is inlined in */
    char level; /* as perf marks a symbol: '.' for user code, 'k' for the kernel, 'u' and 'g' in a guest */
    bool has_symbol;
    bool excluded; /* by the filter's binaries or symbols */
};

enum { CT_INLINE_LIMIT = 128 }; /* frames at one address */

/* Run-time addresses up to `end` that all have one innermost frame. */
struct ct_frame_span {
    uint64_t end;
    uint32_t frame; /* CT_NONE when memory runs out */
};

struct ct_recent_frame {
    const struct ct_space *space;
    uint64_t address;
    uint32_t frame;
};

enum { CT_RECENT_FRAME_BITS = 14 };

struct ct_frames {
    struct ct_frame_detail detail;
    const struct ct_filter *filter;
    struct ct_names names;
    struct ct_table all;   /* of ct_frame */
    struct ct_table spans; /* by binary and its own address */
    struct ct_table labels;
    struct ct_table texts;                                    /* by the address of a binary's own string */
    struct ct_table callers;                                  /* the frame that each inlined scope is in */
    struct ct_recent_frame recent[1 << CT_RECENT_FRAME_BITS]; /* empty it when address spaces change */
};

/* NULL when memory runs out. */
struct ct_frames *ct_frames_create(struct ct_frame_detail detail, const struct ct_filter *filter);
void ct_frames_destroy(struct ct_frames *frames);

static inline const struct ct_frame *ct_frame(const struct ct_frames *frames, uint32_t number)
{
    return (const struct ct_frame *)frames->all.entries + number;
}

/* MAPPING holds ADDRESS, or is NULL. */
struct ct_frame_span ct_frames_look_up(struct ct_frames *frames, const struct ct_mapping *mapping,
                                       uint64_t address);

/* CT_NONE when memory runs out. */
static inline uint32_t ct_frames_find(struct ct_frames *frames, const struct ct_space *space,
                                      uint64_t address)
{
    uint64_t hash = (address ^ (uintptr_t)space) * 0x9e3779b97f4a7c15ULL;
    struct ct_recent_frame *recent = &frames->recent[hash >> (64 - CT_RECENT_FRAME_BITS)];
    if (recent->address != address || recent->space != space)
        *recent = (struct ct_recent_frame){
            space, address, ct_frames_look_up(frames, ct_space_find(space, address), address).frame};
    return recent->frame;
}

/* Formats, makes printable and interns. NULL when memory runs out. */
CT_PRINTF(2, 3) const char *ct_frames_text(struct ct_frames *frames, const char *format, ...);

/* An interned NAME as "[LEVEL] NAME (inlined)", less what is 0 or false. NULL when memory runs out. */
const char *ct_frames_label(struct ct_frames *frames, char level, const char *name, bool inlined);

/* A thread's comm, or perf's ":TID" if it has none, interned. */
const char *ct_frames_comm(struct ct_frames *frames, const struct ct_thread_view *thread);

#endif
