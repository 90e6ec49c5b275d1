#include "format/replay/remote.h"

#include "format/replay/unwinding.h"

#include <ctype.h>
#include <inttypes.h>

enum { MOST_REQUEST = 4096, MOST_READ = 1024 };

struct server {
    struct ct_tape *tape;
    struct ct_writer *reply, *document;
    uint64_t point;
    int32_t viewed, stepped; /* the threads that gdb has chosen; the second is 0 for any */
    CT_VEC(uint64_t) breakpoints;
    struct ct_unwinding unwinding;
    uint64_t unwound; /* the point that this is for */
    bool is_acknowledging;
    bool failed; /* memory ran out */
};

/* Moves TEXT past PREFIX, if it starts with that. */
static bool skip(const char **text, const char *prefix)
{
    bool matches = strncmp(*text, prefix, strlen(prefix)) == 0;
    *text += matches ? strlen(prefix) : 0;
    return matches;
}

/* Moves TEXT past the number and one separator. */
static uint64_t take_hex(const char **text)
{
    char *end;
    uint64_t value = strtoull(*text, &end, 16);
    *text = end + (*end != '\0');
    return value;
}

static void write_hex(struct ct_writer *writer, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ct_writef(writer, "%02x", ((const uint8_t *)bytes)[i]);
}

static void write_stop(struct server *server, const char *reason)
{
    server->viewed = ct_tape_take(server->tape, server->point)->tid;
    ct_writef(server->reply, "T05thread:%x;%s", (unsigned)server->viewed, reason);
}

static void resume(struct server *server, bool backwards, bool one_step)
{
    const struct ct_tape *tape = server->tape;
    int32_t tid = server->stepped ? server->stepped : server->viewed;
    uint64_t found = !one_step ? ct_tape_find(tape, server->point, backwards, server->breakpoints.items,
                                              server->breakpoints.count)
                               : (backwards ? ct_tape_previous : ct_tape_next)(tape, tid, server->point);
    if (one_step && !backwards && found != CT_NO_POINT) {
        server->point = found;
        found = ct_tape_next(tape, tid, found + 1);
    }
    if (found != CT_NO_POINT)
        server->point = found;
    else if (!one_step)
        server->point = backwards ? 0 : tape->instructions - 1;
    write_stop(server, found != CT_NO_POINT ? (one_step ? "" : "swbreak:;")
                       : backwards          ? "replaylog:begin;"
                                            : "replaylog:end;");
}

/* A thread is at its next instruction, or else at its last. */
static const struct ct_unwinding *view(struct server *server)
{
    uint64_t point = ct_tape_next(server->tape, server->viewed, server->point);
    if (point == CT_NO_POINT)
        point = ct_tape_previous(server->tape, server->viewed, server->point);
    if (point != server->unwound)
        server->failed |= !ct_unwinding_set(&server->unwinding, server->tape, point);
    server->unwound = point;
    return &server->unwinding;
}

static void write_registers(struct server *server)
{
    const struct ct_unwinding *state = view(server);
    const uint64_t values[] = {[29] = state->frame_pointer, state->link, state->sp, state->pc};
    for (size_t i = 0; i < CT_LENGTH(values); i++) {
        if (values[i])
            write_hex(server->reply, &values[i], sizeof *values);
        else
            ct_write_text(server->reply, "xxxxxxxxxxxxxxxx");
    }
    ct_write_text(server->reply, "xxxxxxxx");
}

/* A saved link is given only to a read of exactly that word, so that no variable takes its value from it. */
static void write_memory(struct server *server, const char *text)
{
    uint64_t address = take_hex(&text), size = take_hex(&text);
    struct ct_mapping mapping;
    size_t available = 0;
    const void *bytes = ct_tape_mapping(server->tape, address, &mapping)
                            ? ct_mapping_code(&mapping, address, &available)
                            : NULL;
    const struct ct_unwinding *state = view(server);
    CT_EACH (word, state->words) {
        if (word->address == address && size == sizeof word->value) {
            bytes = &word->value;
            available = sizeof word->value;
        }
    }
    if (bytes && size)
        write_hex(server->reply, bytes, (size_t)CT_MIN(CT_MIN(size, MOST_READ), available));
    else
        ct_write_text(server->reply, "E01");
}

static void change_breakpoint(struct server *server, uint64_t address, bool adds)
{
    size_t kept = 0;
    CT_EACH (breakpoint, server->breakpoints)
        if (*breakpoint != address)
            server->breakpoints.items[kept++] = *breakpoint;
    server->breakpoints.count = kept;
    server->failed |= adds && !CT_PUSH(server->breakpoints, address);
    ct_write_text(server->reply, "OK");
}

static void choose_thread(struct server *server, const char *text, int32_t *choice)
{
    int32_t tid = (int32_t)take_hex(&text);
    bool is_known = ct_table_find(&server->tape->threads, &tid);
    if (choice == &server->stepped || (choice && is_known))
        *choice = is_known ? tid : 0;
    ct_write_text(server->reply, is_known || tid <= 0 ? "OK" : "E01");
}

/* Safe in XML, in a packet and on a terminal. */
static void write_escaped(struct ct_writer *writer, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'#$*}", *text))
            ct_writef(writer, "&\x03%d;", *text); /* see write_part() */
        else
            ct_write(writer, iscntrl((unsigned char)*text) ? "?" : text, 1);
    }
}

/* With no OS, gdb takes the list of libraries as it is, and does not look for the dynamic linker's data. */
static void describe_target(struct server *server)
{
    ct_write_text(server->document, "<target><architecture>aarch64</architecture><osabi>none</osabi><feature "
                                    "name=\"org.gnu.gdb.aarch64.core\">");
    for (int i = 0; i <= 30; i++)
        ct_writef(server->document, "<reg name=\"x%d\" bitsize=\"64\"/>", i);
    ct_write_text(server->document,
                  "<reg name=\"sp\" bitsize=\"64\" type=\"data_ptr\"/><reg name=\"pc\" bitsize=\"64\" "
                  "type=\"code_ptr\"/><reg name=\"cpsr\" bitsize=\"32\"/></feature></target>");
}

static void describe_threads(struct server *server)
{
    ct_write_text(server->document, "<threads>");
    for (size_t i = 0; i < server->tape->threads.count; i++) {
        const struct ct_tape_thread *thread = ct_table_at(&server->tape->threads, i);
        ct_writef(server->document, "<thread id=\"%x\" name=\"", (unsigned)thread->tid);
        write_escaped(server->document, thread->comm ? thread->comm : "unknown");
        ct_write_text(server->document, "\"/>");
    }
    ct_write_text(server->document, "</threads>");
}

static uint64_t load_bias(const struct ct_loaded_code *code)
{
    return code->bias - ct_mapping_address(&code->region->mapping, code->region->mapping.start);
}

static void describe_libraries(struct server *server)
{
    ct_write_text(server->document, "<library-list>");
    for (size_t i = 0; i < server->tape->code.count; i++) {
        const struct ct_loaded_code *code = ct_table_at(&server->tape->code, i);
        struct ct_binary *binary = code->region->mapping.binary;
        size_t count;
        const struct ct_segment *segments = ct_binary_segments(binary, &count);
        if (binary == server->tape->program || !count || !ct_binary_elf(binary) ||
            !ct_binary_local_path(binary))
            continue;
        ct_write_text(server->document, "<library name=\"");
        write_escaped(server->document, ct_binary_local_path(binary));
        ct_writef(server->document, "\"><segment address=\"0x%" PRIx64 "\"/></library>",
                  load_bias(code) + segments->address);
    }
    ct_write_text(server->document, "</library-list>");
}

static void write_offsets(struct server *server)
{
    uint64_t bias = 0;
    for (size_t i = 0; i < server->tape->code.count; i++) {
        const struct ct_loaded_code *code = ct_table_at(&server->tape->code, i);
        bias = code->region->mapping.binary == server->tape->program ? load_bias(code) : bias;
    }
    ct_writef(server->reply, "Text=%" PRIx64 ";Data=%" PRIx64 ";Bss=%" PRIx64, bias, bias, bias);
}

/* TEXT has an offset and a size. A packet cannot hold '#', for which the document has what follows its
 * escape. */
static void write_part(struct server *server, void (*describe)(struct server *server), const char *text)
{
    ct_writer_empty(server->document);
    describe(server);
    uint64_t size = (uint64_t)(server->document->at - server->document->memory);
    uint64_t offset = take_hex(&text), wanted = take_hex(&text);
    offset = CT_MIN(offset, size);
    uint64_t end = offset + CT_MIN(wanted, size - offset);
    ct_write_text(server->reply, end < size ? "m" : "l");
    for (const char *at = server->document->memory + offset; at < server->document->memory + end; at++) {
        if (*at == ('#' ^ 0x20))
            ct_write_text(server->reply, "}");
        ct_write(server->reply, at, 1);
    }
}

static void answer_query(struct server *server, const char *text)
{
    if (skip(&text, "Supported"))
        ct_writef(server->reply,
                  "PacketSize=%x;QStartNoAckMode+;ReverseStep+;ReverseContinue+;swbreak+;qXfer:features:read+"
                  ";qXfer:threads:read+;qXfer:libraries:read+",
                  MOST_REQUEST - 1);
    else if (skip(&text, "Xfer:features:read:target.xml:"))
        write_part(server, describe_target, text);
    else if (skip(&text, "Xfer:threads:read::"))
        write_part(server, describe_threads, text);
    else if (skip(&text, "Xfer:libraries:read::"))
        write_part(server, describe_libraries, text);
    else if (skip(&text, "Offsets"))
        write_offsets(server);
    else if (skip(&text, "Attached"))
        ct_write_text(server->reply, "1");
}

/* An empty reply says that a request is not known. */
static void answer(struct server *server, const char *text)
{
    char letter = *text;
    if (skip(&text, "q")) {
        answer_query(server, text);
    } else if (letter == '?') {
        write_stop(server, "");
    } else if (letter == 'g') {
        write_registers(server);
    } else if (skip(&text, "m")) {
        write_memory(server, text);
    } else if (skip(&text, "Z0,") || skip(&text, "Z1,") || skip(&text, "z0,") || skip(&text, "z1,")) {
        change_breakpoint(server, take_hex(&text), letter == 'Z');
    } else if (skip(&text, "Hg")) {
        choose_thread(server, text, &server->viewed);
    } else if (skip(&text, "Hc")) {
        choose_thread(server, text, &server->stepped);
    } else if (skip(&text, "T")) {
        choose_thread(server, text, NULL);
    } else if (letter == 's' || letter == 'c' || letter == 'b') {
        resume(server, letter == 'b', text[letter == 'b'] == 's');
    } else if (letter && strchr("GMPX", letter)) {
        ct_write_text(server->reply, "E01");
    } else if (letter == 'D' || skip(&text, "vKill") || skip(&text, "QStartNoAckMode")) {
        server->is_acknowledging &= letter != 'Q';
        ct_write_text(server->reply, "OK");
    }
}

/* False at the end of the input. A request that is too long comes out empty. A pipe needs no checksum. */
static bool read_request(FILE *input, char request[MOST_REQUEST])
{
    int next;
    while ((next = getc(input)) != '$')
        if (next == EOF)
            return false;
    size_t size = 0;
    for (; (next = getc(input)) != '#' && next != EOF; size++)
        if (size < MOST_REQUEST)
            request[size] = (char)next;
    request[size < MOST_REQUEST ? size : 0] = '\0';
    return next != EOF && fread((char[2]){0}, 1, 2, input) == 2;
}

static bool exchange(struct server *server, const char *request, FILE *output, struct ct_error *error)
{
    struct ct_writer *reply = server->reply;
    fputs(server->is_acknowledging ? "+$" : "$", output);
    ct_writer_empty(reply);
    answer(server, request);
    if (server->failed || reply->failed || server->document->failed)
        return ct_fail_memory(error);
    uint8_t sum = 0;
    for (const char *at = reply->memory; at < reply->at; at++)
        sum += (uint8_t)*at;
    fprintf(output, "%.*s#%02x", (int)(reply->at - reply->memory), reply->memory, sum);
    return fflush(output) == 0 || ct_fail_errno(error, "cannot answer the debugger");
}

bool ct_serve_debugger(struct ct_tape *tape, FILE *input, FILE *output, struct ct_error *error)
{
    struct server server = {tape,
                            ct_writer_open_memory(),
                            ct_writer_open_memory(),
                            .viewed = tape->takes.items->tid,
                            .unwound = CT_NO_POINT,
                            .is_acknowledging = true};
    bool ok = (server.reply && server.document) || ct_fail_memory(error);
    char request[MOST_REQUEST];
    while (ok && read_request(input, request))
        ok = exchange(&server, request, output, error);
    ct_writer_free_memory(server.reply);
    ct_writer_free_memory(server.document);
    ct_unwinding_clear(&server.unwinding);
    free(server.breakpoints.items);
    return ok;
}
