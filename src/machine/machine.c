/* Replays a capture's side-band records into threads, address spaces and binaries. */
#include "machine/machine.h"

#include "base/cursor.h"
#include "image/binaries.h"
#include "image/kallsyms.h"
#include "image/trampoline.h"
#include "machine/memory.h"
#include "machine/moved_text.h"
#include "machine/tasks.h"

#include <stdio.h>

struct id_key {
    uint32_t path; /* its number among the names */
    uint32_t is_guest;
};

struct recorded_id {
    struct id_key key;
    size_t listed;                 /* its index among the capture's binaries, plus one; or 0 */
    struct ct_binary_state *state; /* for mappings that carry no build ID */
};

struct replay {
    struct ct_machine *machine;
    const struct ct_capture *capture;
    struct ct_table ids;
    struct ct_mapping kernels[2];
    CT_VEC(struct ct_mapping) modules;
    size_t ids_indexed, modules_mapped[2];
    bool has_mapped_kernel[2];
};

struct ct_machine {
    struct ct_binaries *binaries;
    struct ct_spaces spaces;        /* of processes, and of memory images */
    struct ct_spaces kernel_spaces; /* which are never moved */
    struct ct_tasks tasks;
    struct ct_space *kernels[2]; /* the host's and a guest's */
    const struct ct_space **memories;
    size_t unit_count;
    struct ct_names core_names;
    CT_VEC(const char *) names_by_unit;
    struct replay replay;

    uint64_t horizon, latest; /* of the latest round, and the latest moment so far */
    size_t size_when_tidied;  /* see size_of() */
    struct ct_spaces retired; /* those from before the latest move, to which trace may still point */
    uint64_t retired_until;
};

static const char *const kernel_names[2] = {"[kernel.kallsyms]", "[guest.kernel.kallsyms]"};

static bool starts_with(const char *text, const char *prefix)
{
    while (*prefix && *text == *prefix)
        text++, prefix++;
    return !*prefix;
}

static bool is_kernel_mode(unsigned cpumode)
{
    return cpumode == CT_PERF_MISC_KERNEL || cpumode == CT_PERF_MISC_GUEST_KERNEL;
}

static struct recorded_id *recorded_id(struct replay *replay, const char *path, bool is_guest)
{
    const char *name = ct_names_add(&replay->machine->binaries->names, path, strlen(path));
    return name ? ct_table_add(&replay->ids, &(struct id_key){ct_name_number(name), is_guest}, NULL) : NULL;
}

static bool index_build_ids(struct replay *replay)
{
    while (replay->ids_indexed < replay->capture->binaries.count) {
        const struct ct_recorded_binary *binary = &replay->capture->binaries.items[replay->ids_indexed++];
        const char *path = binary->path;
        bool is_guest = ct_is_guest_mode(binary->cpumode);
        /* perf lists the kernel under the path of its vmlinux when it knew one. */
        if (is_kernel_mode(binary->cpumode) &&
            (starts_with(path, "[guest.kernel") || (path[0] != '[' && strstr(ct_last_part(path), "vmlinu"))))
            path = kernel_names[is_guest];
        struct recorded_id *entry = recorded_id(replay, path, is_guest);
        if (!entry)
            return false;
        /* In a pipe, the ID may come after the mappings and just before the first sample in them. */
        if (entry->state && !entry->listed && !ct_once_is_done(&entry->state->located))
            entry->state->binary.build_id = binary->build_id;
        else
            entry->state = NULL;
        entry->listed = replay->ids_indexed;
    }
    return true;
}

static struct ct_binary_state *add_binary(struct replay *replay, const char *path,
                                          const struct ct_build_id *id, enum ct_binary_kind kind,
                                          bool is_guest)
{
    struct recorded_id *entry = recorded_id(replay, path, is_guest);
    if (!entry)
        return NULL;
    if (!id->size && entry->state && entry->state->binary.kind == kind)
        return entry->state;
    const struct ct_recorded_binary *listed =
        entry->listed ? &replay->capture->binaries.items[entry->listed - 1] : NULL;
    struct ct_binary_state *state = ct_binaries_add_kind(
        replay->machine->binaries, path, id->size || !listed ? id : &listed->build_id, kind, is_guest);
    if (state && listed)
        state->text_offset = listed->text_offset;
    if (!id->size)
        entry->state = state;
    return state;
}

static struct ct_mapping mapping_of(struct ct_binary_state *state, uint64_t start, uint64_t size)
{
    return (struct ct_mapping){start, start + CT_MIN(size, ~start), start, &state->binary,
                               ct_is_kernel_code(&state->binary)};
}

/* The lowest address of a kernel and its modules. ANCHOR is an address in the kernel, or 0. */
static uint64_t kernel_floor(const struct replay *replay, uint64_t anchor)
{
    enum { MODULE_AREA = 16 << 20, SPLIT_STEP = 256 << 20 };
    uint16_t machine = replay->capture->machine;
    if (anchor >> 63 || (!anchor && machine != EM_ARM && machine != EM_386))
        return UINT64_C(1) << 63;
    if (anchor < SPLIT_STEP || anchor > UINT32_MAX)
        return anchor ? 0 : 0x7f000000;
    return anchor - anchor % SPLIT_STEP - MODULE_AREA;
}

static bool add_kernel(struct replay *replay, const struct ct_side_band *record, bool is_guest)
{
    struct ct_binary_state *state =
        add_binary(replay, kernel_names[is_guest], &record->build_id, CT_BINARY_KERNEL, is_guest);
    if (!state)
        return false;
    /* The name ends in a symbol, and the offset is that symbol's address. simpleperf leaves the offset 0. */
    const char *bracket = strchr(record->text, ']'), *symbol = bracket && bracket[1] ? bracket + 1 : "_text";
    state->anchor_symbol = ct_names_add(&state->owner->names, symbol, strlen(symbol));
    state->anchor = record->file_offset ? record->file_offset : bracket && bracket[1] ? record->start : 0;
    state->binary.has_code = true;

    struct ct_mapping *mapping = &replay->kernels[is_guest];
    *mapping = mapping_of(state, record->start, record->size ? record->size : UINT64_MAX);
    /* Old perfs start it at the lowest symbol, a per-CPU variable, so that it covers all user addresses too.
     */
    uint64_t floor = kernel_floor(replay, state->anchor);
    if (!mapping->start || (mapping->start < floor && mapping->end > floor))
        mapping->start = mapping->file_offset = state->anchor ? state->anchor & ~UINT64_C(0xfff) : floor;
    replay->has_mapped_kernel[is_guest] = false;
    return state->anchor_symbol;
}

static bool add_module(struct replay *replay, const struct ct_side_band *record, bool is_guest)
{
    if (!record->start)
        return true; /* its address was hidden from the recorder */
    struct ct_binary_state *state =
        add_binary(replay, record->text, &record->build_id, CT_BINARY_MODULE, is_guest);
    if (!state)
        return false;
    if (state->anchor && state->anchor != record->start)
        return true; /* a module's code is linked for one address */
    state->anchor = record->start;
    if (record->text[0] != '/' && record->text[0] != '[' && !ct_is_module_path(record->text))
        state->generated_size = record->size;
    state->binary.has_code = true;
    struct ct_mapping mapping = mapping_of(state, record->start, record->size);
    mapping.file_offset = 0;
    return CT_PUSH(replay->modules, mapping);
}

static bool is_anonymous(const char *path)
{
    static const char *const prefixes[] = {"//anon", "/dev/zero", "/anon_hugepage",
                                           "[stack", "/SYSV",     "[heap]"};
    for (size_t i = 0; i < CT_LENGTH(prefixes); i++)
        if (starts_with(path, prefixes[i]))
            return true;
    return false;
}

/* A 64-bit kernel gives 32-bit processes another vdso under the same name. */
static bool is_compat_vdso(struct replay *replay, const struct ct_side_band *record, bool is_guest)
{
    uint16_t machine = replay->capture->machine;
    const struct recorded_id *listed = recorded_id(replay, record->text, is_guest);
    return record->start <= UINT32_MAX && (machine == EM_AARCH64 || machine == EM_X86_64) &&
           !record->build_id.size && !(listed && listed->listed);
}

static bool add_user_mapping(struct replay *replay, uint64_t moment, const struct ct_side_band *record,
                             bool is_guest)
{
    const char *path = record->text;
    bool anonymous = is_anonymous(path);
    struct ct_tasks *tasks = &replay->machine->tasks;
    const struct ct_space *space = ct_tasks_thread(tasks, record->pid, record->tid, moment).space;
    struct ct_mapping mapping;
    if (ct_is_moved_text(space, record, anonymous, &mapping))
        return ct_tasks_map(tasks, moment, record, &mapping, true);
    enum ct_binary_kind kind = starts_with(path, "[vdso") ? CT_BINARY_VDSO : CT_BINARY_USER;
    char symbol_map[32];
    bool is_jitdump = record->executable && ct_is_jitdump_path(path);
    if ((anonymous && record->executable) || is_jitdump) {
        snprintf(symbol_map, sizeof symbol_map, "/tmp/perf-%d.map", record->pid);
        path = symbol_map;
        kind = CT_BINARY_ANONYMOUS;
    }
    if (kind == CT_BINARY_VDSO && is_compat_vdso(replay, record, is_guest))
        path = "[vdso32]";
    struct ct_binary_state *state = add_binary(replay, path, &record->build_id, kind, is_guest);
    if (!state)
        return false;
    /* A runtime maps its jitdump only to have the path recorded. */
    if (is_jitdump)
        return (state->jitdump_path = ct_names_add(&state->owner->names, record->text, strlen(record->text)));
    mapping = mapping_of(state, record->start, record->size);
    if (!anonymous)
        mapping.file_offset = kind == CT_BINARY_VDSO ? 0 : record->file_offset;
    if (record->executable && kind == CT_BINARY_USER) {
        state->code_offset = record->file_offset;
        if (!ct_resolve_apk_mapping(&mapping))
            return false;
        ct_cover_moved_text(space, &mapping);
    }
    mapping.binary->has_code |= record->executable;
    return ct_tasks_map(tasks, moment, record, &mapping, record->executable);
}

static bool add_mapping(struct replay *replay, const struct ct_record *record,
                        const struct ct_side_band *body)
{
    unsigned cpumode = record->misc & CT_PERF_MISC_CPUMODE_MASK;
    bool is_guest = ct_is_guest_mode(cpumode);
    if (!is_kernel_mode(cpumode))
        return ct_tasks_meet(&replay->machine->tasks, record->moment, body->pid, body->tid) &&
               add_user_mapping(replay, record->moment, body, is_guest);
    if (starts_with(body->text, "[kernel.kallsyms") || starts_with(body->text, "[guest.kernel"))
        return add_kernel(replay, body, is_guest);
    return add_module(replay, body, is_guest);
}

/* Code that the kernel made itself, such as a BPF program, counts as a module with one symbol. */
static bool add_kernel_symbol(struct replay *replay, const struct ct_record *record)
{
    enum { UNREGISTER = 1 };
    struct ct_cursor cursor = ct_cursor_over(record->bytes, record->size);
    ct_take(&cursor, sizeof(struct ct_perf_record_header));
    struct ct_side_band body = {.start = ct_take_u64(&cursor)};
    body.size = ct_take_u32(&cursor);
    ct_take(&cursor, sizeof(uint16_t)); /* its type */
    uint16_t flags = ct_take_u16(&cursor);
    body.text = (const char *)cursor.at;
    if (flags & UNREGISTER || !memchr(cursor.at, 0, ct_cursor_left(&cursor)))
        return true;
    return add_module(replay, &body, false);
}

static bool replay_record(struct replay *replay, const struct ct_record *record)
{
    struct ct_tasks *tasks = &replay->machine->tasks;
    struct ct_side_band body;
    if (record->type == CT_PERF_RECORD_KSYMBOL)
        return add_kernel_symbol(replay, record);
    /* A thread's last AUX record comes after its switch out, so only a switch in changes who runs. */
    if (record->type == CT_PERF_RECORD_SWITCH || record->type == CT_PERF_RECORD_SWITCH_CPU_WIDE)
        return record->misc & CT_PERF_MISC_SWITCH_OUT ||
               (ct_tasks_meet(tasks, record->moment, record->pid, record->tid) &&
                ct_tasks_run(tasks, record->moment, record->event_cpu, record->tid, false));
    if (!ct_record_side_band(record, &body))
        return true;
    switch (record->type) {
    case CT_PERF_RECORD_MMAP:
    case CT_PERF_RECORD_MMAP2:
        return add_mapping(replay, record, &body);
    case CT_PERF_RECORD_COMM:
        return ct_tasks_rename(tasks, record->moment, &body);
    case CT_PERF_RECORD_FORK:
        return ct_tasks_fork(tasks, record->moment, &body, !(record->misc & CT_PERF_MISC_FORK_EXEC));
    case CT_PERF_RECORD_ITRACE_START:
        return ct_tasks_meet(tasks, record->moment, body.pid, body.tid) &&
               ct_tasks_run(tasks, record->moment, record->event_cpu, body.tid, true);
    default:
        return ct_tasks_exit(tasks, record->moment, body.pid, body.tid);
    }
}

bool ct_machine_shows_kernel(const struct ct_machine *machine)
{
    CT_EACH (event, machine->replay.capture->events)
        if ((event->is_trace || event->attr.sample_type & CT_PERF_SAMPLE_BRANCH_STACK) &&
            !(event->attr.flags & CT_PERF_ATTR_EXCLUDE_KERNEL))
            return machine->binaries->machine == EM_AARCH64;
    return false;
}

/* It takes the kernel's file, which is not looked for without need. */
static bool map_trampoline(struct replay *replay)
{
    struct ct_machine *machine = replay->machine;
    struct ct_binary *kernel = replay->kernels[0].binary;
    struct ct_mapping mappings[CT_MOST_TRAMPOLINES];
    size_t count = kernel && ct_machine_shows_kernel(machine) ? ct_trampoline_mappings(kernel, mappings) : 0;
    for (size_t i = 0; i < count; i++)
        if (!ct_space_map(&machine->kernel_spaces, machine->kernels[0], &mappings[i], true))
            return false;
    return true;
}

static bool map_kernel(struct replay *replay, bool is_guest)
{
    struct ct_machine *machine = replay->machine;
    const struct ct_open_options *options = machine->binaries->options;
    struct ct_mapping *kernel = &replay->kernels[is_guest];
    bool has_kcore = !is_guest && replay->capture->kcore_dir;
    bool was_given =
        is_guest ? options->guest_vmlinux != NULL : options->vmlinux || options->kallsyms || has_kcore;
    if (!kernel->binary && was_given && !add_kernel(replay, &(struct ct_side_band){.text = ""}, is_guest))
        return false;
    /* A kcore also holds code that no record describes. */
    if (has_kcore || (!is_guest && options->kallsyms && ct_has_kcore(machine->binaries)))
        *kernel = mapping_of(ct_state_of(kernel->binary),
                             CT_MIN(kernel->start, kernel_floor(replay, ct_state_of(kernel->binary)->anchor)),
                             UINT64_MAX);
    replay->has_mapped_kernel[is_guest] = true;
    replay->modules_mapped[is_guest] = 0;
    return ct_space_map(&machine->kernel_spaces, machine->kernels[is_guest], kernel, true) &&
           (is_guest || map_trampoline(replay));
}

/* Modules go in last, because old recordings give the kernel a size that covers them. */
static bool map_kernel_and_modules(struct replay *replay, bool is_guest)
{
    struct ct_machine *machine = replay->machine;
    if (!replay->has_mapped_kernel[is_guest] && !map_kernel(replay, is_guest))
        return false;
    while (replay->modules_mapped[is_guest] < replay->modules.count) {
        const struct ct_mapping *module = &replay->modules.items[replay->modules_mapped[is_guest]++];
        if (module->binary->is_guest == is_guest &&
            !ct_space_map(&machine->kernel_spaces, machine->kernels[is_guest], module, true))
            return false;
    }
    return true;
}

static bool replay_round(struct ct_machine *machine, struct ct_error *error)
{
    struct replay *replay = &machine->replay;
    const struct ct_trace_layout *layout = &replay->capture->layout;
    struct ct_records *records = ct_records_open(replay->capture, CT_RECORDS_SIDE_BAND, error);
    if (!records)
        return false;
    bool enough_memory = index_build_ids(replay);
    error->status = CT_OK;
    for (const struct ct_record *record; enough_memory && (record = ct_records_next(records, error));)
        enough_memory = replay_record(replay, record);
    enough_memory =
        enough_memory && map_kernel_and_modules(replay, false) && map_kernel_and_modules(replay, true);
    ct_records_close(records);
    machine->horizon = layout->horizon;
    machine->latest = CT_MAX(machine->latest, layout->horizon);
    if (layout->buffers.count > 0)
        machine->latest = CT_MAX(machine->latest, layout->buffers.items[layout->buffers.count - 1].moment);
    return enough_memory ? error->status == CT_OK : ct_fail_memory(error);
}

static bool build(struct ct_machine *machine, const struct ct_capture *capture, struct ct_notices *notices,
                  struct ct_error *error)
{
    machine->replay = (struct replay){machine, capture, .ids = CT_TABLE(struct id_key, struct recorded_id)};
    ct_binaries_use_capture(machine->binaries, capture);
    machine->kernels[0] = ct_space_create(&machine->kernel_spaces, NULL);
    machine->kernels[1] = ct_space_create(&machine->kernel_spaces, NULL);
    if (machine->kernel_spaces.failed ||
        !ct_tasks_init(&machine->tasks, &machine->spaces, machine->kernels[0], capture->moments_are_times))
        return ct_fail_memory(error);
    if (capture->container == CT_CONTAINER_PERF || capture->container == CT_CONTAINER_SIMPLEPERF)
        return replay_round(machine, error);
    machine->unit_count = capture->layout.units.count;
    CT_EACH (unit, capture->layout.units) {
        char name[16];
        const char *interned =
            ct_names_add(&machine->core_names, name, (size_t)snprintf(name, sizeof name, "cpu%d", unit->cpu));
        if (!interned || !CT_PUSH(machine->names_by_unit, interned))
            return ct_fail_memory(error);
    }
    machine->memories = ct_memory_spaces(capture, machine->binaries, &machine->spaces, notices, error);
    return machine->memories;
}

struct ct_machine *ct_machine_create(const struct ct_capture *capture, const struct ct_open_options *options,
                                     struct ct_notices *notices, struct ct_error *error)
{
    struct ct_machine *machine = calloc(1, sizeof *machine);
    if (!machine) {
        ct_fail_memory(error);
        return NULL;
    }
    machine->binaries = ct_binaries_create(options, error);
    if (machine->binaries && build(machine, capture, notices, error))
        return machine;
    ct_machine_destroy(machine);
    return NULL;
}

/* About how many kilobytes the tasks take. */
static size_t size_of(const struct ct_machine *machine)
{
    return 16 * machine->spaces.block_count + machine->tasks.span_count / 16;
}

/* It waits until the tasks have doubled, so that the work stays in proportion to the records. */
static bool tidy(struct ct_machine *machine)
{
    enum { LEAST_SIZE = 256 };
    if (machine->horizon > machine->retired_until)
        ct_spaces_clear(&machine->retired);
    if (machine->retired.blocks || size_of(machine) < 2 * machine->size_when_tidied + LEAST_SIZE)
        return true;
    machine->retired = machine->spaces;
    machine->retired_until = machine->latest;
    machine->spaces = (struct ct_spaces){0};
    bool done = ct_tasks_forget(&machine->tasks, machine->horizon);
    machine->size_when_tidied = size_of(machine);
    return done;
}

bool ct_machine_advance(struct ct_machine *machine, struct ct_error *error)
{
    return (tidy(machine) || ct_fail_memory(error)) && replay_round(machine, error);
}

void ct_machine_destroy(struct ct_machine *machine)
{
    if (!machine)
        return;
    ct_tasks_clear(&machine->tasks);
    ct_spaces_clear(&machine->spaces);
    ct_spaces_clear(&machine->kernel_spaces);
    ct_spaces_clear(&machine->retired);
    ct_table_clear(&machine->replay.ids);
    free(machine->replay.modules.items);
    ct_binaries_destroy(machine->binaries);
    ct_names_clear(&machine->core_names);
    free(machine->names_by_unit.items);
    free(machine->memories);
    free(machine);
}

bool ct_machine_each_space(const struct ct_machine *machine,
                           bool (*visit)(void *context, const struct ct_space *space), void *context)
{
    return ct_tasks_each_space(&machine->tasks, visit, context);
}

bool ct_machine_each_thread(const struct ct_machine *machine,
                            bool (*visit)(void *context, const struct ct_thread_view *thread), void *context)
{
    return ct_tasks_each_thread(&machine->tasks, visit, context);
}

struct ct_thread_view ct_machine_thread(const struct ct_machine *machine, int32_t pid, int32_t tid,
                                        uint64_t moment)
{
    struct ct_thread_view view = ct_tasks_thread(&machine->tasks, pid, tid, moment);
    /* A snapshot has no processes. Its samples are named from the first core's memory. */
    if (machine->unit_count)
        view.space = machine->memories[0];
    return view;
}

struct ct_thread_view ct_machine_thread_on(const struct ct_machine *machine, int32_t cpu, int32_t pid,
                                           int32_t tid, uint64_t moment)
{
    struct ct_thread_view view = ct_machine_thread(machine, pid, tid, moment);
    for (size_t i = 0; tid < 0 && i < machine->unit_count; i++)
        if (machine->binaries->capture->layout.units.items[i].cpu == cpu)
            view.comm = machine->names_by_unit.items[i];
    return view;
}

struct ct_cpu_view ct_machine_running(const struct ct_machine *machine, int32_t cpu, uint64_t moment)
{
    return ct_tasks_running(&machine->tasks, cpu, moment);
}

bool ct_machine_has_switches(const struct ct_machine *machine)
{
    return machine->tasks.has_switches;
}

uint64_t ct_machine_trace_start(const struct ct_machine *machine, int32_t cpu, uint64_t since, uint64_t until)
{
    return cpu < 0 ? since : ct_tasks_trace_start(&machine->tasks, cpu, since, until);
}

const struct ct_space *ct_machine_kernel(const struct ct_machine *machine, bool guest)
{
    return machine->kernels[guest];
}

const struct ct_space *ct_machine_memory(const struct ct_machine *machine, int32_t unit, uint16_t view)
{
    if (unit < 0 || (size_t)unit >= machine->unit_count || !view)
        return machine->kernels[0];
    return machine->memories[(size_t)unit * CT_MEMORY_VIEWS + (size_t)__builtin_ctz(view)];
}

bool ct_machine_check_binaries(const struct ct_machine *machine, struct ct_error *error)
{
    return ct_binaries_check(machine->binaries, error);
}

const char *ct_machine_core_name(const struct ct_machine *machine, int32_t unit)
{
    return machine->names_by_unit.items[unit];
}

size_t ct_machine_binary_count(const struct ct_machine *machine)
{
    return machine->binaries->all.count;
}

struct ct_binary *ct_machine_binary(const struct ct_machine *machine, size_t number)
{
    return &machine->binaries->all.items[number]->binary;
}
