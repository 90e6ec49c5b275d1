#include "analysis/rows/rows.h"

bool ct_number_text(struct ct_trace *trace, const char *text, uint32_t *number, struct ct_error *error)
{
    const char *kept = text ? ct_names_add(&trace->row_texts, text, strlen(text)) : NULL;
    *number = kept ? ct_name_number(kept) + 1 : 0;
    return kept || !text || ct_fail_memory(error);
}

bool ct_row_origin_of(struct ct_trace *trace, const struct ct_place *place, struct ct_row_origin *origin,
                      struct ct_error *error)
{
    *origin = (struct ct_row_origin){.pid = place->pid, .tid = place->tid, .cpu = place->cpu};
    const struct ct_space *space = place->thread_space ? place->thread_space : place->space;
    if (space) {
        const void *entry = ct_table_add(&trace->row_spaces, &space, NULL);
        if (!entry)
            return ct_fail_memory(error);
        origin->space = (uint32_t)ct_table_index(&trace->row_spaces, entry) + 1;
    }
    return ct_number_text(trace, place->comm, &origin->comm, error);
}
