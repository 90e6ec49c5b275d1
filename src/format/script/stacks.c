/* Call chains and branch stacks. Each frame and each entry is a piece. */
#include "format/script/script.h"

/* A function that was inlined at SPOT: its name stands in for the symbol, and it has no binary of its own. */
static void add_inlined_frame(struct ct_script *script, struct ct_spot spot, const struct ct_scope *scope,
                              const struct ct_source_location *location, uint32_t fields)
{
    struct ct_pieces *pieces = &script->pieces;
    uint64_t offset;
    ct_piece_add_hex(pieces, "\t", spot.address, 16);
    if (fields & CT_FIELD_SYM) {
        ct_piece_add(pieces, " ");
        ct_piece_add(pieces, ct_binary_demangle(spot.mapping->binary, scope->linkage_name));
        if ((fields & CT_FIELD_SYMOFF) && ct_spot_symbol(spot, &offset))
            ct_piece_add_hex(pieces, "+0x", offset, 0);
    }
    if (fields & CT_FIELD_SRCLINE)
        ct_script_add_source(script, "\n  ", spot, location);
    ct_piece_add(pieces, " (inlined)\n");
}

static void add_frame(struct ct_script *script, struct ct_spot spot, uint32_t fields)
{
    const struct ct_source_location *location = NULL;
    uint64_t address;
    struct ct_source *source =
        script->options->no_inline || !ct_spot_symbol(spot, NULL) ? NULL : ct_spot_source(spot, &address);
    for (const struct ct_scope *scope = source ? ct_source_scope(source, address, NULL) : NULL;
         scope && scope->caller; scope = scope->caller) {
        add_inlined_frame(script, spot, scope, location, fields);
        location = &scope->call;
    }
    ct_script_add_address(script, "\t", spot, fields);
    if (fields & CT_FIELD_SRCLINE)
        ct_script_add_source(script, "\n  ", spot, location);
    ct_piece_add(&script->pieces, "\n");
}

void ct_script_write_chain(struct ct_script *script, const struct ct_sample *sample, uint32_t fields)
{
    ct_write_text(script->out, "\n");
    size_t left = script->max_stack;
    for (size_t i = 0; i < sample->callchain_count && left; i++) {
        uint64_t address = sample->callchain[i];
        if (address >= CT_PERF_CONTEXT_MAX)
            continue;
        left--;
        struct ct_piece_key key = {address, 0, ct_script_space_key(script, sample->space),
                                   ct_piece_details(CT_PIECE_FRAME, fields, 0)};
        const struct ct_text_piece *piece = ct_piece_find(&script->pieces, key);
        if (!piece) {
            ct_piece_begin(&script->pieces);
            add_frame(script, ct_spot_at(sample->space, address), fields);
            piece = ct_piece_keep(&script->pieces, key);
        }
        ct_piece_write(script->out, piece, 0, piece->length);
    }
}

static void add_end(struct ct_script *script, struct ct_spot spot, uint32_t fields)
{
    if (fields & CT_FIELD_BRSTACK)
        ct_piece_add_hex(&script->pieces, "0x", spot.address, 0);
    else if (fields & CT_FIELD_BRSTACKSYM)
        ct_script_add_symbol(script, spot, true);
    else
        ct_piece_add_hex(&script->pieces, "0x",
                         spot.mapping ? ct_mapping_offset(spot.mapping, spot.address) : spot.address, 0);
    ct_script_add_dso(script, spot, fields);
    ct_piece_add(&script->pieces, "/");
}

static const char *type_name(const struct ct_branch_entry *entry)
{
    static const char *const types[] = {"",         "COND", "UNCOND",  "IND",    "CALL",
                                        "IND_CALL", "RET",  "SYSCALL", "SYSRET", "COND_CALL",
                                        "COND_RET", "ERET", "IRQ",     "SERROR", "NO_TX"};
    static const char *const new_types[] = {"FAULT_ALGN", "FAULT_DATA", "FAULT_INST", "ARCH_1",
                                            "ARCH_2",     "ARCH_3",     "ARCH_4",     "ARCH_5"};
    enum ct_perf_branch_type type = ct_branch_entry_type(entry);
    unsigned new_type = ct_branch_entry_new_type(entry);
    return type != CT_PERF_BR_EXTEND_ABI     ? types[type]
           : new_type < CT_LENGTH(new_types) ? new_types[new_type]
                                             : "";
}

static void add_entry(struct ct_script *script, const struct ct_space *space,
                      const struct ct_branch_entry *entry, uint32_t fields)
{
    static const char *const speculation[] = {"-", "SPEC_WRONG_PATH", "NON_SPEC_CORRECT_PATH",
                                              "SPEC_CORRECT_PATH"};
    struct ct_pieces *pieces = &script->pieces;
    uint64_t flags = entry->flags;
    if ((fields & CT_FIELD_BRSTACK) || !(fields & CT_FIELD_BRSTACKSYM))
        ct_piece_add(pieces, " ");
    add_end(script, ct_spot_at(space, entry->from), fields);
    add_end(script, ct_spot_at(space, entry->to), fields);
    ct_piece_addf(pieces, "%s%s/%s/%s/%u/%s/%s ",
                  flags & CT_PERF_ENTRY_PREDICTED      ? "P"
                  : flags & CT_PERF_ENTRY_MISPREDICTED ? "M"
                                                       : "-",
                  flags & CT_PERF_ENTRY_NOT_TAKEN ? "N" : "", flags & CT_PERF_ENTRY_IN_TX ? "X" : "-",
                  flags & CT_PERF_ENTRY_ABORT ? "A" : "-", ct_branch_entry_cycles(entry), type_name(entry),
                  speculation[ct_branch_entry_speculation(entry)]);
}

void ct_script_write_branch_stack(struct ct_script *script, const struct ct_sample *sample, uint32_t fields)
{
    /* Bare addresses read the same in every process. */
    uint64_t space = (fields & CT_FIELD_BRSTACK) && !(fields & CT_FIELD_DSO)
                         ? 0
                         : ct_script_space_key(script, sample->space);
    for (size_t i = 0; i < sample->branch_count; i++) {
        const struct ct_branch_entry *entry = &sample->branches[i];
        uint32_t printed_flags = (uint32_t)(entry->flags & ((1U << CT_PERF_ENTRY_PRIVILEGE_SHIFT) - 1)) |
                                 (entry->flags & CT_PERF_ENTRY_NOT_TAKEN ? 1U << 31 : 0);
        struct ct_piece_key key = {entry->from, entry->to, space,
                                   ct_piece_details(CT_PIECE_BRANCH_ENTRY, fields, printed_flags)};
        const struct ct_text_piece *piece = ct_piece_find(&script->pieces, key);
        if (!piece) {
            ct_piece_begin(&script->pieces);
            add_entry(script, sample->space, entry, fields);
            piece = ct_piece_keep(&script->pieces, key);
        }
        ct_piece_write(script->out, piece, 0, piece->length);
    }
}
