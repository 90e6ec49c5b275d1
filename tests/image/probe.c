/* Prints what src/image says of each hexadecimal address on standard input, for comparison with other tools.
 *
 * usage: image_probe symbol|named|source|disassembly FILE
 */
#include "symbols/disassemble.h"
#include "symbols/source.h"
#include "symbols/symbols.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct ct_symbol *find_by_name(struct ct_binary *binary, const struct ct_symbol *wanted)
{
    const struct ct_symbol *symbol = NULL;
    do
        symbol = ct_binary_symbol_named(binary, ct_symbol_name(binary, wanted), symbol);
    while (symbol && symbol != wanted);
    return symbol;
}

static void print_symbol(struct ct_binary *binary, uint64_t address, bool by_name)
{
    const struct ct_symbol *symbol = ct_binary_symbol(binary, address);
    if (symbol && by_name)
        symbol = find_by_name(binary, symbol);
    if (symbol)
        printf("%s+0x%" PRIx64, ct_symbol_name(binary, symbol), address - symbol->start);
    else
        printf("[unknown]");
}

/* Innermost first, each frame as name, file, line, discriminator and declaration line. */
static void print_source(struct ct_binary *binary, uint64_t address)
{
    struct ct_source *source = ct_binary_source(binary);
    const struct ct_line *line = source ? ct_source_line(source, address) : NULL;
    if (!line)
        return;
    struct ct_source_location location = line->location;
    for (const struct ct_scope *scope = ct_source_scope(source, address, NULL); scope;
         scope = scope->caller) {
        printf("%s\t%s\t%u\t%u\t%u;", scope->linkage_name, location.file ? location.file : "?", location.line,
               location.discriminator, scope->declared.line);
        location = scope->call;
    }
}

static void print_disassembly(struct ct_disassembler *disassembler, struct ct_binary *binary,
                              uint64_t address)
{
    uint16_t machine = ct_binary_machine(binary);
    const struct ct_symbol *symbol = ct_binary_symbol(binary, address);
    enum ct_syntax syntax = machine == EM_AARCH64        ? CT_SYNTAX_A64
                            : machine == EM_RISCV        ? CT_SYNTAX_RISCV
                            : machine == EM_X86_64       ? CT_SYNTAX_X86_64
                            : symbol && symbol->is_thumb ? CT_SYNTAX_T32
                                                         : CT_SYNTAX_A32;
    char text[CT_DISASSEMBLY_SIZE];
    size_t available;
    const uint8_t *code = ct_binary_code(binary, address, &available);
    size_t size = ct_disassemble(disassembler, syntax, code, available, address, text);
    printf("%zu %s", size, text);
}

int main(int count, char **arguments)
{
    struct ct_error error = {.message = "usage: image_probe symbol|named|source|disassembly FILE"};
    struct ct_open_options options = {0};
    struct ct_binaries *binaries = count == 3 ? ct_binaries_create(&options, &error) : NULL;
    struct ct_binary *binary = binaries ? ct_binaries_add(binaries, arguments[2], NULL) : NULL;
    bool disassembles = binary && strcmp(arguments[1], "disassembly") == 0;
    struct ct_disassembler *disassembler = disassembles ? ct_disassembler_open(&error) : NULL;
    bool ready = disassembles ? disassembler != NULL : binary != NULL;
    for (char line[64]; ready && fgets(line, sizeof line, stdin); putchar('\n')) {
        uint64_t address = strtoull(line, NULL, 16);
        if (disassembler)
            print_disassembly(disassembler, binary, address);
        else if (strcmp(arguments[1], "source") == 0)
            print_source(binary, address);
        else
            print_symbol(binary, address, strcmp(arguments[1], "named") == 0);
    }
    if (!ready)
        fprintf(stderr, "%s\n", error.message);
    ct_disassembler_close(disassembler);
    ct_binaries_destroy(binaries);
    return !ready;
}
