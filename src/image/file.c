#include "image/file.h"

#include "base/search.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

enum { MAX_UNPACKED_SIZE = 1 << 30 };

FILE *ct_open_text(const char *path)
{
    int fd = ct_open_regular(path);
    FILE *text = fd < 0 ? NULL : fdopen(fd, "r");
    if (fd >= 0 && !text)
        close(fd);
    return text;
}

static bool adopt(struct ct_file *file, Elf *elf, const char *path)
{
    *file = (struct ct_file){.elf = elf, .path = strdup(path)};
    file->bytes = elf ? (const uint8_t *)elf_rawfile(elf, &file->size) : NULL;
    if (!file->bytes || !file->path) {
        ct_file_close(file);
        return false;
    }
    elf_cntl(elf, ELF_C_FDDONE);
    if (!gelf_getehdr(elf, &file->header)) {
        file->header = (GElf_Ehdr){0};
        return true;
    }
    /* libelf reads lazily and without locks. After this, any thread can read headers and names. */
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_STRTAB)
            elf_strptr(elf, elf_ndxscn(section), 0);
    }
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
    if (size > 0) {
        file->build_id.size = (uint8_t)CT_MIN((size_t)size, sizeof file->build_id.bytes);
        memcpy(file->build_id.bytes, id, file->build_id.size);
    }
    return true;
}

static bool is_zstd(const void *bytes, size_t size)
{
    return size >= 4 && ct_load(bytes, 4) == ZSTD_MAGICNUMBER;
}

static bool expand_zstd(int fd, const void *bytes, size_t size)
{
    ZSTD_DStream *stream = ZSTD_createDStream();
    ZSTD_inBuffer input = {bytes, size, 0};
    size_t wanted = 1;
    for (size_t total = 0; stream && wanted && total < MAX_UNPACKED_SIZE;) {
        char buffer[1 << 15];
        ZSTD_outBuffer output = {buffer, sizeof buffer, 0};
        wanted = ZSTD_decompressStream(stream, &output, &input);
        if (ZSTD_isError(wanted) || !output.pos || write(fd, buffer, output.pos) != (ssize_t)output.pos)
            break;
        total += output.pos;
    }
    ZSTD_freeDStream(stream);
    return !wanted;
}

bool ct_file_unpack(struct ct_file *file, const void *bytes, size_t size, const char *path)
{
    *file = (struct ct_file){0};
    int fd = memfd_create("elf", MFD_CLOEXEC);
    if (fd < 0)
        return false;
    /* libdw expands gzip, xz and bzip2, but Debian's is built without zstd. */
    bool filled =
        is_zstd(bytes, size) ? expand_zstd(fd, bytes, size) : write(fd, bytes, size) == (ssize_t)size;
    file->is_unpacked = filled && lseek(fd, 0, SEEK_SET) == 0 && adopt(file, dwelf_elf_begin(fd), path);
    close(fd);
    return file->is_unpacked;
}

bool ct_file_open(struct ct_file *file, const char *path, bool unpack)
{
    *file = (struct ct_file){0};
    int fd = ct_open_regular(path);
    if (fd < 0)
        return false;
    /* Files of /proc claim to be empty, and reading some of them has effects. */
    struct stat status;
    bool opened = fstat(fd, &status) == 0 && status.st_size > 0 &&
                  adopt(file, elf_begin(fd, ELF_C_READ_MMAP, NULL), path);
    close(fd);
    struct ct_file unpacked;
    if (opened && unpack && !ct_file_is_elf(file) && file->size < MAX_UNPACKED_SIZE &&
        ct_file_unpack(&unpacked, file->bytes, file->size, path)) {
        ct_file_close(file);
        *file = unpacked;
    }
    return opened;
}

bool ct_file_open_own_vdso(struct ct_file *file)
{
    Elf64_Ehdr *header = (Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR); // NOLINT(performance-no-int-to-ptr)
    if (!header || header->e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    return adopt(file, elf_memory((char *)header, size), "[vdso]");
}

void ct_file_close(struct ct_file *file)
{
    elf_end(file->elf);
    free(file->path);
    *file = (struct ct_file){0};
}

static bool describe_section(const struct ct_file *file, Elf_Scn *handle, struct ct_section *section)
{
    size_t names;
    section->handle = handle;
    if (!handle || !gelf_getshdr(handle, &section->header) || elf_getshdrstrndx(file->elf, &names) != 0)
        return false;
    const char *name = elf_strptr(file->elf, names, section->header.sh_name);
    section->name = name ? name : "";
    return true;
}

bool ct_file_next_section(const struct ct_file *file, struct ct_section *section)
{
    return ct_file_is_elf(file) && describe_section(file, elf_nextscn(file->elf, section->handle), section);
}

bool ct_file_section_at(const struct ct_file *file, size_t index, struct ct_section *section)
{
    return describe_section(file, elf_getscn(file->elf, index), section);
}

bool ct_file_section(const struct ct_file *file, const char *name, struct ct_section *section)
{
    for (*section = (struct ct_section){0}; ct_file_next_section(file, section);)
        if (section->header.sh_type != SHT_NOBITS && strcmp(section->name, name) == 0)
            return true;
    return false;
}

bool ct_file_section_of_type(const struct ct_file *file, uint32_t type, struct ct_section *section)
{
    for (*section = (struct ct_section){0}; ct_file_next_section(file, section);)
        if (section->header.sh_type == type)
            return true;
    return false;
}

bool ct_file_has_code(const struct ct_file *file)
{
    bool emptied = false;
    for (struct ct_section section = {0}; ct_file_next_section(file, &section);) {
        if (!(section.header.sh_flags & SHF_EXECINSTR))
            continue;
        if (section.header.sh_type != SHT_NOBITS)
            return true;
        emptied = true;
    }
    return !emptied;
}

bool ct_file_has_dwarf(const struct ct_file *file)
{
    struct ct_section section;
    return ct_file_section(file, ".debug_info", &section) || ct_file_section(file, ".zdebug_info", &section);
}

bool ct_file_has_symbols(const struct ct_file *file)
{
    struct ct_section section;
    return ct_file_section_of_type(file, SHT_SYMTAB, &section);
}

struct ct_elf_symbols ct_file_symbols(const struct ct_file *file, uint32_t type)
{
    struct ct_section table, extension;
    if (!ct_file_section_of_type(file, type, &table))
        return (struct ct_elf_symbols){0};
    Elf_Data *entries = elf_getdata(table.handle, NULL);
    Elf_Data *names = elf_getdata(elf_getscn(file->elf, table.header.sh_link), NULL);
    if (!entries || !names || !names->d_buf || !names->d_size || ((char *)names->d_buf)[names->d_size - 1])
        return (struct ct_elf_symbols){0};
    bool extended = type == SHT_SYMTAB && ct_file_section_of_type(file, SHT_SYMTAB_SHNDX, &extension);
    return (struct ct_elf_symbols){
        .entries = entries,
        .extended_sections = extended ? elf_getdata(extension.handle, NULL) : NULL,
        .count = entries->d_size / gelf_fsize(file->elf, ELF_T_SYM, 1, EV_CURRENT),
        .names = names->d_buf,
        .names_size = names->d_size,
    };
}

bool ct_elf_symbol_at(const struct ct_elf_symbols *symbols, size_t index, struct ct_elf_symbol *symbol)
{
    if (index >= symbols->count || index > INT_MAX ||
        !gelf_getsymshndx(symbols->entries, symbols->extended_sections, (int)index, &symbol->entry,
                          &symbol->section))
        return false;
    if (symbol->entry.st_shndx != SHN_XINDEX)
        symbol->section = symbol->entry.st_shndx < SHN_LORESERVE ? symbol->entry.st_shndx : 0;
    symbol->name = symbol->entry.st_name < symbols->names_size ? symbols->names + symbol->entry.st_name : "";
    return true;
}

bool ct_section_relocation(const struct ct_section *section, size_t index, GElf_Rela *relocation)
{
    Elf_Data *data = index <= INT_MAX ? elf_getdata(section->handle, NULL) : NULL;
    if (section->header.sh_type == SHT_RELA)
        return gelf_getrela(data, (int)index, relocation);
    GElf_Rel plain;
    if (!gelf_getrel(data, (int)index, &plain))
        return false;
    *relocation = (GElf_Rela){.r_offset = plain.r_offset, .r_info = plain.r_info};
    return true;
}

bool ct_file_segments(const struct ct_file *file, ct_segments *segments)
{
    GElf_Phdr header;
    for (int i = 0; ct_file_is_elf(file) && gelf_getphdr(file->elf, i, &header); i++) {
        if (header.p_type != PT_LOAD || header.p_offset > file->size)
            continue;
        struct ct_segment segment = {
            .address = header.p_vaddr,
            .file_offset = header.p_offset,
            .file_size = CT_MIN(header.p_filesz, file->size - header.p_offset),
            .alignment = header.p_align,
            .executable = header.p_flags & PF_X,
        };
        if (!CT_PUSH(*segments, segment))
            return false;
    }
    CT_SORT(*segments, ct_compare_addresses);
    return true;
}

bool ct_add_section_segment(const struct ct_file *file, const struct ct_section *section, uint64_t address,
                            ct_segments *segments)
{
    const GElf_Shdr *header = &section->header;
    if (header->sh_type == SHT_NOBITS || header->sh_offset > file->size)
        return true;
    uint64_t size = CT_MIN(header->sh_size, file->size - header->sh_offset);
    return CT_PUSH(*segments,
                   (struct ct_segment){address, header->sh_offset, size, header->sh_addralign, true});
}

const struct ct_segment *ct_segment_at(const ct_segments *segments, uint64_t address)
{
    CT_EACH (segment, *segments)
        if (address - segment->address < segment->file_size)
            return segment;
    return NULL;
}

const uint8_t *ct_segment_bytes(const struct ct_file *file, const ct_segments *segments, uint64_t address,
                                size_t *available)
{
    const struct ct_segment *segment = ct_segment_at(segments, address);
    *available = segment ? (size_t)(segment->file_size - (address - segment->address)) : 0;
    return segment ? file->bytes + segment->file_offset + (address - segment->address) : NULL;
}

bool ct_build_ids_match(const struct ct_build_id *a, const struct ct_build_id *b)
{
    for (size_t i = 0; i < sizeof a->bytes; i++)
        if ((i < a->size ? a->bytes[i] : 0) != (i < b->size ? b->bytes[i] : 0))
            return false;
    return true;
}

bool ct_file_build_id(const char *path, struct ct_build_id *build_id)
{
    struct ct_file file;
    elf_version(EV_CURRENT);
    bool is_elf = ct_file_open(&file, path, true) && ct_file_is_elf(&file);
    *build_id = file.build_id;
    ct_file_close(&file);
    return is_elf;
}

char *ct_build_id_text(const struct ct_build_id *build_id, char text[CT_BUILD_ID_TEXT])
{
    char *at = text;
    for (size_t i = 0; i < build_id->size; i++) {
        *at++ = "0123456789abcdef"[build_id->bytes[i] >> 4];
        *at++ = "0123456789abcdef"[build_id->bytes[i] & 15];
    }
    *at = '\0';
    return text;
}
