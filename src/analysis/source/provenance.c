#include "analysis/source/provenance.h"

static void narrow(struct ct_provenance *found, uint64_t start, uint64_t end)
{
    found->start = CT_MAX(found->start, start);
    found->end = CT_MIN(found->end, end);
}

struct ct_provenance ct_provenance_of(const struct ct_frame_detail *detail, struct ct_binary *binary,
                                      uint64_t address)
{
    struct ct_function function = ct_function_at(binary, address);
    if (!function.symbol && (detail->bare_addresses || (!function.known && !detail->entry_addresses)))
        function = (struct ct_function){.start = address, .end = address + 1, .entry = address};
    struct ct_provenance found = {function.start, function.end, .function = function};
    struct ct_source *source = detail->inlines || detail->lines ? ct_binary_source(binary) : NULL;
    found.line = source && detail->lines ? ct_source_line(source, address) : NULL;
    bool has_line = found.line && found.line->location.line;
    found.by_address = detail->addresses || (detail->addresses_without_lines && !has_line);
    if (found.by_address || (source && detail->lines && !found.line))
        narrow(&found, address, address + 1);
    else if (found.line)
        narrow(&found, found.line->start, found.line->end);
    if (source && detail->inlines) {
        uint64_t end = UINT64_MAX;
        found.scope = ct_source_scope(source, address, &end);
        narrow(&found, address, CT_MAX(end, address + 1));
    }
    found.is_vague =
        !function.known && detail->entry_addresses && !found.by_address && !has_line && !found.scope;
    found.failed = source && ct_source_failed(source);
    return found;
}
