/* Decodes CoreSight trace with libopencsd alone, with all code in memory.
 *
 * usage: opencsd_oracle ranges|count CAPTURE < PLAN, or --version
 * `ranges` prints as `coretrail dump --ranges` does, and `count` prints the number of instructions.
 * tracegen/oracle.py writes the plan. Its numbers are hexadecimal:
 *   unit TRACE_ID TRCCONFIGR TRCIDR0 TRCIDR1 TRCIDR2 TRCIDR8 TRCDEVARCH   (TRCDEVARCH is 0 for ETMv4)
 *   unit TRACE_ID ETMCR ETMCCER ETMIDR                                    (ETMv3 and PTM)
 *   image ADDRESS OFFSET SIZE PATH
 *   fragment TRACE_ID OFFSET SIZE                                         (TRACE_ID is 0 for frames) */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <opencsd/c_api/opencsd_c_api.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct oracle {
    dcd_tree_handle_t framed, raw;
    bool has_raw_decoder, prints_ranges;
    unsigned raw_id;
    uint64_t instructions;
};

static void check(ocsd_err_t status, const char *step)
{
    if (status != OCSD_OK)
        errx(1, "libopencsd failed to %s: error %d", step, (int)status);
}

static const uint8_t *map_file(const char *path, uint64_t *size)
{
    struct stat status;
    int descriptor = open(path, O_RDONLY);
    if (descriptor < 0 || fstat(descriptor, &status))
        err(1, "%s", path);
    *size = (uint64_t)status.st_size;
    const uint8_t *bytes = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        err(1, "%s", path);
    close(descriptor);
    return bytes;
}

static ocsd_datapath_resp_t on_element(const void *context, ocsd_trc_index_t index, uint8_t trace_id,
                                       const ocsd_generic_trace_elem *element)
{
    (void)index;
    struct oracle *oracle = (struct oracle *)context;
    if (element->elem_type != OCSD_GEN_TRC_ELEM_INSTR_RANGE)
        return OCSD_RESP_CONT;
    /* ETMv3 has an element for each instruction, and libopencsd 1.3 does not count it. */
    uint32_t count =
        element->en_addr - element->st_addr == element->last_instr_sz ? 1 : element->num_instr_range;
    oracle->instructions += count;
    if (oracle->prints_ranges)
        printf("%x %" PRIx64 " %" PRIx64 " %" PRIu32 " %c\n", oracle->raw_id ? oracle->raw_id : trace_id,
               element->st_addr, element->en_addr, count, element->last_instr_exec ? 'E' : 'N');
    return OCSD_RESP_CONT;
}

static void add_decoder(struct oracle *oracle, dcd_tree_handle_t tree, const char *name, const void *unit)
{
    unsigned char id;
    check(ocsd_dt_create_decoder(tree, name, OCSD_CREATE_FLG_FULL_DECODER, unit, &id), "create a decoder");
    /* libopencsd 1.3 connects only the decoders that exist already. */
    check(ocsd_dt_set_gen_elem_outfn(tree, on_element, oracle), "set the output");
}

/* One decoder reads all raw fragments, so every unit must be set up alike. */
static void add_unit(struct oracle *oracle, const char *name, const void *unit)
{
    add_decoder(oracle, oracle->framed, name, unit);
    if (!oracle->has_raw_decoder)
        add_decoder(oracle, oracle->raw, name, unit);
    oracle->has_raw_decoder = true;
}

static void add_etm4_unit(struct oracle *oracle, const ocsd_ete_cfg *ete)
{
    ocsd_etmv4_cfg etm = {.reg_idr0 = ete->reg_idr0,
                          .reg_idr1 = ete->reg_idr1,
                          .reg_idr2 = ete->reg_idr2,
                          .reg_idr8 = ete->reg_idr8,
                          .reg_configr = ete->reg_configr,
                          .reg_traceidr = ete->reg_traceidr,
                          .arch_ver = ete->arch_ver,
                          .core_prof = ete->core_prof};
    if (ete->reg_devarch)
        add_unit(oracle, OCSD_BUILTIN_DCD_ETE, ete);
    else
        add_unit(oracle, OCSD_BUILTIN_DCD_ETMV4I, &etm);
}

static void add_etm3_unit(struct oracle *oracle, const ocsd_etmv3_cfg *etm)
{
    ocsd_ptm_cfg ptm = {etm->reg_idr,    etm->reg_ctrl, etm->reg_ccer,
                        etm->reg_trc_id, etm->arch_ver, etm->core_prof};
    if ((etm->reg_idr >> 8 & 15) == 3)
        add_unit(oracle, OCSD_BUILTIN_DCD_PTM, &ptm);
    else
        add_unit(oracle, OCSD_BUILTIN_DCD_ETMV3, etm);
}

static void add_image(struct oracle *oracle, uint64_t address, uint64_t offset, uint64_t size,
                      const char *path)
{
    uint64_t file_size;
    const uint8_t *bytes = map_file(path, &file_size) + offset;
    uint32_t length = (uint32_t)(size < file_size - offset ? size : file_size - offset);
    check(ocsd_dt_add_buffer_mem_acc(oracle->framed, address, OCSD_MEM_SPACE_ANY, bytes, length), "add code");
    check(ocsd_dt_add_buffer_mem_acc(oracle->raw, address, OCSD_MEM_SPACE_ANY, bytes, length), "add code");
}

static void decode(dcd_tree_handle_t tree, const uint8_t *bytes, uint32_t size)
{
    ocsd_dt_process_data(tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
    for (uint32_t done = 0, used; done < size; done += used)
        if (!OCSD_DATA_RESP_IS_CONT(
                ocsd_dt_process_data(tree, OCSD_OP_DATA, done, size - done, bytes + done, &used)))
            errx(1, "libopencsd stopped at byte %" PRIu32 " of a fragment", done + used);
    ocsd_dt_process_data(tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
}

static void follow_plan(struct oracle *oracle, const uint8_t *capture)
{
    char line[8192], path[4096];
    while (fgets(line, sizeof line, stdin)) {
        ocsd_ete_cfg unit = {.arch_ver = ARCH_AA64, .core_prof = profile_CortexA};
        ocsd_etmv3_cfg old = {.arch_ver = ARCH_V7, .core_prof = profile_CortexA};
        uint64_t address, offset, size;
        if (sscanf(line, "unit %x %x %x %x %x %x %x", &unit.reg_traceidr, &unit.reg_configr, &unit.reg_idr0,
                   &unit.reg_idr1, &unit.reg_idr2, &unit.reg_idr8, &unit.reg_devarch) == 7)
            add_etm4_unit(oracle, &unit);
        else if (sscanf(line, "unit %x %x %x %x", &old.reg_trc_id, &old.reg_ctrl, &old.reg_ccer,
                        &old.reg_idr) == 4)
            add_etm3_unit(oracle, &old);
        else if (sscanf(line, "image %" SCNx64 " %" SCNx64 " %" SCNx64 " %4095[^\n]", &address, &offset,
                        &size, path) == 4)
            add_image(oracle, address, offset, size, path);
        else if (sscanf(line, "fragment %x %" SCNx64 " %" SCNx64, &oracle->raw_id, &offset, &size) == 3)
            decode(oracle->raw_id ? oracle->raw : oracle->framed, capture + offset, (uint32_t)size);
        else
            errx(1, "bad line in the plan: %s", line);
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return printf("libopencsd %s\n", ocsd_get_version_str()) < 0;
    if (argc != 3)
        errx(2, "usage: opencsd_oracle ranges|count CAPTURE < PLAN");
    struct oracle oracle = {
        .framed = ocsd_create_dcd_tree(OCSD_TRC_SRC_FRAME_FORMATTED, OCSD_DFRMTR_FRAME_MEM_ALIGN),
        .raw = ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0),
        .prints_ranges = strcmp(argv[1], "ranges") == 0,
    };
    uint64_t size;
    follow_plan(&oracle, map_file(argv[2], &size));
    if (!oracle.prints_ranges)
        printf("%" PRIu64 "\n", oracle.instructions);
    ocsd_destroy_dcd_tree(oracle.framed);
    ocsd_destroy_dcd_tree(oracle.raw);
    return fflush(stdout) != 0;
}
