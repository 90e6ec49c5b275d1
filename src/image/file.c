#include "image/file.h"

#include "base/search.h"
#include "image/zip.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

enum {
    MAX_UNPACKED_SIZE = 1 << 30,
    MAX_TEXT_SIZE = 1 << 28,
    READ_SIZE = 1 << 16,
    SMALL_FILE = 1 << 15, /* reading it costs less than mapping it */
    MOST_MAPPED = 40000,  /* Linux gives a process 65,530 mappings */
};

static atomic_uint mapped_files;

bool ct_is_fault_of_file(int error)
{
    static const int faults[] = {0,     ENOENT, ENOTDIR, EISDIR, ENODEV,  ENXIO,
                                 ELOOP, EACCES, EPERM,   EINVAL, ENOEXEC, ENAMETOOLONG};
    for (size_t i = 0; i < CT_LENGTH(faults); i++)
        if (error == faults[i])
            return true;
    return false;
}

/* How many bytes there were, up to SIZE, or -1. */
static ssize_t read_fully(int fd, void *bytes, size_t size, uint64_t offset)
{
    size_t done = 0;
    for (ssize_t got = 1; got && done < size; done += (size_t)CT_MAX(got, 0))
        if ((got = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done))) < 0 &&
            errno != EINTR)
            return -1;
    return (ssize_t)done;
}

static bool close_keeping_errno(int fd, bool result)
{
    int cause = errno;
    close(fd);
    errno = cause;
    return result;
}

bool ct_read_text(const char *path, ct_text *text)
{
    struct ct_located file;
    text->count = 0;
    if (!ct_locate(path, &file))
        return false;
    uint64_t limit = file.is_member ? file.size : UINT64_MAX;
    for (ssize_t got = 1; got; text->count += (size_t)got) {
        size_t size = (size_t)CT_MIN(limit - text->count, READ_SIZE);
        got = CT_RESERVE(*text, size + 1)
                  ? read_fully(file.fd, text->items + text->count, size, file.start + text->count)
                  : -1;
        if (text->count > MAX_TEXT_SIZE)
            errno = EFBIG;
        if (got < 0 || text->count > MAX_TEXT_SIZE)
            return close_keeping_errno(file.fd, false);
    }
    text->items[text->count] = '\0';
    return close_keeping_errno(file.fd, true);
}

static bool give_up(struct ct_file *file)
{
    int cause = errno;
    ct_file_close(file);
    errno = cause;
    return false;
}

/* FILE is zeroed but for its storage. libelf leaves errno alone unless the system failed it. */
static bool adopt(struct ct_file *file, Elf *elf, const char *path)
{
    file->elf = elf;
    file->bytes = elf ? (const uint8_t *)elf_rawfile(elf, &file->size) : NULL;
    file->path = file->bytes ? strdup(path) : NULL;
    if (!file->path)
        return give_up(file);
    elf_cntl(elf, ELF_C_FDDONE);
    if (!gelf_getehdr(elf, &file->header)) {
        file->header = (GElf_Ehdr){0};
        return true;
    }
    errno = 0;
    /* libelf reads lazily and without locks. After this, any thread can read headers and names. */
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_STRTAB)
            elf_strptr(elf, elf_ndxscn(section), 0);
    }
    if (file->header.e_machine == EM_RISCV) {
        struct ct_cursor attributes = ct_file_section_bytes(file, ".riscv.attributes");
        size_t size = ct_cursor_left(&attributes);
        file->has_zcmp =
            size && (memmem(attributes.at, size, "_zcmp", 5) || memmem(attributes.at, size, "_zcmt", 5));
    }
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
    if (size > 0) {
        file->build_id.size = (uint8_t)CT_MIN((size_t)size, sizeof file->build_id.bytes);
        memcpy(file->build_id.bytes, id, file->build_id.size);
    }
    return size > 0 || errno != ENOMEM || give_up(file);
}

static bool is_zstd(const void *bytes, size_t size)
{
    return size >= 4 && ct_load(bytes, 4) == ZSTD_MAGICNUMBER;
}

static bool write_fully(int fd, const void *bytes, size_t size)
{
    return ct_outfile_write(&(struct ct_outfile){.fd = fd}, bytes, size, &(struct ct_error){0});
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
        if (ZSTD_isError(wanted) || !output.pos || !write_fully(fd, buffer, output.pos)) {
            wanted = 1;
            break;
        }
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
    errno = 0;
    /* libdw expands gzip, xz and bzip2, but Debian's is built without zstd. */
    bool filled = is_zstd(bytes, size) ? expand_zstd(fd, bytes, size) : write_fully(fd, bytes, size);
    bool unpacked = filled && lseek(fd, 0, SEEK_SET) == 0 && adopt(file, dwelf_elf_begin(fd), path) &&
                    (ct_file_is_elf(file) || give_up(file));
    file->is_unpacked = unpacked;
    return close_keeping_errno(fd, unpacked);
}

/* The mapping is writable because libelf changes a section's header when it expands the section. */
static char *map_part(struct ct_file *file, const struct ct_located *part)
{
    size_t slack = (size_t)(part->start % (uint64_t)sysconf(_SC_PAGESIZE)), size = slack + (size_t)part->size;
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, part->fd,
                       (off_t)(part->start - slack));
    if (pages == MAP_FAILED)
        return NULL;
    mapped_files++;
    file->storage = pages;
    file->mapped_size = size;
    return (char *)pages + slack;
}

static bool load(struct ct_file *file, const struct ct_located *part, const char *path)
{
    *file = (struct ct_file){0};
    /* Files of /proc claim to be empty, and reading some of them has effects. */
    errno = part->size ? EFBIG : ENOENT;
    if (!part->size || part->size > SSIZE_MAX)
        return false;
    ssize_t size = (ssize_t)part->size;
    bool maps = size > SMALL_FILE && mapped_files < MOST_MAPPED && part->start % sizeof(uint64_t) == 0;
    char *bytes = maps ? map_part(file, part) : NULL;
    /* Some file systems cannot map. */
    if (!bytes && (!(bytes = file->storage = malloc((size_t)size)) ||
                   (size = read_fully(part->fd, bytes, (size_t)size, part->start)) < 0))
        return give_up(file);
    errno = 0;
    return adopt(file, elf_memory(bytes, (size_t)size), path);
}

/* Narrows PART from a zip file to one of its entries. */
static bool narrow_to_entry(struct ct_located *part, const char *name)
{
    struct ct_file whole;
    if (!load(&whole, part, ""))
        return false;
    struct ct_zip_entry entry;
    bool found = false;
    for (struct ct_zip zip = ct_zip_over(whole.bytes, whole.size); !found && ct_zip_next(&zip, &entry);)
        found = entry.name_length == strlen(name) && memcmp(entry.name, name, entry.name_length) == 0;
    ct_file_close(&whole);
    errno = ENOENT;
    if (found) {
        part->start += entry.offset;
        part->size = entry.size;
    }
    return found;
}

static bool open_zip_entry(struct ct_file *file, const char *path)
{
    const char *mark = strstr(path, "!/");
    char outer[PATH_MAX];
    struct ct_located part;
    if (!mark || errno != ENOENT ||
        snprintf(outer, sizeof outer, "%.*s", (int)(mark - path), path) >= PATH_MAX ||
        !ct_locate(outer, &part))
        return false;
    bool opened = narrow_to_entry(&part, mark + 2) && load(file, &part, path);
    file->is_unpacked = opened;
    return close_keeping_errno(part.fd, opened);
}

bool ct_file_open(struct ct_file *file, const char *path, bool unpack)
{
    *file = (struct ct_file){0};
    struct ct_located whole;
    if (!ct_locate(path, &whole))
        return open_zip_entry(file, path);
    if (!close_keeping_errno(whole.fd, load(file, &whole, path)))
        return false;
    if (!unpack || ct_file_is_elf(file) || file->size >= MAX_UNPACKED_SIZE)
        return true;
    struct ct_file unpacked;
    if (!ct_file_unpack(&unpacked, file->bytes, file->size, path))
        return ct_is_fault_of_file(errno) || give_up(file);
    ct_file_close(file);
    *file = unpacked;
    return true;
}

bool ct_file_open_own_vdso(struct ct_file *file)
{
    *file = (struct ct_file){0};
    const Elf64_Ehdr *header = (Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR); // NOLINT(performance-no-int-to-ptr)
    errno = ENOENT;
    if (!header || header->e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    file->storage = malloc(size);
    file->is_unpacked = file->storage;
    return file->storage && adopt(file, elf_memory(memcpy(file->storage, header, size), size), "[vdso]");
}

void ct_file_close(struct ct_file *file)
{
    elf_end(file->elf);
    if (file->mapped_size) {
        munmap(file->storage, file->mapped_size);
        mapped_files--;
    } else {
        free(file->storage);
    }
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

struct ct_cursor ct_file_section_bytes(const struct ct_file *file, const char *name)
{
    struct ct_section section;
    struct ct_cursor whole = ct_cursor_over(file->bytes, file->size);
    const uint8_t *bytes = ct_file_section(file, name, &section) && ct_take(&whole, section.header.sh_offset)
                               ? ct_take(&whole, section.header.sh_size)
                               : NULL;
    return ct_cursor_over(bytes, bytes ? (size_t)section.header.sh_size : 0);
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
    if (!entries || entries->d_type != ELF_T_SYM || !names || !names->d_buf || !names->d_size ||
        ((char *)names->d_buf)[names->d_size - 1])
        return (struct ct_elf_symbols){0};
    bool extended = type == SHT_SYMTAB && ct_file_section_of_type(file, SHT_SYMTAB_SHNDX, &extension);
    return (struct ct_elf_symbols){
        .entries = entries,
        .wide = gelf_getclass(file->elf) == ELFCLASS64 && !extended ? entries->d_buf : NULL,
        .extended_sections = extended ? elf_getdata(extension.handle, NULL) : NULL,
        .count = CT_MIN(entries->d_size / gelf_fsize(file->elf, ELF_T_SYM, 1, EV_CURRENT), INT_MAX),
        .names = names->d_buf,
        .names_size = names->d_size,
    };
}

bool ct_find_elf_symbol(const struct ct_elf_symbols *symbols, const char *name, uint64_t *value)
{
    struct ct_elf_symbol symbol;
    for (size_t i = symbols->count; ct_elf_symbol_at(symbols, i - 1, &symbol); i--) {
        if (*symbol.name == *name && strcmp(symbol.name, name) == 0) {
            *value = symbol.entry.st_value;
            return true;
        }
    }
    return false;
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
    bool opened = ct_file_open(&file, path, true), is_elf = opened && ct_file_is_elf(&file);
    *build_id = file.build_id;
    if (opened) {
        ct_file_close(&file);
        errno = ENOEXEC;
    }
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
