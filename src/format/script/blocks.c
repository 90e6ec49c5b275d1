/* brstackinsn: every instruction that a branch stack covers, oldest first. Each instruction is a piece. */
#include "format/script/script.h"

#include <inttypes.h>

enum { LONGEST_BLOCK = 16384 };

/* An instruction's piece is its symbol's heading, then its line. Its marks: */
enum { HEADING_END, SIZE, SYMBOL_OFFSET };

struct listing {
    struct ct_script *script;
    const struct ct_sample *sample;
    uint32_t fields;
    uint64_t function; /* where the symbol of the latest heading starts */
    unsigned cycles;
};

static void add_heading(struct ct_script *script, struct ct_spot spot, uint32_t fields)
{
    struct ct_pieces *pieces = &script->pieces;
    uint64_t offset;
    if (!ct_spot_symbol(spot, &offset))
        return;
    ct_piece_add(pieces, "\t");
    ct_script_add_symbol(script, spot, false);
    if (offset)
        ct_piece_addf(pieces, "+%" PRIu64, offset);
    ct_piece_add(pieces, ":");
    if (fields & CT_FIELD_SRCLINE)
        ct_script_add_source(script, "\t", spot, NULL);
    ct_piece_add(pieces, "\n");
    struct ct_text_piece *draft = ct_piece_draft(pieces);
    draft->marks[HEADING_END] = draft->length;
    draft->marks[SYMBOL_OFFSET] = (uint32_t)offset;
}

static void add_instruction(const struct listing *listing, uint64_t address, bool is_jump)
{
    struct ct_script *script = listing->script;
    struct ct_pieces *pieces = &script->pieces;
    struct ct_spot spot = ct_spot_at(listing->sample->space, address);
    struct ct_fetched code = ct_script_fetch(script, spot, listing->sample->isa, 0);
    add_heading(script, spot, listing->fields);
    ct_piece_draft(pieces)->marks[SIZE] = (uint32_t)code.size;
    ct_piece_addf(pieces, "\t%016" PRIx64 "\t", address);
    size_t start = ct_piece_draft(pieces)->length;
    if (code.size && (listing->fields & CT_FIELD_BRSTACKDISASM)) {
        ct_script_add_disassembly(script, code, address);
    } else {
        ct_piece_add(pieces, "insn:");
        ct_script_add_bytes(script, code);
        ct_piece_add(pieces, " ");
    }
    if (is_jump)
        ct_piece_pad(pieces, start + 30);
    if (listing->fields & CT_FIELD_BRSTACKINSNLEN)
        ct_piece_addf(pieces, "\tilen: %zu", code.size);
    if (is_jump && (listing->fields & CT_FIELD_SRCLINE))
        ct_script_add_source(script, "\t srcline: ", spot, NULL);
    ct_piece_add(pieces, is_jump ? "\t#" : "\n");
}

/* Returns its size, or 0, having written nothing, if it cannot be read. */
static size_t write_instruction(struct listing *listing, uint64_t address, bool is_jump)
{
    struct ct_pieces *pieces = &listing->script->pieces;
    struct ct_piece_key key = {address, listing->sample->isa,
                               ct_script_space_key(listing->script, listing->sample->space),
                               ct_piece_details(CT_PIECE_INSTRUCTION, listing->fields, is_jump)};
    const struct ct_text_piece *piece = ct_piece_find(pieces, key);
    if (!piece) {
        ct_piece_begin(pieces);
        add_instruction(listing, address, is_jump);
        piece = ct_piece_keep(pieces, key);
    }
    if (piece->marks[SIZE] == 0)
        return 0;
    uint64_t function = piece->marks[HEADING_END] ? address - piece->marks[SYMBOL_OFFSET] : listing->function;
    ct_piece_write(listing->script->out, piece, function == listing->function ? piece->marks[HEADING_END] : 0,
                   piece->length);
    listing->function = function;
    return piece->marks[SIZE];
}

static void write_outcome(struct listing *listing, const struct ct_branch_entry *jump, unsigned instructions)
{
    static const struct {
        uint64_t flag;
        const char *word;
    } words[] = {
        {CT_PERF_ENTRY_PREDICTED, " PRED"},
        {CT_PERF_ENTRY_MISPREDICTED, " MISPRED"},
        {CT_PERF_ENTRY_IN_TX, " INTX"},
        {CT_PERF_ENTRY_ABORT, " ABORT"},
    };
    struct ct_writer *out = listing->script->out;
    for (size_t i = 0; i < CT_LENGTH(words); i++)
        if (jump->flags & words[i].flag)
            ct_write_text(out, words[i].word);
    unsigned cycles = ct_branch_entry_cycles(jump);
    listing->cycles += cycles;
    if (cycles)
        ct_writef(out, " %u cycles [%u]", cycles, listing->cycles);
    if (cycles && instructions)
        ct_writef(out, " %.2f IPC", (double)instructions / cycles);
    ct_write_text(out, "\n");
}

/* From START to LAST inclusive. JUMP is the entry that LAST made, or NULL for the block that holds the
 * sample. */
static void write_block(struct listing *listing, uint64_t start, uint64_t last,
                        const struct ct_branch_entry *jump, bool is_whole)
{
    struct ct_writer *out = listing->script->out;
    if (!start || !last)
        return;
    if (last - start > LONGEST_BLOCK) {
        ct_writef(out, "\tblock %" PRIx64 "-%" PRIx64 " is not straight-line code\n", start, last);
        return;
    }
    unsigned instructions = 0;
    for (uint64_t offset = 0, size; offset <= last - start; offset += size) {
        bool is_last = start + offset == last;
        size = write_instruction(listing, start + offset, is_last && jump);
        instructions++;
        if (size == 0) {
            ct_writef(out, "\tcannot resolve %" PRIx64 "-%" PRIx64 "\n", start + offset, last);
            return;
        }
        if (is_last && jump)
            write_outcome(listing, jump, is_whole ? instructions : 0);
        if (is_last)
            return;
    }
    ct_write_text(out, "\tmismatch of LBR data and executable\n");
}

void ct_script_write_blocks(struct ct_script *script, const struct ct_sample *sample, uint32_t fields)
{
    struct listing listing = {script, sample, fields, UINT64_MAX, 0};
    size_t count = sample->branch_count, limit = script->options->max_blocks;
    const struct ct_branch_entry *newest = sample->branches;
    const struct ct_branch_entry *entry = newest + (limit && limit < count ? limit : count - 1);
    ct_write_text(script->out, "\n");
    write_block(&listing, entry->from, entry->from, entry, false);
    for (; entry > newest; entry--)
        write_block(&listing, entry->to, entry[-1].from, entry - 1, true);
    if (newest->from != sample->ip && !(newest->flags & CT_PERF_ENTRY_ABORT) && newest->to <= sample->ip)
        write_block(&listing, newest->to, sample->ip, NULL, true);
    ct_write_text(script->out, "\n");
}
