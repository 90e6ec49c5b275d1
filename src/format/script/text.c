/* The text of flags, symbols, binaries and source lines. */
#include "format/script/script.h"

static const char *kind_name(uint32_t kind)
{
    switch (kind) {
    case 0:
        return "jmp";
    case CT_FLAG_CONDITIONAL:
        return "jcc";
    case CT_FLAG_CALL:
        return "call";
    case CT_FLAG_RETURN:
        return "return";
    case CT_FLAG_CALL | CT_FLAG_INTERRUPT:
        return "int";
    case CT_FLAG_RETURN | CT_FLAG_INTERRUPT:
        return "iret";
    case CT_FLAG_CALL | CT_FLAG_SYSCALLRET:
        return "syscall";
    case CT_FLAG_RETURN | CT_FLAG_SYSCALLRET:
        return "sysret";
    case CT_FLAG_ASYNC:
        return "async";
    case CT_FLAG_CALL | CT_FLAG_ASYNC | CT_FLAG_INTERRUPT:
        return "hw int";
    case CT_FLAG_TX_ABORT:
        return "tx abrt";
    default:
        return NULL;
    }
}

void ct_script_add_flags(struct ct_script *script, uint32_t flags)
{
    static const char letters[] = "bcrosyiABE";
    const uint32_t modifiers = CT_FLAG_BRANCH | CT_FLAG_TRACE_BEGIN | CT_FLAG_TRACE_END | CT_FLAG_NOT_TAKEN;
    struct ct_pieces *pieces = &script->pieces;
    ct_piece_add(pieces, "  ");
    size_t end = ct_piece_draft(pieces)->length + 21;
    const char *name = flags & CT_FLAG_BRANCH ? kind_name(flags & ~modifiers) : NULL;
    ct_piece_add(pieces, !name                         ? ""
                         : flags & CT_FLAG_TRACE_BEGIN ? "tr strt "
                         : flags & CT_FLAG_TRACE_END   ? "tr end  "
                                                       : "");
    ct_piece_add(pieces, name ? name : "");
    for (size_t bit = 0; !name && letters[bit]; bit++)
        if (flags >> bit & 1)
            ct_piece_add(pieces, (char[]){letters[bit], 0});
    if (flags & CT_FLAG_NOT_TAKEN)
        ct_piece_add(pieces, "/not_taken/");
    ct_piece_pad(pieces, end);
    ct_piece_add(pieces, " ");
}

const struct ct_symbol *ct_spot_symbol(struct ct_spot spot, uint64_t *offset)
{
    return spot.mapping ? ct_mapping_symbol(spot.mapping, spot.address, offset) : NULL;
}

struct ct_source *ct_spot_source(struct ct_spot spot, uint64_t *own_address)
{
    *own_address = spot.mapping ? ct_mapping_address(spot.mapping, spot.address) : 0;
    return spot.mapping ? ct_binary_source(spot.mapping->binary) : NULL;
}

void ct_script_add_symbol(struct ct_script *script, struct ct_spot spot, bool with_offset)
{
    uint64_t offset;
    const struct ct_symbol *symbol = ct_spot_symbol(spot, &offset);
    ct_piece_add(&script->pieces, symbol ? ct_symbol_name(spot.mapping->binary, symbol) : "[unknown]");
    if (symbol && with_offset)
        ct_piece_add_hex(&script->pieces, "+0x", offset, 0);
}

void ct_script_add_dso_name(struct ct_script *script, struct ct_spot spot)
{
    size_t start = ct_piece_draft(&script->pieces)->length;
    const struct ct_binary *binary = spot.mapping ? spot.mapping->binary : NULL;
    /* As in perf, a module goes by its path only if it has a build ID. */
    ct_piece_add(&script->pieces, !binary ? "[unknown]"
                                  : binary->kind == CT_BINARY_MODULE && !binary->build_id.size
                                      ? binary->name
                                      : binary->path);
    ct_piece_pad(&script->pieces, start + script->options->dso_width);
}

void ct_script_add_dso(struct ct_script *script, struct ct_spot spot, uint32_t fields)
{
    if (!(fields & CT_FIELD_DSO))
        return;
    ct_piece_add(&script->pieces, " (");
    ct_script_add_dso_name(script, spot);
    if ((fields & CT_FIELD_DSOFF) && spot.mapping)
        ct_piece_add_hex(&script->pieces, "+0x", ct_mapping_offset(spot.mapping, spot.address), 0);
    ct_piece_add(&script->pieces, ")");
}

void ct_script_add_address(struct ct_script *script, const char *prefix, struct ct_spot spot, uint32_t fields)
{
    ct_piece_add_hex(&script->pieces, prefix, spot.address, 16);
    if (fields & CT_FIELD_SYM) {
        ct_piece_add(&script->pieces, " ");
        ct_script_add_symbol(script, spot, fields & CT_FIELD_SYMOFF);
    }
    ct_script_add_dso(script, spot, fields);
}

void ct_script_add_source(struct ct_script *script, const char *prefix, struct ct_spot spot,
                          const struct ct_source_location *location)
{
    if (!spot.mapping)
        return;
    struct ct_pieces *pieces = &script->pieces;
    uint64_t address;
    struct ct_source *source = ct_spot_source(spot, &address);
    const struct ct_line *row = source && !location ? ct_source_line(source, address) : NULL;
    location = row ? &row->location : location;
    pieces->failed |= source && ct_source_failed(source);
    ct_piece_add(pieces, prefix);
    if (location && location->file) {
        const char *slash = script->options->full_source_path ? NULL : strrchr(location->file, '/');
        ct_piece_add_untrusted(pieces, slash ? slash + 1 : location->file);
        ct_piece_addf(pieces, ":%u", location->line);
    } else {
        ct_piece_add(pieces, spot.mapping->binary->name);
        ct_piece_add_hex(pieces, "[", address, 0);
        ct_piece_add(pieces, "]");
    }
}
