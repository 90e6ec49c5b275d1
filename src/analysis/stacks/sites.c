#include "analysis/stacks/sites.h"

bool ct_sites_init(struct ct_sites *sites, struct ct_frame_detail detail, uint64_t trace_bytes)
{
    enum { BYTES_PER_SPAN = 128, MOST_EXPECTED = 80000 };
    size_t spans = (size_t)CT_MIN(trace_bytes / BYTES_PER_SPAN, MOST_EXPECTED);
    *sites = (struct ct_sites){.detail = detail};
    return ct_index_init(&sites->by_identity, spans / 4) && ct_index_init(&sites->by_position, spans);
}

void ct_sites_clear(struct ct_sites *sites)
{
    ct_index_clear(&sites->by_identity);
    ct_index_clear(&sites->by_position);
}

static struct ct_site *add_site(struct ct_sites *sites, struct ct_walker *walker, const struct ct_site *model)
{
    struct ct_site *site = ct_walker_take(walker, sizeof *site);
    if (site)
        ct_index_publish(&sites->by_identity, memcpy(site, model, sizeof *site));
    return site;
}

/* FOUND is of the binary's own address OWN, which MAPPING has at ADDRESS. */
static struct ct_site *site_of(struct ct_sites *sites, struct ct_walker *walker,
                               const struct ct_mapping *mapping, uint64_t address, uint64_t own,
                               const struct ct_provenance *found)
{
    const void *most_exact = found->line ? (const void *)found->line : mapping->binary;
    struct ct_key key = {(uintptr_t)most_exact ^ (uintptr_t)found->scope << 16,
                         found->by_address ? own : found->function.entry};
    struct ct_site *site = ct_index_find(&sites->by_identity, key);
    walker->failed |= found->failed;
    if (!site) {
        /* Demangling is most of the cost of naming, and any thread may do it. */
        if (found->function.symbol)
            ct_symbol_name(mapping->binary, found->function.symbol);
        site = add_site(sites, walker,
                        &(struct ct_site){key, mapping, address, ct_function_key(&found->function),
                                          found->start, .is_vague = found->is_vague});
    }
    for (uint64_t lowest = site ? site->lowest : 0;
         found->start < lowest && !atomic_compare_exchange_weak(&site->lowest, &lowest, found->start);)
        continue;
    return site;
}

const struct ct_site_span *ct_site_span_at(struct ct_sites *sites, struct ct_walker *walker,
                                           const struct ct_region *region, uint32_t offset)
{
    struct ct_key key = {region->position + offset, 0};
    struct ct_site_span *span = ct_index_find(&sites->by_position, key);
    if (span)
        return span;
    const struct ct_mapping *mapping = &region->mapping;
    uint64_t address = mapping->start + offset, own = ct_mapping_address(mapping, address);
    struct ct_provenance found = ct_provenance_of(&sites->detail, mapping->binary, own);
    struct ct_site *site = site_of(sites, walker, mapping, address, own, &found);
    if (!site || !(span = ct_walker_take(walker, sizeof *span)))
        return NULL;
    *span =
        (struct ct_site_span){key, site, offset + (uint32_t)CT_MIN(found.end - own, mapping->end - address),
                              found.function.known && found.function.entry == own};
    ct_index_publish(&sites->by_position, &span->key);
    return span;
}

/* Where the call does not tell, it is named by the start of the unknown code. */
struct ct_site *ct_site_as_entered(struct ct_sites *sites, struct ct_walker *walker, struct ct_site *site,
                                   const struct ct_branch *call)
{
    const struct ct_site_span *entry =
        call && call->target_region ? ct_site_span_at(sites, walker, call->target_region, call->target_offset)
                                    : NULL;
    if (entry && entry->site->is_vague && ct_same_function(entry->site, site))
        return entry->site;
    const struct ct_mapping *mapping = site->mapping;
    uint64_t own = site->key.second, back = CT_MIN(own - site->function, site->address - mapping->start);
    struct ct_key key = {site->key.first, own - back};
    struct ct_site *start = ct_index_find(&sites->by_identity, key);
    return start ? start
                 : add_site(sites, walker,
                            &(struct ct_site){key, mapping, site->address - back, site->function,
                                              site->function, .is_vague = true});
}

struct ct_site *ct_site_of_call(struct ct_sites *sites, struct ct_walker *walker, const struct ct_call *call)
{
    const struct ct_branch *branch = &call->branch;
    if (!branch->source_region) {
        struct ct_key key = {0, branch->source};
        struct ct_site *site = ct_index_find(&sites->by_identity, key);
        return site ? site
                    : add_site(sites, walker,
                               &(struct ct_site){key, .address = branch->source, .lowest = branch->source});
    }
    const struct ct_site_span *span =
        ct_site_span_at(sites, walker, branch->source_region, branch->source_offset);
    if (!span || !span->site->is_vague)
        return span ? span->site : NULL;
    return ct_site_as_entered(sites, walker, span->site, call->caller ? &call->caller->branch : NULL);
}
