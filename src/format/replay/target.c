#include "format/replay/target.h"

#include <dwarf.h>

/* COUNT registers. Several are numbered, and those with an empty name are hidden. The label ends a list. */
struct ct_gdb_registers {
    const char *feature; /* that starts here, or NULL */
    int count, bits;
    const char *name, *type;
};

/* DWARF has no number for a register of ours, so the label takes the place of one that holds no variables:
 * here SVE's FFR, which gdb expects 16 places after the last that it knows. */
static const struct ct_gdb_registers aarch64[] = {
    {"aarch64.core", 31, 64, "x", "int"},
    {NULL, 1, 64, "sp", "data_ptr"},
    {NULL, 1, 64, "pc", "code_ptr"},
    {NULL, 1, 32, "cpsr", "int"},
    {"aarch64.fpu", 32, 128, "v", "bytes"},
    {NULL, 1, 32, "fpsr", "int"},
    {NULL, 1, 32, "fpcr", "int"},
    {"replay", 16, 64, "", "int"},
    {NULL, 1, 64, "", "label"},
};

#define ARM(feature, status, type)                                                                           \
    {feature, 13, 32, "r", "uint32"}, {NULL, 1, 32, "sp", "data_ptr"}, {NULL, 1, 32, "lr", "uint32"},        \
        {NULL, 1, 32, "pc", "code_ptr"}, {NULL, 1, 32, status, type},                                        \
        {"arm.vfp", 16, 64, "d", "ieee_double"}, {NULL, 1, 32, "fpscr", "int"},                              \
        {"replay", 1, 32, "d31", "labels"},
static const struct ct_gdb_registers arm[] = {ARM("arm.core", "cpsr", "state")};
static const struct ct_gdb_registers arm_m[] = {ARM("arm.m-profile", "xpsr", "uint32")};

#define RISCV(bits)                                                                                          \
    {"riscv.cpu", 32, bits, "x", "int"}, {NULL, 1, bits, "pc", "code_ptr"},                                  \
        {"riscv.fpu", 32, 64, "f", "ieee_double"}, {"riscv.csr", 1, bits, "dscratch1", "label"},
static const struct ct_gdb_registers rv32[] = {RISCV(32)}, rv64[] = {RISCV(64)};

const struct ct_gdb_target *ct_gdb_target_of(const struct ct_tape *tape)
{
    enum { UNKNOWN = 255, FFR = 47, D31 = 287, DSCRATCH1 = 4096 + 0x7b3 };
    static const struct ct_gdb_target targets[] = {
        [CT_ISA_A64] = {"aarch64", EM_AARCH64, 8, 31, 32, FFR, false, aarch64},
        [CT_ISA_A32] = {"armv8-a", EM_ARM, 4, 13, 15, D31, true, arm},
        [CT_ISA_T32] = {"armv8.1-m.main", EM_ARM, 4, 13, 15, D31, false, arm_m},
        [CT_ISA_RISCV] = {"riscv:rv64", EM_RISCV, 8, 2, UNKNOWN, DSCRATCH1, false, rv64},
        [CT_ISA_RV32] = {"riscv:rv32", EM_RISCV, 4, 2, UNKNOWN, DSCRATCH1, false, rv32}};
    for (size_t i = 0; tape->isa == CT_ISA_RISCV && i < tape->code.count; i++) {
        const struct ct_loaded_code *code = ct_table_at(&tape->code, i);
        if (ct_binary_riscv_isa(code->region->mapping.binary) != CT_ISA_RISCV)
            return &targets[CT_ISA_RV32];
    }
    return &targets[tape->is_m_profile && tape->isa == CT_ISA_A32 ? CT_ISA_T32 : tape->isa];
}

size_t ct_bytes_before_pc(const struct ct_gdb_target *target)
{
    size_t size = 0;
    for (const struct ct_gdb_registers *row = target->registers; strcmp(row->name, "pc") != 0; row++)
        size += (size_t)(row->count * row->bits / 8);
    return size;
}

/* Where the label must have a name, it prints as one bit, which is always set. A vector is not listed among
 * the general registers. Of the state, only the instruction set is known. */
static const char types[] =
    "<struct id=\"label\" size=\"%d\"><field name=\"unavailable\" start=\"0\" end=\"0\"/>"
    "</struct><vector id=\"labels\" type=\"label\" count=\"1\"/>"
    "<struct id=\"state\" size=\"4\"><field name=\"T\" start=\"5\" end=\"5\"/></struct>"
    "<vector id=\"bytes\" type=\"uint8\" count=\"16\"/>";

/* With no OS, gdb takes the list of libraries as it is, and does not look for the dynamic linker's data. */
void ct_describe_target(struct ct_writer *writer, const struct ct_gdb_target *target)
{
    ct_writef(writer, "<target><architecture>%s</architecture><osabi>none</osabi>", target->name);
    int next = 3;
    for (const struct ct_gdb_registers *row = target->registers;; row++) {
        if (row->feature) {
            ct_writef(writer, "%s<feature name=\"org.gnu.gdb.%s\">",
                      row == target->registers ? "" : "</feature>", row->feature);
            ct_writef(writer, types, target->word);
        }
        for (int i = 0; i < row->count; i++) {
            ct_writef(writer, "<reg name=\"%s", row->name);
            if (row->count > 1 && *row->name)
                ct_writef(writer, "%d", i);
            ct_writef(writer, "\" bitsize=\"%d\" type=\"%s\" regnum=\"%d\"/>", row->bits, row->type,
                      !strcmp(row->type, "code_ptr") ? 0
                      : strstr(row->type, "label")   ? 1
                      : !strcmp(row->type, "state")  ? 2
                                                     : next++);
        }
        if (strstr(row->type, "label"))
            break;
    }
    ct_write_text(writer, "</feature></target>");
}

enum { RECORD_SIZE = 64 };

static void put(uint8_t **at, uint64_t value, size_t size)
{
    memcpy(*at, &value, size);
    *at += size;
}

/* A ULEB128 of two bytes. */
#define NUMBER(value) (uint8_t)((value) | 0x80), (uint8_t)((value) >> 7)

static void put_bytes(uint8_t **at, const uint8_t *bytes, size_t size)
{
    memcpy(*at, bytes, size);
    *at += size;
}
#define PUT_BYTES(at, ...) put_bytes(at, (const uint8_t[]){__VA_ARGS__}, sizeof(const uint8_t[]){__VA_ARGS__})

/* The outermost frame asks for the stack pointer, and so gdb stops there. */
static void put_common_entry(uint8_t *at, const struct ct_gdb_target *target, bool is_interruption)
{
    put(&at, RECORD_SIZE - 4, 4);
    put(&at, UINT32_MAX, 4);
    put(&at, 1, 1);
    put(&at, is_interruption ? 'S' : 0, 1U + is_interruption);
    PUT_BYTES(&at, 1, 1, (uint8_t)target->pc);
    PUT_BYTES(&at, DW_CFA_same_value, (uint8_t)target->sp);
    PUT_BYTES(&at, DW_CFA_val_expression, NUMBER(target->pc), 1, DW_OP_deref);
    PUT_BYTES(&at, DW_CFA_val_expression, NUMBER(target->label), 2, DW_OP_plus_uconst,
              is_interruption ? CT_LABEL_STEP / 2 : CT_LABEL_STEP);
    if (is_interruption) {
        PUT_BYTES(&at, DW_CFA_def_cfa_sf, NUMBER(target->label), -(CT_LABEL_STEP / 2) & 0x7f);
        return;
    }
    PUT_BYTES(&at, DW_CFA_def_cfa_expression, 20, DW_OP_bregx, NUMBER(target->label), 0, DW_OP_dup,
              DW_OP_const8u);
    put(&at, ct_outermost_label(target), 8);
    PUT_BYTES(&at, DW_OP_ne, DW_OP_bra, 2, 0, (uint8_t)(DW_OP_breg0 + target->sp), 0);
}

/* Two common entries, and one for each of three stretches of addresses. Zeros do nothing. */
static void put_rules(uint8_t *rules, const struct ct_gdb_target *target)
{
    uint64_t interruption = ct_interruption_address(target);
    const uint64_t bounds[] = {0, interruption - 2, interruption + 2, UINT64_MAX};
    put_common_entry(rules, target, false);
    put_common_entry(rules + RECORD_SIZE, target, true);
    for (size_t i = 0; i < 3; i++) {
        uint8_t *at = rules + (2 + i) * RECORD_SIZE;
        put(&at, RECORD_SIZE - 4, 4);
        put(&at, i == 1 ? RECORD_SIZE : 0, 4);
        put(&at, bounds[i], target->word);
        put(&at, bounds[i + 1] - bounds[i], target->word);
    }
}

static const char names[48] = "\0.debug_frame\0.shstrtab\0.note.gnu.build-id";
static const struct {
    Elf32_Nhdr header;
    char text[20];
} note = {{4, 16, NT_GNU_BUILD_ID}, "GNU\0coretrail"};

/* Where the parts of the file are. Its one segment is the note. */
enum {
    SEGMENT = sizeof(Elf64_Ehdr),
    RULES = SEGMENT + sizeof(Elf64_Phdr),
    NAMES = RULES + 5 * RECORD_SIZE,
    NOTE = NAMES + sizeof names,
    SECTIONS = NOTE + sizeof note,
};

/* But for a segment's flags, which stay 0, both classes of ELF have their fields in the same order. */
static void put_headers(uint8_t *file, const struct ct_gdb_target *target, size_t section_count)
{
    size_t word = target->word, section_size = 16 + 6 * word;
    uint64_t address = ct_unwinder_address(target);
    uint8_t *at = file + EI_NIDENT;
    put(&at, ET_EXEC, 2);
    put(&at, target->machine, 2);
    put(&at, EV_CURRENT, 4);
    put(&at, address, word);
    put(&at, SEGMENT, word);
    put(&at, SECTIONS, word);
    put(&at, target->machine == EM_ARM ? EF_ARM_EABI_VER5 : 0, 4);
    const uint64_t sizes[] = {40 + 3 * word, 8 + 6 * word, 1, section_size, section_count, 2};
    for (size_t i = 0; i < CT_LENGTH(sizes); i++)
        put(&at, sizes[i], 2);
    const uint64_t segment[] = {PT_LOAD, NOTE, address, address, sizeof note, sizeof note};
    at = file + SEGMENT;
    for (size_t i = 0; i < CT_LENGTH(segment); i++)
        put(&at, segment[i], word);
    const uint64_t sections[][6] = {{1, SHT_PROGBITS, 0, 0, RULES, NAMES - RULES},
                                    {14, SHT_STRTAB, 0, 0, NAMES, sizeof names},
                                    {24, SHT_NOTE, SHF_ALLOC, address, NOTE, sizeof note}};
    for (size_t i = 0; i < CT_LENGTH(sections); i++) {
        at = file + SECTIONS + (i + 1) * section_size;
        for (size_t field = 0; field < CT_LENGTH(*sections); field++)
            put(&at, sections[i][field], field < 2 ? 4 : word);
    }
}

void ct_write_unwinder(struct ct_writer *writer, const struct ct_gdb_target *target, bool has_build_id)
{
    uint8_t file[SECTIONS + 4 * sizeof(Elf64_Shdr)] = ELFMAG;
    file[EI_CLASS] = target->word == 8 ? ELFCLASS64 : ELFCLASS32;
    file[EI_DATA] = ELFDATA2LSB;
    file[EI_VERSION] = EV_CURRENT;
    put_headers(file, target, has_build_id ? 4 : 3);
    put_rules(file + RULES, target);
    memcpy(file + NAMES, names, sizeof names);
    memcpy(file + NOTE, &note, sizeof note);
    ct_write(writer, file, sizeof file);
}
