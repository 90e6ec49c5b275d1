#include "symbols/dwarf/reader.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

const char *ct_dwarf_keep(struct ct_dwarf_reader *reader, const char *text)
{
    pthread_mutex_lock(&reader->lock);
    const char *kept = ct_names_add(&reader->texts, text, strlen(text));
    pthread_mutex_unlock(&reader->lock);
    ct_dwarf_allocated(reader, kept);
    return kept;
}

void ct_dwarf_lacks(struct ct_dwarf_reader *reader, const char *format, ...)
{
    if (reader->lack)
        return;
    char text[sizeof((struct ct_error *)NULL)->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    ct_make_printable(text);
    const char *none = NULL;
    atomic_compare_exchange_strong(&reader->lack, &none, ct_dwarf_keep(reader, text));
}
