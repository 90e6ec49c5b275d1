#include "flow/patches.h"

#include "base/search.h"
#include "flow/scan.h"
#include "image/kallsyms.h"
#include "image/patch_sites.h"

enum { WORD = 4, MOST_ASSUMED = 256, OPEN = CT_FORM_UNKNOWN, VARIES };

struct switch_key {
    uint64_t number;
    uint32_t kind, is_guest;
};

struct patch_switch {
    struct switch_key key;
    uint32_t proofs[2]; /* how many clues prove it off, and on */
    uint8_t setting;    /* 0, 1, OPEN or VARIES */
    uint8_t assumed;    /* on the way being tried: 0, 1 or OPEN */
};

/* What an instruction does to a clue. */
struct effect {
    uint64_t target;
    enum { PASSES, TAKES_ATOM, CANNOT_RUN, UNKNOWN } kind;
    uint8_t flags;
    bool may_be_skipped;
};

struct leg_key {
    uint64_t start;
    uint32_t rules, is_guest;
};

/* Straight-line code up to a waypoint or a site. */
struct leg {
    struct leg_key key;
    uint64_t last;
    uint32_t patch_switch; /* one more than its index, or 0 */
    struct effect effects[2];
};

struct setting {
    uint32_t patch_switch;
    uint8_t value;
};

struct effort {
    unsigned steps_per_atom;
    bool checks_returns; /* which is last, since some returns go elsewhere than to their call */
};

struct solver {
    const struct ct_machine *machine;
    struct ct_table switches, legs;
    struct effort effort;
    bool failed;
    /* Of the clue being tried: */
    struct ct_clue clue;
    bool doubts_keys;
    size_t steps_left, fits;
    CT_VEC(struct setting) way, proved; /* what is assumed, and what all ways that fit have assumed */
};

static struct patch_switch *switch_of(struct solver *solver, const struct ct_binary *binary,
                                      const struct ct_patch_site *site)
{
    bool is_new;
    struct patch_switch *found = ct_table_add(
        &solver->switches, &(struct switch_key){site->number, site->kind, binary->is_guest}, &is_new);
    solver->failed |= !found;
    if (found && is_new)
        found->setting = found->assumed = OPEN;
    return found;
}

static struct effect effect_of(uint32_t word, uint64_t address, unsigned rules)
{
    struct ct_instruction instruction;
    ct_instruction_decode(CT_ISA_A64, (const uint8_t *)&word, WORD, address, &instruction);
    return (struct effect){instruction.target, ct_is_waypoint(&instruction, rules) ? TAKES_ATOM : PASSES,
                           instruction.flags,
                           (instruction.flags & (CT_IS_BRANCH | CT_IS_CONDITIONAL)) != CT_IS_BRANCH ||
                               instruction.target == address + WORD};
}

static void read_leg(struct solver *solver, struct leg *leg)
{
    uint64_t start = leg->last = leg->key.start;
    const struct ct_mapping *mapping =
        ct_space_find(ct_machine_kernel(solver->machine, leg->key.is_guest), start);
    leg->effects[0].kind = UNKNOWN;
    if (!mapping)
        return;
    uint64_t distance;
    const struct ct_patch_site *site = ct_next_patch_site(mapping, start, &distance);
    struct ct_scan scan;
    ct_scan(&(struct ct_location){mapping, start, CT_ISA_A64, leg->key.rules}, distance,
            CT_SCAN_MAX_INSTRUCTIONS, &scan);
    leg->last = scan.end == CT_AT_WAYPOINT ? ct_range_last(&scan.range) : ct_range_end(&scan.range);
    if (scan.end == CT_AT_WAYPOINT)
        leg->effects[0] = (struct effect){scan.target, TAKES_ATOM, scan.range.flags, scan.may_be_skipped};
    else if (scan.end == CT_AT_UNDEFINED)
        leg->effects[0].kind = CANNOT_RUN;
    if (scan.end != CT_AT_LIMIT || distance != scan.range.size || !site || site->kind == CT_SWITCH_UNKNOWN)
        return;
    const struct patch_switch *found = switch_of(solver, mapping->binary, site);
    leg->patch_switch = found ? (uint32_t)ct_table_index(&solver->switches, found) + 1 : 0;
    for (size_t form = 0; form < 2; form++)
        leg->effects[form] = effect_of(site->words[form], leg->last, leg->key.rules);
}

/* Valid until the next call. NULL when memory runs out. */
static const struct leg *leg_at(struct solver *solver, uint64_t address)
{
    bool is_new;
    struct leg *leg = ct_table_add(
        &solver->legs, &(struct leg_key){address, solver->clue.rules, solver->clue.is_guest}, &is_new);
    solver->failed |= !leg;
    if (leg && is_new)
        read_leg(solver, leg);
    return leg;
}

static struct patch_switch *switch_at(const struct solver *solver, uint32_t number)
{
    return ct_table_at(&solver->switches, number - 1);
}

static void note_fit(struct solver *solver)
{
    if (!solver->fits++) {
        CT_EACH (setting, solver->way)
            solver->failed |= !CT_PUSH(solver->proved, *setting);
        return;
    }
    size_t kept = 0;
    CT_EACH (setting, solver->proved)
        if (switch_at(solver, setting->patch_switch)->assumed == setting->value)
            solver->proved.items[kept++] = *setting;
    solver->proved.count = kept;
    if (!kept)
        solver->steps_left = 0; /* no other way can change that */
}

struct progress {
    uint64_t address;
    uint64_t link; /* the return address of the latest call, or 0 */
    uint32_t atom;
};

enum verdict { GOES_ON, FITS, DOES_NOT_FIT };

static enum verdict take_indirect(const struct solver *solver, const struct effect *effect,
                                  struct progress *at)
{
    const struct ct_clue *clue = &solver->clue;
    if (at->atom == clue->atom_count) {
        bool is_checked = solver->effort.checks_returns && effect->flags & CT_IS_RETURN && at->link &&
                          clue->ending == CT_CLUE_LEADS_TO;
        return is_checked && at->link != clue->end ? DOES_NOT_FIT : FITS;
    }
    if (!clue->has_return_stack)
        return DOES_NOT_FIT;
    at->address = at->link;
    at->link = 0;
    return at->address ? GOES_ON : FITS;
}

/* What runs into code that is not known may fit. */
static enum verdict take_leg(const struct solver *solver, uint64_t last, const struct effect *effect,
                             struct progress *at)
{
    const struct ct_clue *clue = &solver->clue;
    at->address = last + WORD;
    if (effect->kind != TAKES_ATOM)
        return effect->kind == PASSES ? GOES_ON : effect->kind == UNKNOWN ? FITS : DOES_NOT_FIT;
    if (at->atom == clue->atom_count)
        return DOES_NOT_FIT;
    bool executed = clue->atoms[at->atom / 64] >> at->atom % 64 & 1;
    at->atom++;
    if (!executed || !(effect->flags & CT_IS_BRANCH))
        return executed || effect->may_be_skipped ? GOES_ON : DOES_NOT_FIT;
    enum verdict verdict = GOES_ON;
    if (effect->flags & CT_IS_INDIRECT)
        verdict = take_indirect(solver, effect, at);
    else
        at->address = effect->target;
    if (effect->flags & CT_IS_CALL)
        at->link = last + WORD;
    return verdict;
}

/* With no atom left, whether the clue ends in LEG. */
static enum verdict check_end(const struct ct_clue *clue, const struct leg *leg)
{
    if (clue->ending == CT_CLUE_INTERRUPTED)
        return clue->end - leg->key.start <= leg->last - leg->key.start ? FITS : GOES_ON;
    return clue->ending == CT_CLUE_BREAKS_OFF || clue->end == leg->key.start ? FITS : DOES_NOT_FIT;
}

static uint8_t form_of(const struct solver *solver, const struct leg *leg)
{
    const struct patch_switch *found = leg->patch_switch ? switch_at(solver, leg->patch_switch) : NULL;
    if (!found)
        return 0;
    return found->setting < OPEN && !(solver->doubts_keys && found->key.kind != CT_SWITCH_FEATURE)
               ? found->setting
               : found->assumed;
}

/* Tries each way on from AT, under both settings of each switch that is open. */
static void explore(struct solver *solver, struct progress at)
{
    enum verdict verdict = GOES_ON;
    while (verdict == GOES_ON && solver->steps_left) {
        solver->steps_left--;
        const struct leg *leg = leg_at(solver, at.address);
        if (!leg ||
            (at.atom == solver->clue.atom_count && (verdict = check_end(&solver->clue, leg)) != GOES_ON))
            break;
        uint8_t form = form_of(solver, leg);
        if (form != OPEN) {
            verdict = take_leg(solver, leg->last, &leg->effects[form], &at);
            continue;
        }
        uint32_t number = leg->patch_switch;
        if (solver->way.count == MOST_ASSUMED)
            solver->steps_left = 0;
        for (form = 0; form < 2 && solver->steps_left &&
                       !(solver->failed |= !CT_PUSH(solver->way, (struct setting){number, form}));
             form++) {
            switch_at(solver, number)->assumed = form;
            explore(solver, at);
            solver->way.count--;
        }
        switch_at(solver, number)->assumed = OPEN;
        return;
    }
    if (verdict == FITS)
        note_fit(solver);
}

/* False if it gave up. */
static bool try_all_ways(struct solver *solver, bool doubts_keys)
{
    solver->doubts_keys = doubts_keys;
    solver->steps_left = (size_t)solver->effort.steps_per_atom * (solver->clue.atom_count + 16);
    solver->fits = solver->proved.count = 0;
    explore(solver, (struct progress){.address = solver->clue.start});
    return solver->steps_left;
}

/* Counts what the clue proves. True if it may prove more later. One that does not fit what is settled may
 * show that a key changed during the recording. */
static bool try_clue(struct solver *solver)
{
    if (!try_all_ways(solver, false) ||
        (!solver->fits && !solver->effort.checks_returns && !try_all_ways(solver, true)))
        return true;
    CT_EACH (setting, solver->proved)
        switch_at(solver, setting->patch_switch)->proofs[setting->value]++;
    return solver->fits > 1 && !solver->doubts_keys;
}

/* Only damage can prove both settings of a CPU's feature. True if any switch was settled. */
static bool settle(struct solver *solver)
{
    bool changed = false;
    for (size_t i = 0; i < solver->switches.count; i++) {
        struct patch_switch *found = ct_table_at(&solver->switches, i);
        uint32_t off = found->proofs[0], on = found->proofs[1];
        bool is_clear =
            found->key.kind == CT_SWITCH_FEATURE ? CT_MAX(off, on) / 8 >= CT_MIN(off, on) : !off || !on;
        uint8_t setting = !off && !on ? OPEN : is_clear && found->setting != VARIES ? on > off : VARIES;
        changed |= found->setting == OPEN && setting < OPEN;
        found->setting = setting;
    }
    return changed;
}

static void solve(struct solver *solver, const struct ct_clues *clues)
{
    static const struct effort efforts[] = {{4, false}, {64, false}, {1024, false}, {1024, true}};
    CT_VEC(uint64_t) pending = {0};
    for (uint64_t place = 0, next = 0; ct_clues_next(clues, &next, &solver->clue); place = next)
        solver->failed |= !CT_PUSH(pending, place);
    for (size_t level = 0; level < CT_LENGTH(efforts) && !solver->failed; level += !settle(solver)) {
        solver->effort = efforts[level];
        size_t kept = 0;
        CT_EACH (place, pending)
            if (ct_clues_next(clues, &(uint64_t){*place}, &solver->clue) && try_clue(solver))
                pending.items[kept++] = *place;
        pending.count = kept;
    }
    free(pending.items);
}

typedef CT_VEC(uint64_t) addresses;

static bool list_ends(const struct ct_clues *clues, enum ct_clue_end ending, addresses *ends)
{
    struct ct_clue clue;
    struct ct_table seen = CT_TABLE(uint64_t, uint64_t);
    bool listed = true, is_new;
    for (uint64_t place = 0; listed && ct_clues_next(clues, &place, &clue);)
        listed = clue.ending != ending ||
                 (ct_table_add(&seen, &clue.end, &is_new) && (!is_new || CT_PUSH(*ends, clue.end)));
    ct_table_clear(&seen);
    CT_SORT(*ends, ct_compare_addresses);
    return listed;
}

/* Unless an exception returned there, a jump to just after one of ftrace's sites shows that it was a call. */
static void give_forms(struct solver *solver, struct ct_binary *binary, const addresses *interrupted)
{
    CT_EACH (site, *ct_binary_patch_sites(binary)) {
        const struct patch_switch *found = ct_table_find(
            &solver->switches, &(struct switch_key){site->number, site->kind, binary->is_guest});
        site->form = found && found->setting < OPEN ? found->setting : CT_FORM_UNKNOWN;
        if (site->kind == CT_SWITCH_FTRACE && !site->form &&
            !(interrupted->count && bsearch(&(uint64_t){site->number + WORD}, interrupted->items,
                                            interrupted->count, sizeof(uint64_t), ct_compare_addresses)))
            site->form = CT_FORM_UNKNOWN;
    }
    ct_apply_patches(binary);
}

/* Modules are not looked for until they are known to have run. */
bool ct_may_need_patching(const struct ct_machine *machine)
{
    for (size_t i = 0; ct_machine_shows_kernel(machine) && i < ct_machine_binary_count(machine); i++) {
        struct ct_binary *binary = ct_machine_binary(machine, i);
        if (binary->kind == CT_BINARY_MODULE
                ? !ct_has_kcore(ct_state_of(binary)->owner)
                : binary->kind == CT_BINARY_KERNEL && ct_binary_patch_sites(binary)->count)
            return true;
    }
    return false;
}

static void add_ftrace_sites(const struct ct_machine *machine, const addresses *targets)
{
    for (int is_guest = 0; is_guest < 2; is_guest++) {
        const struct ct_binary *latest = NULL;
        CT_EACH (target, *targets) {
            const struct ct_mapping *mapping = ct_space_find(ct_machine_kernel(machine, is_guest), *target);
            if (mapping && mapping->binary != latest) {
                latest = mapping->binary;
                ct_add_ftrace_sites(mapping->binary, targets->items, targets->count);
            }
        }
    }
}

bool ct_patch_kernel(const struct ct_machine *machine, const struct ct_clues *clues)
{
    struct solver solver = {machine, CT_TABLE(struct switch_key, struct patch_switch),
                            CT_TABLE(struct leg_key, struct leg), .failed = clues->failed};
    addresses targets = {0}, interrupted = {0};
    size_t count = ct_machine_binary_count(machine);
    solver.failed |=
        !list_ends(clues, CT_CLUE_LEADS_TO, &targets) || !list_ends(clues, CT_CLUE_INTERRUPTED, &interrupted);
    add_ftrace_sites(machine, &targets);
    solve(&solver, clues);
    for (size_t i = 0; i < count && !solver.failed; i++)
        if (ct_once_is_done(&ct_state_of(ct_machine_binary(machine, i))->patch_sites_listed))
            give_forms(&solver, ct_machine_binary(machine, i), &interrupted);
    free(targets.items);
    free(interrupted.items);
    free(solver.way.items);
    free(solver.proved.items);
    ct_table_clear(&solver.switches);
    ct_table_clear(&solver.legs);
    return !solver.failed;
}
