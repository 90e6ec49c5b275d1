#include "symbols/disassemble.h"

#include "base/cursor.h"
#include "base/dynamic.h"
#include "base/vec.h"
#include "isa/range.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* The little that is needed of llvm-c/Disassembler.h, a stable interface, so that building needs no LLVM. */
void *LLVMCreateDisasmCPUFeatures(const char *triple, const char *cpu, const char *features, void *context,
                                  int tag_type, void *describe_operand,
                                  const char *(*name_address)(void *, uint64_t, uint64_t *, uint64_t,
                                                              const char **));
size_t LLVMDisasmInstruction(void *decoder, const uint8_t *bytes, uint64_t size, uint64_t address, char *text,
                             size_t text_size);
void LLVMDisasmDispose(void *decoder);

enum { OLDEST_LLVM = 15, NEWEST_LLVM = 40 };

#define ARM_FEATURES "+neon,+fp-armv8,+crypto,+crc,+dotprod,+fullfp16,+ras,+sb,+trustzone,+virtualization"

static const struct target {
    const char *family, *triple, *features;
} targets[CT_SYNTAX_COUNT] = {
    [CT_SYNTAX_A64] = {"AArch64", "aarch64", "+all"},
    [CT_SYNTAX_A32] = {"ARM", "armv8a", ARM_FEATURES},
    [CT_SYNTAX_T32] = {"ARM", "thumbv8a", ARM_FEATURES},
    [CT_SYNTAX_RISCV] = {"RISCV", "riscv64", "+m,+a,+f,+d,+c,+v,+zba,+zbb,+zbs"},
    [CT_SYNTAX_X86_64] = {"X86", "x86_64", ""},
    [CT_SYNTAX_RV32] = {"RISCV", "riscv32", "+m,+a,+f,+d,+c,+zba,+zbb,+zbs"},
    [CT_SYNTAX_RV32_ZCMP] = {"RISCV", "riscv32", "+m,+a,+f,+zca,+zcb,+zcmp,+zba,+zbb,+zbs"},
};

struct ct_disassembler {
    void *library;
    __typeof__(LLVMDisasmInstruction) *decode;
    void *decoders[CT_SYNTAX_COUNT];
};

static void *load_llvm(struct ct_error *error)
{
    ct_error_set(error, CT_ERROR_UNSUPPORTED,
                 "disassembly needs the shared library of LLVM %d or later; on Debian, install libllvm19",
                 OLDEST_LLVM);
    /* LLVM's own name since 18.1, Debian's before 19, and LLVM's own before 18.1. */
    static const char *const names[][2] = {{"libLLVM.so.", ".1"}, {"libLLVM-", ".so.1"}, {"libLLVM-", ".so"}};
    for (int version = NEWEST_LLVM; version >= OLDEST_LLVM; version--) {
        for (size_t i = 0; i < CT_LENGTH(names); i++) {
            char name[32];
            snprintf(name, sizeof name, "%s%d%s", names[i][0], version, names[i][1]);
            struct ct_error failure;
            void *library = ct_load_library(name, &failure);
            if (failure.status != CT_OK)
                *error = failure;
            if (library && CT_LIBRARY_FUNCTION(library, LLVMDisasmInstruction))
                return library;
        }
    }
    return NULL;
}

struct ct_disassembler *ct_disassembler_open(struct ct_error *error)
{
    struct ct_error failure;
    void *library = load_llvm(&failure);
    if (!library) {
        *error = failure;
        return NULL;
    }
    struct ct_disassembler *disassembler = calloc(1, sizeof *disassembler);
    if (!disassembler) {
        ct_fail_memory(error);
        return NULL;
    }
    disassembler->library = library;
    disassembler->decode = CT_LIBRARY_FUNCTION(library, LLVMDisasmInstruction);
    return disassembler;
}

void ct_disassembler_close(struct ct_disassembler *disassembler)
{
    for (size_t i = 0; disassembler && i < CT_SYNTAX_COUNT; i++)
        if (disassembler->decoders[i])
            CT_LIBRARY_FUNCTION(disassembler->library, LLVMDisasmDispose)(disassembler->decoders[i]);
    free(disassembler);
}

/* Merely having this makes LLVM print a branch's target as an address. */
static const char *name_no_address(void *context, uint64_t value, uint64_t *type, uint64_t address,
                                   const char **name)
{
    (void)context, (void)value, (void)address;
    *type = 0;
    *name = NULL;
    return NULL;
}

static void *create_decoder(void *library, const struct target *target)
{
    /* LLVM's list of targets belongs to the process, and has no lock of its own. */
    static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
    static const char *const parts[] = {"TargetInfo", "TargetMC", "Disassembler"};
    pthread_mutex_lock(&registry_lock);
    for (size_t i = 0; i < CT_LENGTH(parts); i++) {
        char name[64];
        snprintf(name, sizeof name, "LLVMInitialize%s%s", target->family, parts[i]);
        void (*initialize)(void) = (void (*)(void))dlsym(library, name);
        if (initialize)
            initialize();
    }
    void *decoder = CT_LIBRARY_FUNCTION(library, LLVMCreateDisasmCPUFeatures)(
        target->triple, "", target->features, NULL, 0, NULL, name_no_address);
    pthread_mutex_unlock(&registry_lock);
    return decoder;
}

static bool is_riscv_branch(const char *text)
{
    static const char *const mnemonics[] = {"j ", "jal ", "beq", "bne", "blt", "bge", "ble", "bgt"};
    for (size_t i = 0; i < CT_LENGTH(mnemonics); i++)
        if (strncmp(text, mnemonics[i], strlen(mnemonics[i])) == 0)
            return true;
    return false;
}

/* LLVM gives no address for ADR, ADRP and RISC-V's branches. */
static void make_operand_absolute(enum ct_syntax syntax, const uint8_t *code, uint64_t address, char *text)
{
    char *space = strrchr(text, ' ');
    uint64_t word = space && syntax == CT_SYNTAX_A64 ? ct_load(code, 4) : 0, target;
    if ((word & 0x1f000000) == 0x10000000) {
        uint64_t sign = 1 << 20, distance = (((word >> 3 & 0x1ffffc) | (word >> 29 & 3)) ^ sign) - sign;
        target = word >> 31 ? ((address >> 12) + distance) << 12 : address + distance;
    } else if (space && ct_is_riscv((enum ct_isa)syntax) && is_riscv_branch(text)) {
        target = address + (uint64_t)strtoll(space, NULL, 0);
    } else {
        return;
    }
    snprintf(space, (size_t)(text + CT_DISASSEMBLY_SIZE - space), " 0x%" PRIx64, target);
}

size_t ct_disassemble(struct ct_disassembler *disassembler, enum ct_syntax syntax, const uint8_t *code,
                      size_t available, uint64_t address, char text[CT_DISASSEMBLY_SIZE])
{
    void **decoder = &disassembler->decoders[syntax];
    if (!*decoder)
        *decoder = create_decoder(disassembler->library, &targets[syntax]);
    char raw[CT_DISASSEMBLY_SIZE];
    size_t size = *decoder ? disassembler->decode(*decoder, code, available, address, raw, sizeof raw) : 0;
    char *out = text;
    for (char *rest, *word = size ? strtok_r(raw, " \t\n", &rest) : NULL; word;
         word = strtok_r(NULL, " \t\n", &rest)) {
        if (strcmp(word, "//") == 0 || strcmp(word, "@") == 0 || strcmp(word, "#") == 0)
            break; /* a comment */
        if (out != text)
            *out++ = ' ';
        out = mempcpy(out, word, strlen(word));
    }
    *out = '\0';
    make_operand_absolute(syntax, code, address, text);
    return size;
}
