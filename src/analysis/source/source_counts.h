/* A binary's counts as a compiler wants them: by function, inline chain and line within the function. */
#ifndef CT_ANALYSIS_SOURCE_SOURCE_COUNTS_H
#define CT_ANALYSIS_SOURCE_SOURCE_COUNTS_H

#include "analysis/counts/counts.h"

/* They differ in names, in discriminators and in which branches are calls. */
enum ct_compiler { CT_FOR_LLVM, CT_FOR_GCC };

/* A place in a function. */
struct ct_position {
    uint32_t function; /* an index into `functions` */
    uint32_t offset;   /* lines after the function's declaration, modulo 65536 */
    uint32_t discriminator;
    uint32_t name; /* the number of the name of what is inlined or called there; 0 for the line itself */
};

#define CT_NO_FUNCTION UINT32_MAX

struct ct_call_count {
    struct ct_position at;
    const char *callee;
    uint64_t count;
};

struct ct_line_count {
    struct ct_position at;
    uint64_t count;                    /* of its most frequent instruction */
    const struct ct_call_count *calls; /* the most frequent first */
    size_t call_count;
};

/* All out-of-line functions of one name, or all copies of one that were inlined at one place. */
struct ct_function_count {
    struct ct_position at; /* CT_NO_FUNCTION if it is out of line */
    const char *name;      /* printable */
    uint64_t total;        /* bytes of code executed, with what it inlines */
    uint64_t entries;
    uint64_t checksum;                 /* with probes */
    bool was_inlined;                  /* with contexts */
    const struct ct_line_count *lines; /* in order, with those that never ran */
    size_t line_count;
    const struct ct_function_count *const *inlinees; /* in order */
    size_t inlinee_count;
};

struct ct_source_counts {
    const struct ct_function_count *const *roots; /* the out-of-line functions that ran, the hottest first */
    size_t root_count;
    struct ct_names names;             /* number 0 is empty */
    uint64_t attributed, instructions; /* how many of those executed have a source line */
    struct {
        uint64_t address, count;
    } hottest_bare;         /* the symbol, or stretch without one, that ran the most of the others */
    bool is_flow_sensitive; /* its discriminators are whole, and not only their base */
    unsigned gcc_version;   /* the major version that it is for; 0 if it is not known */
    bool has_probes, has_contexts;
    struct ct_table functions, lines, calls; /* private */
    const struct ct_function_count **order;
};

/* What an instruction that ran counts towards. */
struct ct_source_mark {
    uint64_t address;
    struct ct_position at;
    uint32_t copies; /* how many times each pass counts */
    bool is_call;    /* of a probe */
};

/* An edge that enters a function. */
struct ct_marked_call {
    uint64_t from, to;
    uint32_t callee; /* an index into `functions` */
};

/* How a flat profile came about, so that its counts can be told apart by context. */
struct ct_source_marks {
    CT_VEC(struct ct_source_mark) places;
    struct ct_table calls; /* of ct_marked_call */
};

/* COUNTS has its `binary`. Fails with CT_ERROR_EMPTY or CT_ERROR_UNSUPPORTED if its debug information cannot
 * give a profile. Clear the result either way. MARKS may be NULL. */
bool ct_source_counts_build(struct ct_source_counts *result, const struct ct_binary_counts *counts,
                            enum ct_compiler compiler, struct ct_source_marks *marks, struct ct_error *error);
/* The same for that major version of GCC, or with 0 for the one that built most of what ran. */
bool ct_gcc_counts_build(struct ct_source_counts *result, const struct ct_binary_counts *counts,
                         unsigned version, struct ct_error *error);
void ct_source_counts_clear(struct ct_source_counts *counts);

static inline struct ct_function_count *ct_source_function(const struct ct_source_counts *counts,
                                                           uint32_t index)
{
    return (struct ct_function_count *)counts->functions.entries + index;
}

/* The rest is for builders. When memory runs out, each returns false or CT_NO_FUNCTION. Names are from
 * `names`. */

bool ct_source_counts_start(struct ct_source_counts *counts);

/* The index of the function that is at AT, which is added if it was absent. */
uint32_t ct_source_counts_function(struct ct_source_counts *counts, struct ct_position at, const char *name);

bool ct_source_counts_add_line(struct ct_source_counts *counts, struct ct_position at, uint64_t count);
bool ct_source_counts_add_call(struct ct_source_counts *counts, struct ct_position at, const char *callee,
                               uint64_t count);

/* These do nothing if MARKS is NULL. */
bool ct_source_mark(struct ct_source_marks *marks, struct ct_source_mark mark);
bool ct_source_mark_call(struct ct_source_marks *marks, const struct ct_count *edge, uint32_t callee);

/* The last step: sorts the tables and links them into a tree. */
bool ct_source_counts_link(struct ct_source_counts *counts, enum ct_compiler compiler);

#endif
