#include "protocol/etm3/legacy.h"

#ifdef CT_HAS_OPENCSD

#include "base/dynamic.h"
#include "isa/instruction.h"

#include <errno.h>
#include <opencsd/c_api/opencsd_c_api.h>
#include <pthread.h>

/* libopencsd 1.3 never frees the 32 bytes that hold a decoder's callback. */
#ifdef CT_CHECKS_LEAKS
#include <sanitizer/lsan_interface.h>
#define LEAKING(call) (__lsan_disable(), (call), __lsan_enable())
#else
#define LEAKING(call) (call)
#endif

enum {
    ASYNC_SIZE = 6,
    MAX_READ_PER_ELEMENT = 1 << 17, /* stops a walk through memory that has no branch */
};

/* The rest of a mapping's code, from the address that was first read in it. */
struct window {
    uint64_t start;
    size_t size;
    const uint8_t *bytes;
    bool is_kernel;
};

struct ct_legacy {
    void *library;
    dcd_tree_handle_t tree;
    bool m_profile, is_ptm;
    struct ct_legacy_lister lister;
    struct ct_recorder *recorder; /* during a call */

    const struct ct_space *space; /* that `window` and the library's cache were read from */
    struct window window;
    bool library_caches;
    size_t read_since_element;

    uint32_t position;    /* in the buffer, modulo 2^32 as the library counts */
    uint32_t unsynced_at; /* the first byte that is not yet counted as undecoded */
    bool is_synced;
    bool is_astray; /* the library walks on from a mismatch, until the trace gives it an address */
};

/* libopencsd lists its decoders in global tables that have no lock. */
static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

static const uint8_t *code_at(struct ct_legacy *legacy, uint64_t address, size_t *available)
{
    struct window *window = &legacy->window;
    if (address - window->start >= window->size) {
        ct_recorder_locate(legacy->recorder);
        legacy->space = legacy->recorder->place.thread_space;
        const struct ct_mapping *mapping = ct_space_find(legacy->space, address);
        *window = (struct window){.start = address, .is_kernel = mapping && mapping->is_kernel};
        if (mapping)
            window->bytes = ct_mapping_code(mapping, address, &window->size);
    }
    *available = window->size - (size_t)(address - window->start);
    return *available ? window->bytes + (address - window->start) : NULL;
}

static uint32_t read_code(const void *context, const ocsd_vaddr_t address, const ocsd_mem_space_acc_t space,
                          const uint32_t wanted, uint8_t *buffer)
{
    (void)space;
    struct ct_legacy *legacy = (struct ct_legacy *)context;
    size_t available;
    const uint8_t *code = code_at(legacy, address, &available);
    if (!code || legacy->read_since_element > MAX_READ_PER_ELEMENT)
        return 0;
    legacy->library_caches |= wanted > 4;
    legacy->read_since_element += wanted;
    memcpy(buffer, code, CT_MIN(available, wanted));
    /* The library always takes four bytes, even for a 16-bit instruction that ends the code. */
    struct ct_instruction last;
    if (available == 2 && wanted >= 4 && ct_instruction_decode(CT_ISA_T32, code, available, address, &last)) {
        buffer[2] = buffer[3] = 0;
        return 4;
    }
    return (uint32_t)CT_MIN(available, wanted);
}

static bool attach_memory(struct ct_legacy *legacy)
{
    return CT_LIBRARY_FUNCTION(legacy->library, ocsd_dt_add_callback_mem_acc)(
               legacy->tree, 0, UINT32_MAX, OCSD_MEM_SPACE_ANY, read_code, legacy) == OCSD_OK;
}

/* For these protocols the library keeps cached code when the process changes. Replacing its accessor is the
 * only way to drop it. */
static void forget_code(struct ct_legacy *legacy)
{
    legacy->window.size = 0;
    if (!legacy->library_caches)
        return;
    legacy->library_caches = false;
    CT_LIBRARY_FUNCTION(legacy->library, ocsd_dt_remove_mem_acc)(legacy->tree, 0, OCSD_MEM_SPACE_ANY);
    legacy->recorder->walker->failed |= !attach_memory(legacy);
}

static void follow_space(struct ct_legacy *legacy)
{
    if (!legacy->recorder->core->started)
        return;
    ct_recorder_locate(legacy->recorder);
    if (legacy->recorder->place.thread_space != legacy->space)
        forget_code(legacy);
}

static void note_context(struct ct_legacy *legacy, const ocsd_pe_context *traced)
{
    struct ct_context context = legacy->recorder->core->context;
    context.security = traced->security_level == ocsd_sec_nonsecure ? CT_NON_SECURE : CT_SECURE;
    context.thread = traced->ctxt_id_valid ? (int32_t)traced->context_id : context.thread;
    context.names_thread |= traced->ctxt_id_valid;
    ct_note_context(legacy->recorder, context);
    follow_space(legacy);
}

/* These protocols have no exception level, so the address tells the kernel from a process. */
static void note_level(struct ct_legacy *legacy, bool is_kernel)
{
    struct ct_context context = legacy->recorder->core->context;
    context.level = is_kernel;
    ct_note_context(legacy->recorder, context);
}

static enum ct_isa isa_of(const ocsd_generic_trace_elem *element)
{
    return element->isa == ocsd_isa_arm ? CT_ISA_A32 : CT_ISA_T32;
}

static uint8_t flags_of(struct ct_legacy *legacy, const ocsd_generic_trace_elem *element)
{
    if (element->last_i_type != OCSD_INSTR_BR && element->last_i_type != OCSD_INSTR_BR_INDIRECT)
        return element->last_instr_exec ? 0 : CT_IS_SKIPPED;
    uint64_t address = element->en_addr - element->last_instr_sz;
    size_t available;
    const uint8_t *code = code_at(legacy, address, &available);
    struct ct_instruction last;
    unsigned flags = ct_instruction_decode(isa_of(element), code, available, address, &last) ? last.flags : 0;
    return (uint8_t)(flags | CT_IS_BRANCH | (element->last_i_type == OCSD_INSTR_BR ? 0 : CT_IS_INDIRECT) |
                     (element->last_instr_exec ? CT_IS_TAKEN : CT_IS_SKIPPED));
}

/* A T32 branch that looks unconditional may be in an IT block. */
static bool is_impossible(const struct ct_range *range)
{
    return range->isa == CT_ISA_A32 && (range->flags & (CT_IS_BRANCH | CT_IS_SKIPPED | CT_IS_CONDITIONAL)) ==
                                           (CT_IS_BRANCH | CT_IS_SKIPPED);
}

static void note_range(struct ct_legacy *legacy, const ocsd_generic_trace_elem *element)
{
    struct ct_recorder *recorder = legacy->recorder;
    uint64_t size = element->en_addr - element->st_addr;
    struct ct_range range = {
        .start = element->st_addr,
        .size = (uint16_t)size,
        /* ETMv3 has an element for each instruction, and not every version of the library counts it. */
        .instructions = (uint16_t)(size == element->last_instr_sz ? 1 : element->num_instr_range),
        .last_size = element->last_instr_sz,
        .isa = (uint8_t)isa_of(element),
        .flags = flags_of(legacy, element),
    };
    size_t available;
    code_at(legacy, range.start, &available);
    note_level(legacy, legacy->window.is_kernel);
    bool is_malformed = size > UINT16_MAX || (size && (!range.instructions || range.last_size > size));
    if (!legacy->is_astray && (is_malformed || is_impossible(&range))) {
        ct_note_gap(recorder, CT_GAP_MISMATCH, range.start);
        legacy->is_astray = true;
    }
    if (legacy->is_astray)
        legacy->is_astray = (range.flags & (CT_IS_TAKEN | CT_IS_INDIRECT)) != (CT_IS_TAKEN | CT_IS_INDIRECT);
    else if (size)
        ct_recorder_run(recorder, range.start | (range.isa == CT_ISA_T32), (struct ct_mode){CT_ISA_A32, 0},
                        ct_ask_range(&range));
}

static enum ct_exception_kind exception_kind(bool m_profile, uint32_t number)
{
    enum { M_USAGE = 9, M_SVC = 11, M_MEMORY = 13, M_RESET = 17, M_HARD = 19, M_BUS = 21 };
    enum { DEBUG_HALT = 1, SMC, HYP, ASYNCHRONOUS_ABORT, RESET = 8, SVC = 10, IRQ = 14, FIQ };
    if (number == (m_profile ? M_RESET : RESET))
        return CT_EXCEPTION_RESET;
    if (m_profile ? number == M_SVC : number == SVC || number == SMC || number == HYP)
        return CT_EXCEPTION_CALL;
    bool is_fault =
        m_profile ? number == M_USAGE || number == M_MEMORY || number == M_HARD || number == M_BUS
                  : number != DEBUG_HALT && number != ASYNCHRONOUS_ABORT && number != IRQ && number != FIQ;
    return is_fault ? CT_EXCEPTION_FAULT : CT_EXCEPTION_INTERRUPT;
}

static void note_exception(struct ct_legacy *legacy, const ocsd_generic_trace_elem *element)
{
    bool returns = element->excep_ret_addr && !legacy->is_astray;
    if (element->excep_data_marker)
        return;
    ct_note_event(legacy->recorder, (struct ct_event){.kind = CT_EVENT_EXCEPTION,
                                                      .detail = (uint8_t)exception_kind(
                                                          legacy->m_profile, element->exception_number),
                                                      .isa = (uint8_t)isa_of(element),
                                                      .has_return_address = returns,
                                                      .value = returns ? element->en_addr : 0});
    legacy->is_astray = false;
}

static void lose_sync(struct ct_legacy *legacy, uint32_t position)
{
    if (!legacy->is_synced)
        return;
    ct_note_gap(legacy->recorder, CT_GAP_BAD_PACKET, 0);
    legacy->is_synced = false;
    legacy->unsynced_at = position;
}

static void note_trace_on(struct ct_legacy *legacy, const ocsd_generic_trace_elem *element, uint32_t position)
{
    uint32_t skipped = position - legacy->unsynced_at;
    if (!legacy->is_synced && skipped > ASYNC_SIZE && skipped <= INT32_MAX)
        legacy->recorder->undecoded_bytes += skipped - ASYNC_SIZE;
    if (element->trace_on_reason == TRACE_ON_OVERFLOW)
        ct_note_gap(legacy->recorder, CT_GAP_OVERFLOW, 0);
    else
        ct_note_trace_on(legacy->recorder);
    legacy->is_synced = true;
    legacy->is_astray = false;
}

static ocsd_datapath_resp_t take_element(const void *context, const ocsd_trc_index_t index,
                                         const uint8_t trace_id, const ocsd_generic_trace_elem *element)
{
    (void)trace_id;
    struct ct_legacy *legacy = (struct ct_legacy *)context;
    struct ct_recorder *recorder = legacy->recorder;
    legacy->read_since_element = 0;
    switch (element->elem_type) {
    case OCSD_GEN_TRC_ELEM_INSTR_RANGE:
        note_range(legacy, element);
        break;
    case OCSD_GEN_TRC_ELEM_NO_SYNC:
        lose_sync(legacy, (uint32_t)index);
        break;
    case OCSD_GEN_TRC_ELEM_TRACE_ON:
        note_trace_on(legacy, element, (uint32_t)index);
        break;
    case OCSD_GEN_TRC_ELEM_PE_CONTEXT:
        note_context(legacy, &element->context);
        break;
    case OCSD_GEN_TRC_ELEM_ADDR_NACC:
        if (!legacy->is_astray)
            ct_note_gap(recorder, CT_GAP_NO_CODE, element->st_addr);
        legacy->is_astray = false;
        break;
    case OCSD_GEN_TRC_ELEM_EXCEPTION:
        note_exception(legacy, element);
        break;
    case OCSD_GEN_TRC_ELEM_EXCEPTION_RET:
        ct_note_event(recorder, (struct ct_event){.kind = CT_EVENT_EXCEPTION_RETURN});
        break;
    case OCSD_GEN_TRC_ELEM_TIMESTAMP:
        ct_note_timestamp(recorder, element->timestamp);
        follow_space(legacy);
        break;
    default:
        break;
    }
    if (element->has_cc)
        ct_note_cycles(recorder, element->cycle_count);
    return OCSD_RESP_CONT;
}

static ocsd_datapath_resp_t take_packet(const void *context, const ocsd_datapath_op_t operation,
                                        const ocsd_trc_index_t index, const void *packet)
{
    const struct ct_legacy *legacy = context;
    char text[512];
    if (operation == OCSD_OP_DATA &&
        CT_LIBRARY_FUNCTION(legacy->library, ocsd_pkt_str)(
            legacy->is_ptm ? OCSD_PROTOCOL_PTM : OCSD_PROTOCOL_ETMV3, packet, text, sizeof text) == OCSD_OK)
        legacy->lister.take(legacy->lister.context, (uint32_t)index, text);
    return OCSD_RESP_CONT;
}

static ocsd_err_t create_decoder(struct ct_legacy *legacy, const struct ct_trace_unit *unit)
{
    static const ocsd_core_profile_t profiles[] = {
        [CT_CORE_A] = profile_CortexA, [CT_CORE_R] = profile_CortexR, [CT_CORE_M] = profile_CortexM};
    ocsd_arch_version_t architecture = unit->architecture >= 8 ? ARCH_V8 : ARCH_V7;
    uint32_t id = unit->trace_id ? unit->trace_id : 1;
    ocsd_etmv3_cfg etm3 = {unit->etmidr, unit->etmcr,  unit->etmccer,
                           id,           architecture, profiles[unit->profile]};
    ocsd_ptm_cfg ptm = {unit->etmidr, unit->etmcr, unit->etmccer, id, architecture, profiles[unit->profile]};
    bool is_ptm = legacy->is_ptm = unit->protocol == CT_PROTOCOL_PTM;

    /* Its log is shared by all decoders, and would be written from several threads. */
    CT_LIBRARY_FUNCTION(legacy->library, ocsd_def_errlog_init)(OCSD_ERR_SEV_NONE, 0);
    legacy->tree = CT_LIBRARY_FUNCTION(legacy->library, ocsd_create_dcd_tree)(OCSD_TRC_SRC_SINGLE, 0);
    if (!legacy->tree)
        return OCSD_ERR_MEM;
    unsigned char channel;
    ocsd_err_t status = CT_LIBRARY_FUNCTION(legacy->library, ocsd_dt_create_decoder)(
        legacy->tree, is_ptm ? OCSD_BUILTIN_DCD_PTM : OCSD_BUILTIN_DCD_ETMV3,
        legacy->lister.take ? OCSD_CREATE_FLG_PACKET_PROC : OCSD_CREATE_FLG_FULL_DECODER,
        is_ptm ? (void *)&ptm : (void *)&etm3, &channel);
    if (status == OCSD_OK && legacy->lister.take)
        return CT_LIBRARY_FUNCTION(legacy->library, ocsd_dt_attach_packet_callback)(
            legacy->tree, channel, OCSD_C_API_CB_PKT_SINK, (void *)take_packet, legacy);
    if (status == OCSD_OK)
        LEAKING(status = CT_LIBRARY_FUNCTION(legacy->library,
                                             ocsd_dt_set_gen_elem_outfn)(legacy->tree, take_element, legacy));
    return status == OCSD_OK && !attach_memory(legacy) ? OCSD_ERR_MEM : status;
}

struct ct_legacy *ct_legacy_create_lister(const struct ct_trace_unit *unit, struct ct_legacy_lister lister,
                                          struct ct_error *error)
{
    void *library = ct_load_library("libopencsd_c_api.so.1", error);
    if (!library) {
        ct_fail(error, CT_ERROR_UNSUPPORTED, "%s; on Debian, apt install libopencsd1 provides it",
                error->status == CT_OK ? "ETMv3 and PTM trace needs libopencsd_c_api.so.1" : error->message);
        return NULL;
    }
    struct ct_legacy *legacy = calloc(1, sizeof *legacy);
    if (!legacy) {
        ct_fail_memory(error);
        return NULL;
    }
    legacy->library = library;
    legacy->lister = lister;
    legacy->m_profile = unit->profile == CT_CORE_M;
    pthread_mutex_lock(&library_lock);
    ocsd_err_t status = create_decoder(legacy, unit);
    pthread_mutex_unlock(&library_lock);
    if (status == OCSD_OK)
        return legacy;
    ct_legacy_destroy(legacy);
    if (status == OCSD_ERR_MEM)
        ct_fail_memory(error);
    else
        ct_fail(error, CT_ERROR_UNSUPPORTED,
                "libopencsd cannot decode the trace of CPU %d, whose ETMCR is %#x; record without data trace",
                unit->cpu, unit->etmcr);
    return NULL;
}

void ct_legacy_destroy(struct ct_legacy *legacy)
{
    if (legacy && legacy->tree) {
        pthread_mutex_lock(&library_lock);
        CT_LIBRARY_FUNCTION(legacy->library, ocsd_destroy_dcd_tree)(legacy->tree);
        pthread_mutex_unlock(&library_lock);
    }
    free(legacy);
}

static ocsd_datapath_resp_t send(struct ct_legacy *legacy, ocsd_datapath_op_t operation, const uint8_t *bytes,
                                 uint32_t size, uint32_t *used)
{
    errno = 0;
    ocsd_datapath_resp_t response = CT_LIBRARY_FUNCTION(legacy->library, ocsd_dt_process_data)(
        legacy->tree, operation, legacy->position, size, bytes, used);
    /* The library takes a failed allocation for bad trace. */
    if (errno == ENOMEM && legacy->recorder)
        legacy->recorder->walker->failed = true;
    return response;
}

static void end_buffer(struct ct_legacy *legacy)
{
    send(legacy, OCSD_OP_EOT, NULL, 0, NULL);
    send(legacy, OCSD_OP_RESET, NULL, 0, NULL);
    if (!legacy->is_synced)
        legacy->recorder->undecoded_bytes += legacy->position - legacy->unsynced_at;
    forget_code(legacy);
    legacy->position = legacy->unsynced_at = 0;
    legacy->is_synced = false;
}

static size_t decode(const struct ct_decoder *decoder, size_t at, size_t stop)
{
    struct ct_legacy **state = decoder->state;
    if (!*state)
        *state = ct_legacy_create(decoder->config, &(struct ct_error){0});
    struct ct_legacy *legacy = *state;
    decoder->recorder->walker->failed |= !legacy;
    if (!legacy)
        return stop;
    legacy->recorder = decoder->recorder;
    follow_space(legacy);
    while (at < stop && !ct_recorder_failed(decoder->recorder)) {
        uint32_t used = 0;
        ocsd_datapath_resp_t response =
            send(legacy, OCSD_OP_DATA, decoder->bytes + at, (uint32_t)CT_MIN(stop - at, INT32_MAX), &used);
        if (OCSD_DATA_RESP_IS_FATAL(response) || !used) {
            lose_sync(legacy, legacy->position + used);
            send(legacy, OCSD_OP_RESET, NULL, 0, NULL);
            used = CT_MAX(used, 1);
        }
        legacy->position += used;
        at += used;
    }
    return stop;
}

static void flush(const struct ct_decoder *decoder)
{
    struct ct_legacy *legacy = *(struct ct_legacy **)decoder->state;
    if (!legacy)
        return;
    legacy->recorder = decoder->recorder;
    end_buffer(legacy);
}

void ct_legacy_list(struct ct_legacy *legacy, const uint8_t *bytes, uint32_t size, bool last)
{
    for (uint32_t done = 0, used = 0; done < size; done += used, legacy->position += used) {
        used = 0;
        if (OCSD_DATA_RESP_IS_FATAL(send(legacy, OCSD_OP_DATA, bytes + done, size - done, &used)) || !used) {
            legacy->lister.take(legacy->lister.context, legacy->position + used,
                                "BAD_SEQUENCE : Invalid packet");
            send(legacy, OCSD_OP_RESET, NULL, 0, NULL);
            used = CT_MAX(used, 1);
        }
    }
    if (last)
        send(legacy, OCSD_OP_EOT, NULL, 0, NULL);
}

#else

static bool refuse(struct ct_error *error)
{
    return ct_fail(error, CT_ERROR_UNSUPPORTED,
                   "ETMv3 and PTM trace needs libopencsd, which this build lacks; on Debian, run apt install "
                   "libopencsd-dev, and build again with -DCORETRAIL_OPENCSD=ON");
}

struct ct_legacy *ct_legacy_create_lister(const struct ct_trace_unit *unit, struct ct_legacy_lister lister,
                                          struct ct_error *error)
{
    (void)unit, (void)lister;
    refuse(error);
    return NULL;
}

void ct_legacy_destroy(struct ct_legacy *legacy)
{
    (void)legacy;
}

static size_t decode(const struct ct_decoder *decoder, size_t at, size_t stop)
{
    (void)decoder, (void)at;
    return stop;
}

static void flush(const struct ct_decoder *decoder)
{
    (void)decoder;
}

void ct_legacy_list(struct ct_legacy *legacy, const uint8_t *bytes, uint32_t size, bool last)
{
    (void)legacy, (void)bytes, (void)size, (void)last;
}

#endif

struct ct_legacy *ct_legacy_create(const struct ct_trace_unit *unit, struct ct_error *error)
{
    return ct_legacy_create_lister(unit, (struct ct_legacy_lister){0}, error);
}

static bool configure(void *config, const struct ct_trace_unit *unit, struct ct_error *error)
{
    struct ct_legacy *trial = ct_legacy_create(unit, error);
    *(struct ct_trace_unit *)config = *unit;
    ct_legacy_destroy(trial);
    return trial;
}

static void free_state(void *state)
{
    ct_legacy_destroy(*(struct ct_legacy **)state);
}

const struct ct_decoder_methods ct_legacy_decoder = {
    .config_size = sizeof(struct ct_trace_unit),
    .state_size = sizeof(struct ct_legacy *),
    .configure = configure,
    .decode = decode,
    .flush = flush,
    .free_state = free_state,
};
