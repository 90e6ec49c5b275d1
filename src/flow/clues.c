#include "flow/clues.h"

#include <string.h>

void ct_clue_extend(struct ct_clues *clues, struct ct_clue *clue, uint64_t atoms)
{
    unsigned count = 63U - (unsigned)__builtin_clzll(atoms), shift = clue->atom_count % 64;
    if (clue->atom_count + count > CT_CLUE_ATOMS)
        ct_clue_end(clues, clue, CT_CLUE_BREAKS_OFF, 0);
    if (!clue->start || !count)
        return;
    uint64_t *word = &clue->atoms[clue->atom_count / 64], bits = atoms ^ 1ULL << count;
    word[0] |= bits << shift;
    if (shift + count > 64)
        word[1] = bits >> (64 - shift);
    clue->atom_count += count;
}

void ct_clue_end(struct ct_clues *clues, struct ct_clue *clue, enum ct_clue_end ending, uint64_t end)
{
    if (!clue->start)
        return;
    size_t size = ct_clue_size(clue);
    clue->ending = (uint8_t)ending;
    clue->end = end;
    struct ct_clue_shelf *shelf = &clues->shelves[ct_hash_mix(clue->start, end) % CT_CLUE_SHELVES];
    pthread_mutex_lock(&shelf->lock);
    if (!ct_names_add(&shelf->known, (const char *)clue, size))
        clues->failed = true;
    pthread_mutex_unlock(&shelf->lock);
    memset(clue, 0, size);
}

bool ct_clues_next(const struct ct_clues *clues, uint64_t *place, struct ct_clue *clue)
{
    for (; *place >> 32 < CT_CLUE_SHELVES; *place = (*place | UINT32_MAX) + 1) {
        const struct ct_names *known = &clues->shelves[*place >> 32].known;
        if ((uint32_t)*place < known->table.count) {
            const char *bytes = ct_names_at(known, (uint32_t)(*place)++);
            memcpy(clue, bytes, offsetof(struct ct_clue, atoms));
            memcpy(clue, bytes, ct_clue_size(clue));
            return true;
        }
    }
    return false;
}

void ct_clues_clear(struct ct_clues *clues)
{
    for (size_t i = 0; i < CT_CLUE_SHELVES; i++)
        ct_names_clear(&clues->shelves[i].known);
}
