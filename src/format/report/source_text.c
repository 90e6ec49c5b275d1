#include "format/report/source_text.h"

#include "base/text.h"
#include "image/file.h"

#include <sys/stat.h>
#include <unistd.h>

enum { LARGEST_FILE = 64 << 20 };

struct file {
    const char *path;
    char *text;
    CT_VEC(const char *) lines;
};

static char *read_file(const char *path)
{
    int fd = ct_open_regular(path);
    if (fd < 0)
        return NULL;
    struct stat status;
    bool fits = fstat(fd, &status) == 0 && status.st_size <= LARGEST_FILE;
    char *text = fits ? calloc((size_t)status.st_size + 1, 1) : NULL;
    if (text && read(fd, text, (size_t)status.st_size) < 0)
        *text = '\0';
    close(fd);
    return text;
}

static void split_lines(struct file *file)
{
    for (char *rest = file->text, *line; (line = strsep(&rest, "\n"));) {
        line[strcspn(line, "\r")] = '\0';
        for (char *tab = line; (tab = strchr(tab, '\t'));)
            *tab = ' ';
        ct_make_printable(line);
        if (!CT_PUSH(file->lines, line + strspn(line, " ")))
            return;
    }
}

const char *ct_source_text(struct ct_source_texts *texts, const char *path, uint32_t line)
{
    if (!texts->files.entry_size)
        texts->files = CT_TABLE(const char *, struct file);
    bool added;
    struct file *file = ct_table_add(&texts->files, &path, &added);
    if (file && added) {
        file->text = read_file(path);
        split_lines(file);
    }
    return file && line > 0 && line <= file->lines.count ? file->lines.items[line - 1] : "";
}

void ct_source_texts_clear(struct ct_source_texts *texts)
{
    for (size_t i = 0; i < texts->files.count; i++) {
        struct file *file = ct_table_at(&texts->files, i);
        free(file->text);
        free(file->lines.items);
    }
    ct_table_clear(&texts->files);
}
