#include "format/replay/remote.h"

#include "format/replay/libraries.h"
#include "format/replay/player.h"
#include "format/replay/target.h"

#include <ctype.h>
#include <inttypes.h>

enum { MOST_REQUEST = 4096 };

/* With this prefix gdb asks for a file, whatever its sysroot is. */
#define REMOTE "target:"
#define UNWINDER "/coretrail-replay"

/* The rules of gdb's program come before all others, so that must be the unwinder. A gdb that has no program
 * asks for one. Otherwise an exec replaces the user's, but only for a gdb that asks about vCont as late as 13
 * does: 18 does not survive one while it connects. It offers to replace the program if the build IDs differ.
 */
enum phase { WILL_EXECUTE, EXECUTING, EXECUTED, OFFERED, LOADED, DECLINED };

struct server {
    struct ct_player player;
    const struct ct_gdb_target *target;
    struct ct_writer *reply, *document;
    struct ct_libraries libraries;
    struct ct_table ids;      /* gdb's, in the order of the tape's threads */
    uint32_t viewed, stepped; /* the threads that gdb has chosen; the second may be CT_ANY_THREAD */
    uint32_t unwound;         /* the thread that the player has the frames of, or CT_ANY_THREAD */
    enum phase phase;
    bool is_acknowledging;
    bool has_description; /* of the target, which the client has read */
    bool failed;          /* and the error says why */
    struct ct_error *error;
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

static void write_binary(struct ct_writer *writer, struct ct_cursor bytes)
{
    for (; bytes.at < bytes.end; bytes.at++) {
        bool is_special = *bytes.at && strchr("#$*}", *bytes.at);
        ct_write(writer, "}", is_special);
        ct_write(writer, &(uint8_t){is_special ? *bytes.at ^ 0x20 : *bytes.at}, 1);
    }
}

static unsigned id_of(const struct server *server, uint32_t thread)
{
    return *(const uint32_t *)ct_table_at(&server->ids, thread);
}

/* CT_ANY_THREAD if TEXT names none. */
static uint32_t take_thread(const struct server *server, const char **text)
{
    const void *id = ct_table_find(&server->ids, &(uint32_t){(uint32_t)take_hex(text)});
    return id ? (uint32_t)ct_table_index(&server->ids, id) : CT_ANY_THREAD;
}

static void write_stop(struct server *server, const char *reason)
{
    server->viewed = server->player.thread;
    server->unwound = CT_ANY_THREAD;
    ct_writef(server->reply, "T05thread:%x;%s", id_of(server, server->viewed), reason);
}

static void write_exec(struct server *server)
{
    write_stop(server, "exec:");
    write_hex(server->reply, REMOTE UNWINDER, strlen(REMOTE UNWINDER));
    ct_write_text(server->reply, ";");
    server->phase = EXECUTING;
}

/* TEXT is an action of vCont.  */
static void resume(struct server *server, bool backwards, const char *text)
{
    struct ct_player *player = &server->player;

    const char *named = text + strcspn(text, ":;");
    uint32_t thread = skip(&named, ":") ? take_thread(server, &named) : server->stepped;
    thread = thread == CT_ANY_THREAD ? server->viewed : thread;
    bool runs = tolower((unsigned char)*text) == 'c', has_range = skip(&text, "r");
    uint64_t start = has_range ? take_hex(&text) : 0, end = has_range ? take_hex(&text) : 0;
    bool moved = runs        ? ct_player_run(player, backwards)
                 : backwards ? ct_player_step_back(player, thread)
                             : ct_player_step(player, thread, start, end - start);
    write_stop(server, moved ? (runs ? "swbreak:;" : "") : backwards ? "replaylog:begin;" : "replaylog:end;");
}

/* How many frames the thread has that gdb is looking at. */
static size_t view(struct server *server)
{
    if (server->unwound != server->viewed)
        server->failed |= !ct_player_view(&server->player, server->viewed) && !ct_fail_memory(server->error);
    server->unwound = server->viewed;
    return server->failed ? 0 : server->player.frames.count;
}

/* An interrupted frame is reached through that of its interruption. */
static void write_address(struct server *server, const struct ct_played_frame *frame,
                          bool is_from_interruption)
{
    write_hex(server->reply,
              frame->is_interrupted && !is_from_interruption ? &server->player.interruption : &frame->address,
              server->target->word);
}

/* gdb takes those that are left off for unavailable. */
static void write_registers(struct server *server)
{
    size_t count = view(server);
    if (!count)
        return;
    uint64_t label = ct_outermost_label(server->target) - (count - 1) * CT_LABEL_STEP;
    for (size_t i = server->has_description ? 0 : ct_bytes_before_pc(server->target); i > 0; i--)
        ct_write_text(server->reply, "xx");
    write_address(server, server->player.frames.items, false);
    if (!server->has_description)
        return;
    write_hex(server->reply, &label, server->target->word);
    if (server->target->has_thumb_bit)
        ct_write_text(server->reply, server->player.is_thumb ? "20000000" : "00000000");
}

/* On Arm, gdb follows no unwind rules for a frame unless it can read four bytes at its address. */
static void write_memory(struct server *server, const char *text)
{
    uint64_t address = take_hex(&text), size = take_hex(&text);
    uint64_t below = ct_outermost_label(server->target) - address, depth = (below - 1) / CT_LABEL_STEP;
    size_t count = view(server);
    const struct ct_played_frame *frames = server->player.frames.items;
    if (below % (CT_LABEL_STEP / 2) == 0 && depth < count && size == server->target->word) {
        write_address(server, &frames[count - 1 - depth], below % CT_LABEL_STEP);
        return;
    }
    struct ct_cursor bytes = ct_player_memory(&server->player, address);
    size_t available = (size_t)CT_MIN(CT_MIN(size, MOST_REQUEST), ct_cursor_left(&bytes));
    write_hex(server->reply, bytes.at, available);
    for (size_t i = 0; size == 4 && available < size && i < count; i++)
        for (; (frames[i].address == address || address == server->player.interruption) && available < size;
             available++)
            ct_write_text(server->reply, "00");
    if (server->reply->at == server->reply->memory)
        ct_write_text(server->reply, "E01");
}

static void change_breakpoint(struct server *server, uint64_t address, bool adds)
{
    size_t kept = 0;
    CT_EACH (breakpoint, server->player.breakpoints)
        if (*breakpoint != address)
            server->player.breakpoints.items[kept++] = *breakpoint;
    server->player.breakpoints.count = kept;
    server->failed |= adds && !CT_PUSH(server->player.breakpoints, address) && !ct_fail_memory(server->error);
    ct_write_text(server->reply, "OK");
}

static void choose_thread(struct server *server, const char *text, uint32_t *choice)
{
    bool is_any = *text == '-' || *text == '0';
    uint32_t thread = take_thread(server, &text);
    if (choice == &server->stepped || (choice && thread != CT_ANY_THREAD))
        *choice = thread;
    ct_write_text(server->reply, is_any || thread != CT_ANY_THREAD ? "OK" : "E01");
}

/* Safe in XML and on a terminal. */
static void write_escaped(struct ct_writer *writer, const char *text)
{
    for (; *text; text++)
        ct_writef(writer, strchr("<>&\"'", *text) ? "&#%d;" : "%c",
                  iscntrl((unsigned char)*text) ? '?' : *text);
}

static void describe_target(struct server *server)
{
    ct_describe_target(server->document, server->target);
    server->has_description = true;
}

/* An exec ends all threads but one, and gdb would then number them anew. */
static void describe_threads(struct server *server)
{
    ct_write_text(server->document, "<threads>");
    for (uint32_t i = 0; i < (server->phase > EXECUTING ? server->ids.count : 1); i++) {
        const struct ct_tape_thread *thread = ct_table_at(&server->player.tape->threads, i);
        ct_writef(server->document, "<thread id=\"%x\"", id_of(server, i));
        if (thread->comm) {
            ct_write_text(server->document, " name=\"");
            write_escaped(server->document, thread->comm);
            ct_write_text(server->document, "\"");
        }
        ct_write_text(server->document, "/>");
    }
    ct_write_text(server->document, "</threads>");
}

static void describe_library(struct ct_writer *document, const char *path, uint64_t address)
{
    ct_write_text(document, "<library name=\"");
    write_escaped(document, path);
    ct_writef(document, "\"><segment address=\"0x%" PRIx64 "\"/></library>", address);
}

static void describe_libraries(struct server *server)
{
    struct ct_libraries *libraries = &server->libraries;
    if (!*libraries->folder)
        server->failed |= !ct_libraries_write(libraries, server->player.tape, server->error);
    ct_write_text(server->document, "<library-list>");
    if (server->phase == DECLINED)
        describe_library(server->document, REMOTE UNWINDER, ct_unwinder_address(server->target));
    for (size_t i = 0; !server->failed && i < libraries->list.count; i++) {
        const struct ct_library *library = ct_table_at(&libraries->list, i);
        describe_library(server->document, library->path, library->address);
    }
    ct_write_text(server->document, "</library-list>");
}

/* Describes a document, and returns the part of it that is asked for. */
static struct ct_cursor part_of(struct server *server, void (*describe)(struct server *server),
                                uint64_t offset, uint64_t size)
{
    ct_writer_empty(server->document);
    describe(server);
    struct ct_cursor rest =
        ct_cursor_over(server->document->memory, (size_t)(server->document->at - server->document->memory));
    ct_take(&rest, offset);
    return ct_cursor_over(rest.at, (size_t)CT_MIN(CT_MIN(size, MOST_REQUEST), ct_cursor_left(&rest)));
}

/* TEXT has an offset and a size. */
static void write_part(struct server *server, void (*describe)(struct server *server), const char *text)
{
    uint64_t offset = take_hex(&text);
    struct ct_cursor part = part_of(server, describe, offset, take_hex(&text));
    ct_write_text(server->reply, (const char *)part.end < server->document->at ? "m" : "l");
    write_binary(server->reply, part);
}

/* Whether TEXT starts with PATH in hexadecimal. */
static bool names(const char *text, const char *path)
{
    for (char digits[3]; *path; path++) {
        snprintf(digits, sizeof digits, "%02x", (uint8_t)*path);
        if (!skip(&text, digits))
            return false;
    }
    return *text == ',';
}

/* There is one file. To compare build IDs, gdb leaves the prefix on. */
static void open_file(struct server *server, const char *text)
{
    if (server->phase == OFFERED && names(text, UNWINDER))
        server->phase = LOADED;
    ct_write_text(server->reply, names(text, UNWINDER) || names(text, REMOTE UNWINDER) ? "F1" : "F-1,2");
}

/* With a build ID, gdb would ask about it before the exec. */
static void describe_unwinder(struct server *server)
{
    ct_write_unwinder(server->document, server->target, server->phase >= OFFERED);
}

static void read_file(struct server *server, const char *text)
{
    uint64_t size = take_hex(&text);
    struct ct_cursor part = part_of(server, describe_unwinder, take_hex(&text), size);
    ct_writef(server->reply, "F%zx;", ct_cursor_left(&part));
    write_binary(server->reply, part);
}

static void describe_program(struct server *server)
{
    ct_write_text(server->document, REMOTE UNWINDER);
}

/* A program that stays is moved out of the way. With one for Linux, gdb would take no list of libraries. */
static void write_offsets(struct server *server)
{
    if (server->phase != OFFERED)
        return;
    server->phase = DECLINED;
    ct_write_text(server->reply,
                  ct_is_bare_metal(server->player.tape->trace->capture)
                      ? "Text=dead000000000;Data=dead000000000;Bss=dead000000000"
                      : "E.gdb has kept its own program, with which it cannot replay. Start it with none");
}

static void write_actions(struct server *server)
{
    server->phase = server->phase == WILL_EXECUTE ? OFFERED : server->phase;
    ct_write_text(server->reply, "vCont;c;C;s;S;r");
}

static void answer_word(struct server *server, const char *text)
{
    if (skip(&text, "qSupported"))
        ct_writef(server->reply,
                  "PacketSize=%x;QStartNoAckMode+;ReverseStep+;ReverseContinue+;swbreak+;exec-events+;"
                  "qXfer:features:read+;qXfer:threads:read+;qXfer:libraries:read+;qXfer:exec-file:read+",
                  MOST_REQUEST - 1);
    else if (skip(&text, "qOffsets"))
        write_offsets(server);
    else if (skip(&text, "qXfer:exec-file:read::"))
        write_part(server, describe_program, text);
    else if (skip(&text, "qXfer:features:read:target.xml:"))
        write_part(server, describe_target, text);
    else if (skip(&text, "qXfer:threads:read::"))
        write_part(server, describe_threads, text);
    else if (skip(&text, "qXfer:libraries:read::"))
        write_part(server, describe_libraries, text);
    else if (skip(&text, "qAttached"))
        ct_write_text(server->reply, "1");
    else if (skip(&text, "vCont?"))
        write_actions(server);
    else if (skip(&text, "vCont;"))
        resume(server, false, text);
    else if (skip(&text, "vFile:open:"))
        open_file(server, text);
    else if (skip(&text, "vFile:pread:1,"))
        read_file(server, text);
    else if (skip(&text, "vFile:close:"))
        ct_write_text(server->reply, "F0");
    else if (skip(&text, "vKill"))
        ct_write_text(server->reply, "OK");
}

/* An empty reply says that a request is not known. */
static void answer(struct server *server, const char *text)
{
    char letter = *text;
    if (letter == 'q' || letter == 'v') {
        answer_word(server, text);
    } else if (letter == '?' && server->phase == WILL_EXECUTE && server->has_description) {
        write_exec(server);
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
    } else if (letter == 's' || letter == 'c' || skip(&text, "b")) {
        resume(server, letter == 'b', text);
    } else if (letter && strchr("GMPX", letter)) {
        ct_write_text(server->reply, "E01");
    } else if (letter == 'D' || skip(&text, "QStartNoAckMode")) {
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

static void send_reply(struct ct_writer *reply, FILE *output)
{
    uint8_t sum = 0;
    for (const char *at = reply->memory; at < reply->at; at++)
        sum += (uint8_t)*at;
    fprintf(output, "$");
    fwrite(reply->memory, 1, (size_t)(reply->at - reply->memory), output);
    fprintf(output, "#%02x", sum);
    ct_writer_empty(reply);
}

/* After an exec gdb asks about vCont and goes on, and complains until there is a stop. So that comes early.
 */
static bool exchange(struct server *server, const char *request, FILE *output, struct ct_error *error)
{
    fputs(server->is_acknowledging ? "+" : "", output);
    if (server->phase == EXECUTED && skip(&request, "vCont;")) {
        server->phase = LOADED;
    } else {
        answer(server, request);
        if (server->reply->failed || server->document->failed)
            return ct_fail_memory(error);
        if (server->failed || !ct_machine_check_binaries(server->player.tape->trace->machine, error))
            return false;
        send_reply(server->reply, output);
    }
    if (server->phase == EXECUTING && skip(&request, "vCont?")) {
        server->phase = EXECUTED;
        write_stop(server, "");
        send_reply(server->reply, output);
    }
    return (fflush(output) == 0 && !ferror(output)) || ct_fail_errno(error, "cannot answer the debugger");
}

/* To gdb, IDs below 1 mean any thread or all. Threads that have no others get the lowest that are free. */
static bool list_threads(struct server *server)
{
    const struct ct_table *threads = &server->player.tape->threads;
    struct ct_table taken = CT_TABLE(uint32_t, uint32_t);
    bool done = true;
    for (size_t i = 0; done && i < threads->count; i++)
        done = ct_table_add(&taken, &((const struct ct_tape_thread *)ct_table_at(threads, i))->tid, NULL);
    for (uint32_t i = 0, spare = 0; done && i < threads->count; i++) {
        int32_t tid = ((const struct ct_tape_thread *)ct_table_at(threads, i))->tid;
        bool is_good = tid > 0 && !ct_table_find(&server->ids, &tid);
        while (!is_good && (spare++, ct_table_find(&taken, &spare)))
            continue;
        done = ct_table_add(&server->ids, &(uint32_t){is_good ? (uint32_t)tid : spare}, NULL);
    }
    ct_table_clear(&taken);
    return done;
}

bool ct_serve_debugger(struct ct_tape *tape, FILE *input, FILE *output, struct ct_error *error)
{
    const struct ct_gdb_target *target = ct_gdb_target_of(tape);
    struct server server = {{tape, calloc(tape->threads.count, sizeof(uint64_t)),
                             .interruption = ct_interruption_address(target)},
                            target,
                            ct_writer_open_memory(),
                            ct_writer_open_memory(),
                            .ids = CT_TABLE(uint32_t, uint32_t),
                            .stepped = CT_ANY_THREAD,
                            .unwound = CT_ANY_THREAD,
                            .is_acknowledging = true,
                            .error = error};
    bool ok = (server.player.points && server.reply && server.document && list_threads(&server)) ||
              ct_fail_memory(error);
    char request[MOST_REQUEST] = "";
    while (ok && read_request(input, request))
        ok = exchange(&server, request, output, error);
    ok = ok && (!ferror(input) || ct_fail_errno(error, "cannot read the debugger's requests"));
    ct_libraries_remove(&server.libraries);
    ct_writer_free_memory(server.reply);
    ct_writer_free_memory(server.document);

    ct_table_clear(&server.ids);
    free(server.player.breakpoints.items);
    free(server.player.frames.items);
    free(server.player.points);
    return ok;
}
