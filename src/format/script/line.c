/* A sample's line. All of it that depends only on its addresses and flags is one piece. */
#include "format/script/script.h"

/* The piece's marks: where callindent's name starts and ends, where the IP ends, and where the digits of the
 * two addresses start. The last two lie past the text if it has no such address. */
enum { NAME_START, NAME_END, IP_END, IP_DIGITS, ADDR_DIGITS };

enum { ISA_SHIFT = 20, SIZE_SHIFT = 24, FLAGS_MASK = (1 << ISA_SHIFT) - 1, MUST_MEASURE = 0xff };

static void mark(struct ct_script *script, int which)
{
    struct ct_text_piece *draft = ct_piece_draft(&script->pieces);
    draft->marks[which] = draft->length;
}

static void add_indented_name(struct ct_script *script, struct ct_spot ip, struct ct_spot addr,
                              uint32_t fields, uint32_t flags)
{
    if ((fields & CT_FIELD_DSO) && !(fields & (CT_FIELD_IP | CT_FIELD_ADDR))) {
        ct_piece_add(&script->pieces, "(");
        ct_script_add_dso_name(script, ip);
        ct_piece_add(&script->pieces, ")\t");
    }
    mark(script, NAME_START);
    bool enters = flags & (CT_FLAG_CALL | CT_FLAG_TRACE_BEGIN);
    if (!enters && !(flags & (CT_FLAG_RETURN | CT_FLAG_TRACE_END)))
        return;
    struct ct_spot function = enters ? addr : ip;
    if (ct_spot_symbol(function, NULL))
        ct_script_add_symbol(script, function, false);
    else if (function.address)
        ct_piece_add_hex(&script->pieces, "", function.address, 16);
}

static void add_instruction(struct ct_script *script, struct ct_spot ip, uint32_t fields, enum ct_isa isa,
                            size_t size)
{
    struct ct_fetched code = {0};
    if (size)
        code = ct_script_fetch(script, ip, isa, size == MUST_MEASURE ? 0 : size);
    if (fields & CT_FIELD_INSNLEN)
        ct_piece_addf(&script->pieces, " ilen: %zu", code.size);
    if ((fields & CT_FIELD_INSN) && code.size) {
        ct_piece_add(&script->pieces, " insn:");
        ct_script_add_bytes(script, code);
    }
    if ((fields & CT_FIELD_DISASM) && code.size) {
        ct_piece_add(&script->pieces, "\t\t");
        ct_script_add_disassembly(script, code, ip.address);
    }
}

/* It is empty if a filter hides the sample. */
__attribute__((noinline)) static const struct ct_text_piece *
format(struct ct_script *script, struct ct_piece_key key, const struct ct_space *space, uint32_t fields,
       const struct ct_branch_sample *what)
{
    ct_piece_begin(&script->pieces);
    if (!ct_filter_code(script->filter, space, what->ip))
        return ct_piece_keep(&script->pieces, key);
    uint32_t flags = key.details & FLAGS_MASK;
    struct ct_spot ip = ct_spot_at(space, what->ip), addr = ct_spot_at(space, what->addr);
    /* Firmware may have code at 0, which here stands for no address. */
    ip.mapping = flags & CT_FLAG_TRACE_BEGIN && !ip.address ? NULL : ip.mapping;
    addr.mapping = flags & CT_FLAG_TRACE_END && !addr.address ? NULL : addr.mapping;
    bool is_branch = fields & CT_STYLE_BRANCH;
    if (fields & CT_FIELD_FLAGS)
        ct_script_add_flags(script, flags);
    if (!is_branch && (fields & CT_FIELD_ADDR))
        ct_script_add_address(script, "", addr, fields & CT_STYLE_ADDR_IS_CODE ? fields : 0);
    if (is_branch && (fields & CT_FIELD_CALLINDENT))
        add_indented_name(script, ip, addr, fields, flags);
    mark(script, NAME_END);
    uint32_t ip_digits = ct_piece_draft(&script->pieces)->length + (uint32_t)strlen(" ");
    if (fields & CT_FIELD_IP)
        ct_script_add_address(script, " ", ip, fields);
    uint32_t addr_digits = ct_piece_draft(&script->pieces)->length + (uint32_t)strlen(" => ");
    if (is_branch)
        mark(script, IP_END);
    if (is_branch && (fields & CT_FIELD_ADDR))
        ct_script_add_address(script, " => ", addr, fields);
    if ((fields & CT_FIELD_IP) && (fields & CT_FIELD_SRCLINE))
        ct_script_add_source(script, "\n  ", ip, NULL);
    if (!is_branch)
        mark(script, IP_END);
    if (fields & (CT_FIELD_INSNLEN | CT_FIELD_INSN | CT_FIELD_DISASM))
        add_instruction(script, ip, fields, key.details >> ISA_SHIFT & 15, key.details >> SIZE_SHIFT & 0xff);
    ct_piece_add(&script->pieces, "\n");
    struct ct_text_piece *draft = ct_piece_draft(&script->pieces);
    draft->marks[IP_DIGITS] = fields & CT_FIELD_IP ? ip_digits : draft->length;
    draft->marks[ADDR_DIGITS] = is_branch && (fields & CT_FIELD_ADDR) ? addr_digits : draft->length;
    return ct_piece_keep(&script->pieces, key);
}

/* With BY_POSITION the piece serves every process, and the digits of its addresses may be another's. */
static inline struct ct_piece_key key_for(const struct ct_script *script, const struct ct_space *space,
                                          uint32_t fields, const struct ct_branch_sample *what,
                                          bool by_position)
{
    uint32_t details = (fields & (CT_FIELD_FLAGS | CT_FIELD_CALLINDENT)
                            ? what->flags
                            : what->flags & (CT_FLAG_TRACE_BEGIN | CT_FLAG_TRACE_END)) |
                       (uint32_t)what->isa << ISA_SHIFT | (uint32_t)what->instruction_size << SIZE_SHIFT;
    struct ct_piece_key key = {what->from, what->to, 0, ct_piece_details(CT_PIECE_SAMPLE, fields, details)};
    if (!by_position)
        key = (struct ct_piece_key){what->ip, what->addr, ct_script_space_key(script, space), key.details};
    return key;
}

static inline const struct ct_text_piece *piece_for(struct ct_script *script, const struct ct_space *space,
                                                    uint32_t fields, const struct ct_branch_sample *what)
{
    struct ct_piece_key key = key_for(script, space, fields, what, false);
    const struct ct_text_piece *piece = ct_piece_find(&script->pieces, key);
    return piece ? piece : format(script, key, space, fields, what);
}

static inline void write_head(struct ct_writer *out, const struct ct_head *head)
{
    out->at = ct_copy(ct_writer_reserve(out, sizeof head->text), head->text, head->length);
}

static void write_spaces(struct ct_writer *out, size_t count)
{
    for (size_t part; count; count -= part) {
        part = CT_MIN(count, CT_COPY_LIMIT);
        out->at = (char *)memset(ct_writer_reserve(out, part), ' ', part) + part;
    }
}

/* The column after the name moves in steps of 32, and back only when names have become much shorter. */
static void write_indented(struct ct_script *script, const struct ct_text_piece *piece, size_t depth)
{
    size_t name_length = piece->marks[NAME_END] - piece->marks[NAME_START];
    size_t indent = name_length ? depth * 4 : 0, width = indent + name_length;
    if (width > script->indent_width || (width && width + 52 < script->indent_width))
        script->indent_width = (width + 4 + 31) / 32 * 32;
    ct_piece_write(script->out, piece, 0, piece->marks[NAME_START]);
    write_spaces(script->out, indent);
    ct_piece_write(script->out, piece, piece->marks[NAME_START], piece->marks[NAME_END]);
    write_spaces(script->out, script->indent_width - width);
}

/* Writing a stack may empty the cache, so the piece is looked up again after each. */
static void write_in_parts(struct ct_script *script, const struct ct_sample *sample, uint32_t fields,
                           const struct ct_branch_sample *what)
{
    const struct ct_text_piece *piece = piece_for(script, sample->space, fields, what);
    if ((fields & CT_STYLE_BRANCH) && (fields & CT_FIELD_CALLINDENT))
        write_indented(script, piece, what->depth);
    else
        ct_piece_write(script->out, piece, 0, piece->marks[NAME_END]);
    if ((fields & CT_STYLE_CHAIN) && sample->callchain_count)
        ct_script_write_chain(script, sample, fields);
    else
        ct_piece_write(script->out, piece, piece->marks[NAME_END], piece->marks[IP_END]);
    if (fields & CT_FIELDS_STACK)
        ct_script_write_branch_stack(script, sample, fields);
    piece = piece_for(script, sample->space, fields, what);
    bool has_blocks = (fields & CT_FIELDS_BLOCKS) && sample->branch_count;
    ct_piece_write(script->out, piece, piece->marks[IP_END], piece->length - has_blocks);
    if (has_blocks)
        ct_script_write_blocks(script, sample, fields);
}

enum { IN_PARTS = CT_STYLE_CHAIN | CT_FIELD_CALLINDENT | CT_FIELDS_STACK | CT_FIELDS_BLOCKS };

static inline void write_line(struct ct_script *script, const struct ct_head *head,
                              const struct ct_sample *sample, const struct ct_branch_sample *what)
{
    const struct ct_text_piece *piece = piece_for(script, sample->space, head->fields, what);
    if (piece->length == 0)
        return;
    write_head(script->out, head);
    if (head->fields & IN_PARTS)
        write_in_parts(script, sample, head->fields, what);
    else
        ct_piece_write(script->out, piece, 0, piece->length);
}

bool ct_script_write_sample(void *context, const struct ct_sample *sample, struct ct_error *error)
{
    struct ct_script *script = context;
    if (script->options->nonempty_brstack && sample->branch_count == 0)
        return true;
    const struct ct_head *head = ct_script_head(script, sample, sample->time);
    if (!head)
        return true;
    struct ct_branch_sample what = {
        .ip = sample->ip,
        .addr = head->fields & (CT_FIELD_ADDR | CT_FIELD_CALLINDENT) ? sample->addr : 0,
        .flags = sample->flags,
        .isa = sample->isa,
        .instruction_size = sample->record ? MUST_MEASURE : sample->instruction_size,
    };
    write_line(script, head, sample, &what);
    return ct_script_may_go_on(script, error);
}

/* Writes a sample's two addresses as "%16x" does, over those of a piece whose text starts at TEXT. */
static inline __attribute__((always_inline)) void put_addresses(char *text, const struct ct_text_piece *piece,
                                                                const struct ct_branch_sample *sample)
{
    typedef int8_t bytes __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t pair __attribute__((vector_size(16)));
    static const char spaces[32] = "\20\20\20\20\20\20\20\20\20\20\20\20\20\20\20\20"; /* '0' less ' ' */
    pair both = {__builtin_bswap64(sample->ip), __builtin_bswap64(sample->addr)};
    bytes high = (bytes)(both >> 4) & 15, low = (bytes)both & 15;
    high += '0' + ((high > 9) & ('a' - '9' - 1));
    low += '0' + ((low > 9) & ('a' - '9' - 1));
    *(bytes *)(text + piece->marks[IP_DIGITS]) =
        __builtin_shufflevector(high, low, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23) -
        *(const bytes *)(spaces + ct_hex_digits(sample->ip));
    *(bytes *)(text + piece->marks[ADDR_DIGITS]) =
        __builtin_shufflevector(high, low, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31) -
        *(const bytes *)(spaces + ct_hex_digits(sample->addr));
}

/* For lines that are a head and one piece each. Copying a constant length, more than most pieces have, costs
 * less than finding out where each ends. */
static inline __attribute__((always_inline)) void copy_lines(struct ct_script *script,
                                                             const struct ct_branch_sample *samples,
                                                             const struct ct_text_piece *const *pieces,
                                                             size_t count)
{
    enum { AT_ONCE = 3 * CT_COPY_STRIDE, AHEAD = 4 };
    _Static_assert(AT_ONCE <= (size_t)CT_PIECE_SLACK, "that much of any piece can be read");
    struct ct_writer *writer = script->out;
    const struct ct_head *head = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct ct_branch_sample *sample = &samples[i];
        const struct ct_text_piece *piece = pieces[i];
        for (size_t line = 0; line < AT_ONCE; line += CT_COPY_STRIDE)
            __builtin_prefetch(pieces[CT_MIN(i + AHEAD, count - 1)]->text + line + CT_COPY_STRIDE / 2);
        if (!head || sample->common != sample[-1].common || sample->time - head->time >= head->times)
            head = piece->length ? ct_script_head(script, sample->common, sample->time) : NULL;
        if (!head || !piece->length)
            continue;
        char *text = ct_copy(ct_writer_reserve(writer, sizeof head->text + CT_COPY_LIMIT + CT_COPY_STRIDE),
                             head->text, head->length);
        ct_copy(text, piece->text, AT_ONCE);
        if (piece->length > AT_ONCE)
            ct_copy(text + AT_ONCE, piece->text + AT_ONCE, piece->length - AT_ONCE);
        put_addresses(text, piece, sample);
        writer->at = text + piece->length;
    }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void copy_lines_with_avx2(struct ct_script *script,
                                                                 const struct ct_branch_sample *samples,
                                                                 const struct ct_text_piece *const *pieces,
                                                                 size_t count)
{
    copy_lines(script, samples, pieces, count);
}
#endif

/* Finding all the pieces first lets their cache misses overlap. False if the cache started afresh meanwhile,
 * or a line is very long. */
static bool write_plain_lines(struct ct_script *script, uint32_t fields,
                              const struct ct_branch_sample *samples, size_t count)
{
    const struct ct_text_piece *pieces[CT_BATCH];
    struct ct_piece_key keys[CT_BATCH];
    unsigned restarts = script->pieces.restarts;
    uint32_t longest = 0;
    bool is_portable =
        !(fields & CT_FIELD_DISASM) && !(ct_filter_parts(script->filter) & CT_FILTER_ADDRESSES);
    for (size_t i = 0; i < count; i++) {
        keys[i] =
            key_for(script, samples[i].common->space, fields, &samples[i], is_portable && samples[i].from);
        pieces[i] = ct_piece_guess(&script->pieces, keys[i]);
        __builtin_prefetch(pieces[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (!ct_piece_is(pieces[i], keys[i]) && !(pieces[i] = ct_piece_find(&script->pieces, keys[i])))
            pieces[i] = format(script, keys[i], samples[i].common->space, fields, &samples[i]);
        if (restarts != script->pieces.restarts)
            return false;
        longest = CT_MAX(longest, pieces[i]->length);
    }
    if (longest > CT_COPY_LIMIT)
        return false;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        copy_lines_with_avx2(script, samples, pieces, count);
        return true;
    }
#endif
    copy_lines(script, samples, pieces, count);
    return true;
}

bool ct_script_write_batch(void *context, const struct ct_branch_sample *samples, size_t count,
                           struct ct_error *error)
{
    struct ct_script *script = context;
    uint32_t fields = ct_script_fields(script, samples->common->event);
    bool is_done = script->options->nonempty_brstack ||
                   (!(fields & IN_PARTS) && write_plain_lines(script, fields, samples, count));
    for (size_t i = 0; !is_done && i < count; i++) {
        const struct ct_head *head = ct_script_head(script, samples[i].common, samples[i].time);
        if (head)
            write_line(script, head, samples[i].common, &samples[i]);
    }
    return ct_script_may_go_on(script, error);
}
