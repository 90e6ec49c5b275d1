#include "cli.h"

#include <inttypes.h>
#include <stdio.h>

static bool json;

struct total {
    const char *key, *label;
    uint64_t value;
};

static void print_json(const struct total *rows, const uint64_t *causes)
{
    puts("{");
    for (; rows->key; rows++)
        printf("  \"%s\": %" PRIu64 ",\n", rows->key, rows->value);
    printf("  \"gaps_by_cause\": {");
    for (enum ct_gap_cause cause = 0; cause < CT_GAP_CAUSES; cause++)
        printf("%s\"%s\": %" PRIu64, cause ? ", " : "", ct_gap_cause_name(cause), causes[cause]);
    puts("}\n}");
}

static void print_row(uint64_t value, const char *prefix, const char *label)
{
    char text[32], *start = text + sizeof text - 1;
    *start = 0;
    for (int digits = 0; value || digits == 0; digits++, value /= 10) {
        if (digits && digits % 3 == 0)
            *--start = ',';
        *--start = (char)('0' + value % 10);
    }
    printf("%18s  %s%s\n", start, prefix, label);
}

static void print_text(const struct total *rows, const uint64_t *causes)
{
    for (; rows->key; rows++)
        print_row(rows->value, "", rows->label);
    for (enum ct_gap_cause cause = 0; cause < CT_GAP_CAUSES; cause++)
        if (causes[cause])
            print_row(causes[cause], "  ", ct_gap_cause_name(cause));
}

static bool print_totals(struct ct_trace *trace, struct ct_error *error)
{
    struct ct_totals totals = {0};
    bool done = ct_trace_totals(trace, &totals, error);
    /* What was lost explains a failure, so it is printed even then. */
    if (!done && totals.trace_bytes == 0)
        return false;
    const struct total rows[] = {
        {"trace_bytes", "bytes of trace", totals.trace_bytes},
        {"instructions", "instructions", totals.instructions},
        {"taken_branches", "taken branches", totals.taken_branches},
        {"exceptions", "exceptions", totals.exceptions},
        {"cycles", "cycles counted", totals.cycles},
        {"undecoded_bytes", "undecoded bytes", totals.undecoded_bytes},
        {"missing_binaries", "missing binaries", totals.missing_binaries},
        {"gaps", "gaps", totals.gaps},
        {0},
    };
    (json ? print_json : print_text)(rows, totals.gaps_by_cause);
    return done;
}

static int run(void)
{
    return cli_with_trace(print_totals);
}

static struct cli_command stat_command = {
    .name = "stat",
    .summary = "Decode everything and print totals",
    .description =
        "Counts the instructions, taken branches and exceptions in the trace, and what could not be "
        "decoded. It is the quickest way to learn whether a capture is sound and its binaries are found.",
    .options =
        (const struct cli_option[]){
            {"json", 0, NULL, "Print one JSON object", .flag = &json},
            {0},
        },
    .examples =
        (const struct cli_example[]){
            {"stat -i perf.data", "Print the totals"},
            {"stat --json --strict", "Print them for a program, and fail if anything was lost"},
            {0},
        },
    .single_pass = true,
    .run = run,
};

CLI_COMMAND(stat_command)
