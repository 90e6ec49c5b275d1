/* Local files that a capture names: opened without blocking, mapped, and read as ELF. */
#ifndef CT_IMAGE_FILE_H
#define CT_IMAGE_FILE_H

#include "base/cursor.h"
#include "base/text.h"
#include "capture/archive/bundle.h"
#include "capture/capture.h"

#include <gelf.h>

/* Functions that open or read a file set errno when they fail. This is true if that error says something of
 * the file, such as that there is none, and false if the system has failed or run out of something. */
bool ct_is_fault_of_file(int error);

typedef CT_VEC(char) ct_text;

/* Reads a regular file to its end, which for those of /proc is not known before, and adds a NUL. */
bool ct_read_text(const char *path, ct_text *text);

/* It holds no descriptor, and is mapped only if it is large and mappings are not scarce, so any number can be
 * open. A zeroed one is closed. */
struct ct_file {
    char *path;
    Elf *elf; /* of kind ELF_K_NONE for a memory dump */
    const uint8_t *bytes;
    size_t size;
    GElf_Ehdr header; /* zero unless it is ELF */
    struct ct_build_id build_id;
    bool is_unpacked; /* the bytes are not those at the path */
    bool has_zcmp;    /* it is for RISC-V with Zcmp or Zcmt */
    void *storage;
    size_t mapped_size; /* of the storage; 0 if it is on the heap */
};

/* With UNPACK, an ELF file that is compressed as a whole is expanded. PATH may be "APK!/ENTRY". */
bool ct_file_open(struct ct_file *file, const char *path, bool unpack);
/* The same for a writable copy of BYTES, which may be compressed. PATH is only its name. */
bool ct_file_unpack(struct ct_file *file, const void *bytes, size_t size, const char *path);
/* The same for the vdso of this process. */
bool ct_file_open_own_vdso(struct ct_file *file);
void ct_file_close(struct ct_file *file);

static inline bool ct_file_is_elf(const struct ct_file *file)
{
    return file->header.e_ident[EI_CLASS] != ELFCLASSNONE;
}

struct ct_section {
    Elf_Scn *handle;
    GElf_Shdr header;
    const char *name; /* never NULL */
};

/* Steps SECTION, which is zeroed at first, to the next one. False past the last. */
bool ct_file_next_section(const struct ct_file *file, struct ct_section *section);
bool ct_file_section_at(const struct ct_file *file, size_t index, struct ct_section *section);
/* The first section of that name that has contents, or of that type. */
bool ct_file_section(const struct ct_file *file, const char *name, struct ct_section *section);
bool ct_file_section_of_type(const struct ct_file *file, uint32_t type, struct ct_section *section);
/* The contents of a section as they are in the file; empty if there is none. Any thread may call it. */
struct ct_cursor ct_file_section_bytes(const struct ct_file *file, const char *name);

/* False for a separate debug file, whose code sections are empty. */
bool ct_file_has_code(const struct ct_file *file);
bool ct_file_has_symbols(const struct ct_file *file);
bool ct_file_has_dwarf(const struct ct_file *file);

/* A symbol table. A zeroed one is empty. */
struct ct_elf_symbols {
    Elf_Data *entries, *extended_sections;
    const Elf64_Sym *wide; /* the entries, if they need no conversion */
    size_t count;
    const char *names;
    size_t names_size;
};

/* TYPE is SHT_SYMTAB or SHT_DYNSYM. */
struct ct_elf_symbols ct_file_symbols(const struct ct_file *file, uint32_t type);

struct ct_elf_symbol {
    GElf_Sym entry;
    const char *name; /* never NULL */
    uint32_t section; /* 0 if it is undefined or absolute */
};

static inline bool ct_elf_symbol_at(const struct ct_elf_symbols *symbols, size_t index,
                                    struct ct_elf_symbol *symbol)
{
    GElf_Sym converted;
    uint32_t extended = 0;
    if (index >= symbols->count ||
        (!symbols->wide &&
         !gelf_getsymshndx(symbols->entries, symbols->extended_sections, (int)index, &converted, &extended)))
        return false;
    symbol->entry = symbols->wide ? symbols->wide[index] : converted;
    uint16_t section = symbol->entry.st_shndx;
    symbol->section = section < SHN_LORESERVE ? section : section == SHN_XINDEX ? extended : 0;
    symbol->name = symbol->entry.st_name < symbols->names_size ? symbols->names + symbol->entry.st_name : "";
    return true;
}

/* The value of the last symbol of that name. It looks at each in turn. */
bool ct_find_elf_symbol(const struct ct_elf_symbols *symbols, const char *name, uint64_t *value);

/* Entry INDEX of a SHT_REL or SHT_RELA section. False past the last. */
bool ct_section_relocation(const struct ct_section *section, size_t index, GElf_Rela *relocation);

/* A PT_LOAD segment, or a section of a module. */
struct ct_segment {
    uint64_t address, file_offset, file_size, alignment;
    bool executable;
};

typedef CT_VEC(struct ct_segment) ct_segments;

/* Adds the PT_LOAD segments in order of address, cut to the file's size. False when memory runs out. */
bool ct_file_segments(const struct ct_file *file, ct_segments *segments);
bool ct_add_section_segment(const struct ct_file *file, const struct ct_section *section, uint64_t address,
                            ct_segments *segments);
const struct ct_segment *ct_segment_at(const ct_segments *segments, uint64_t address);
const uint8_t *ct_segment_bytes(const struct ct_file *file, const ct_segments *segments, uint64_t address,
                                size_t *available);

/* Old recordings pad short IDs with zeros, so sizes are not compared. */
bool ct_build_ids_match(const struct ct_build_id *a, const struct ct_build_id *b);

/* The build ID of the ELF file at PATH, of size 0 if it has none. False if it is not a readable ELF file. */
bool ct_file_build_id(const char *path, struct ct_build_id *build_id);

enum { CT_BUILD_ID_TEXT = 41 };

/* Writes it in hex with a NUL, and returns TEXT. */
char *ct_build_id_text(const struct ct_build_id *build_id, char text[CT_BUILD_ID_TEXT]);

#endif
