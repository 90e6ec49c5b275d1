#include "flow/path.h"

#define ASK_PART (1ULL << 63)
#define ARGUMENT_MASK (CT_ASK_UNTIL - 1)

enum { MOST_RANGES = 1 << 14 };

/* Straight-line code up to the next instruction that the trace marks. */
struct ct_block {
    uint64_t position;
    struct ct_path_range range;
    int32_t target; /* of a direct branch, as in a path's `next` */
    uint8_t end;    /* enum ct_scan_end */
    bool may_be_skipped;
};

/* A path being made. */
struct walk {
    struct ct_walker *walker;
    const struct ct_region *region;
    int32_t next;
    uint32_t instructions;
    uint8_t atoms_used, outcome;
};

static const struct ct_path failure = {.outcome = CT_MISMATCH};

static void scan_at(const struct ct_region *region, int32_t offset, unsigned rules, uint64_t max_size,
                    unsigned max_instructions, struct ct_scan *scan)
{
    bool is_thumb = region->mode.isa == CT_ISA_A32 && offset & 1;
    struct ct_location at = {&region->mapping, region->mapping.start + ct_position_offset((uint32_t)offset),
                             is_thumb ? CT_ISA_T32 : region->mode.isa, rules};
    if (at.isa == CT_ISA_RISCV)
        at.isa = ct_binary_riscv_isa(region->mapping.binary);
    ct_scan(&at, max_size, max_instructions, scan);
}

static struct ct_path_range range_of(const struct ct_region *region, const struct ct_range *range)
{
    return (struct ct_path_range){.start = (uint32_t)(range->start - region->mapping.start),
                                  .size = range->size,
                                  .instructions = range->instructions,
                                  .last_size = range->last_size,
                                  .isa = range->isa,
                                  .flags = range->flags};
}

static void scan_block(const struct walk *walk, unsigned max_instructions, struct ct_block *block)
{
    const struct ct_region *region = walk->region;
    struct ct_scan scan;
    scan_at(region, walk->next, region->mode.rules, UINT64_MAX, max_instructions, &scan);
    block->range = range_of(region, &scan.range);
    block->target = (int32_t)(scan.target - region->mapping.start) | (scan.target_isa == CT_ISA_T32);
    block->end = scan.end;
    block->may_be_skipped = scan.may_be_skipped;
}

/* Of the block where the walk has got to, valid until the next call. NULL when memory runs out. Scanning one
 * again is cheaper than a miss in a table of them all. Neighbours in the code are neighbours in the cache. */
static inline const struct ct_block *find_block(const struct walk *walk)
{
    enum { BLOCKS = 4096, NEIGHBOURHOOD = 256, BYTES_PER_BLOCK = 8 };
    struct ct_walker *walker = walk->walker;
    if (!walker->blocks && !(walker->blocks = ct_walker_take(walker, BLOCKS * sizeof *walker->blocks)))
        return NULL;
    uint64_t position = walk->region->position + (uint32_t)walk->next;
    uint64_t first = ct_key_hash((struct ct_key){0, position / NEIGHBOURHOOD}) >> 40;
    struct ct_block *block = &walker->blocks[(first + position % NEIGHBOURHOOD / BYTES_PER_BLOCK) % BLOCKS];
    if (block->position != position) {
        scan_block(walk, CT_SCAN_MAX_INSTRUCTIONS, block);
        block->position = position;
    }
    return block;
}

static inline void add_range(struct walk *walk, struct ct_path_range range)
{
    range.before = walk->instructions;
    walk->instructions += range.instructions;
    walk->next = (int32_t)ct_path_range_end(&range) | (range.isa == CT_ISA_T32);
    walk->walker->failed |= !CT_PUSH(walk->walker->ranges, range);
}

static inline void check_reach(struct walk *walk)
{
    if (!walk->outcome &&
        ((uint32_t)walk->next >= ct_region_size(walk->region) || walk->walker->ranges.count >= MOST_RANGES))
        walk->outcome = CT_BREAKS_OFF;
}

static inline bool fits(const struct ct_block *block, bool executed)
{
    return block->end != CT_AT_UNDEFINED &&
           ((block->end != CT_AT_WAYPOINT) | executed | block->may_be_skipped);
}

/* Runs a block, and its waypoint if it has one. Atoms cannot be predicted, so it does not branch on them. */
static inline void run_block(struct walk *walk, const struct ct_block *block, bool executed, bool continues)
{
    struct ct_path_range range = block->range;
    if (block->end == CT_AT_WAYPOINT)
        range.flags |=
            (uint8_t)((range.flags & CT_IS_BRANCH & executed) * CT_IS_TAKEN | !executed * CT_IS_SKIPPED);
    range.continues = continues || block->end == CT_AT_LIMIT;
    if (range.instructions)
        add_range(walk, range);
    if (block->end == CT_AT_NO_CODE)
        walk->outcome = CT_NO_CODE;
    else if (!(~range.flags & (CT_IS_TAKEN | CT_IS_INDIRECT)))
        walk->outcome = CT_NEEDS_TARGET | (range.flags & CT_IS_EXCEPTION_RETURN ? CT_LEAVES_EXCEPTION : 0);
    else
        walk->next ^= (walk->next ^ block->target) & -!!(range.flags & CT_IS_TAKEN);
    check_reach(walk);
}

/* It stops short of a block that an atom does not fit, so that the good ones before it are kept. */
static void walk_atoms(struct walk *walk, uint64_t atoms)
{
    for (const struct ct_block *block; (block = find_block(walk));) {
        bool executed = atoms & 1;
        if (!fits(block, executed)) {
            walk->outcome = walk->atoms_used ? CT_GOES_ON : CT_MISMATCH;
            return;
        }
        run_block(walk, block, executed, false);
        if (block->end == CT_AT_LIMIT)
            walk->outcome = CT_BREAKS_OFF;
        else
            walk->atoms_used++;
        if (walk->outcome || (atoms >>= 1) == CT_NO_ATOMS)
            return;
    }
}

/* A long question ends at a taken branch if it can, where other paths start too. */
static void walk_instructions(struct walk *walk, uint64_t atoms)
{
    const struct ct_mapping *mapping = &walk->region->mapping;
    unsigned asked = ct_atom_count(atoms), enough = asked < CT_MOST_ATOMS ? asked : CT_MOST_ATOMS / 2;
    for (bool goes_on = true; goes_on && !walk->outcome && atoms != CT_NO_ATOMS;) {
        struct ct_block block;
        unsigned executed = (unsigned)__builtin_ctzll(~atoms);
        scan_block(walk, CT_MIN(executed + 1, ct_atom_count(atoms)), &block);
        struct ct_path_range *range = &block.range;
        bool is_skipped = range->instructions > executed, is_branch = block.end == CT_AT_WAYPOINT;
        bool has_condition =
            (is_skipped || is_branch) &&
            ct_has_condition(mapping, range->isa, mapping->start + ct_path_range_last(range));
        if (is_skipped && !has_condition && executed) {
            atoms = (2ULL << executed) - 1; /* those before it fit */
            continue;
        }
        if (is_skipped && !has_condition) {
            walk->outcome = walk->atoms_used ? CT_GOES_ON : CT_MISMATCH;
            return;
        }
        range->flags = (uint8_t)((range->flags & ~CT_IS_CONDITIONAL) |
                                 (is_branch && has_condition ? CT_IS_CONDITIONAL : 0) |
                                 (is_skipped ? CT_IS_SKIPPED : 0));
        run_block(walk, &block, !is_skipped, false);
        atoms >>= range->instructions;
        walk->atoms_used = (uint8_t)walk->instructions;
        goes_on = is_skipped || !is_branch || walk->atoms_used < enough;
    }
}

static void walk_through(struct walk *walk, uint64_t branch)
{
    for (bool arrived = false; !arrived && !walk->outcome;) {
        const struct ct_block *block = find_block(walk);
        if (!block)
            return;
        arrived = ct_path_range_end(&block->range) > branch;
        if (!fits(block, arrived) ||
            (arrived && (block->end != CT_AT_WAYPOINT || ct_path_range_last(&block->range) != branch))) {
            walk->outcome = CT_MISMATCH;
            return;
        }
        run_block(walk, block, arrived, !arrived);
        walk->atoms_used = arrived;
    }
}

static void walk_until(struct walk *walk, uint64_t end)
{
    for (uint64_t at; (at = ct_position_offset((uint32_t)walk->next)) < end && !walk->outcome;) {
        struct ct_scan scan;
        scan_at(walk->region, walk->next, walk->region->mode.rules, end - at, CT_SCAN_MAX_INSTRUCTIONS,
                &scan);
        struct ct_path_range range = range_of(walk->region, &scan.range);
        range.continues = ct_path_range_end(&range) < end && scan.end != CT_AT_NO_CODE;
        if (range.instructions)
            add_range(walk, range);
        /* A waypoint would have had an atom. */
        if (scan.end == CT_AT_WAYPOINT || scan.end == CT_AT_UNDEFINED || ct_path_range_end(&range) > end)
            walk->outcome = CT_MISMATCH;
        else if (scan.end == CT_AT_NO_CODE)
            walk->outcome = CT_NO_CODE;
        check_reach(walk);
    }
}

static void walk_route(struct walk *walk, uint64_t route)
{
    uint64_t outcomes = route % CT_ROUTE_GOES_ON, size = route / ct_route_size(1);
    for (uint64_t left = size ? size : INT64_MAX; left && !walk->outcome;) {
        const struct ct_block *block = find_block(walk);
        if (!block || walk->walker->ranges.count == CT_MOST_ATOMS)
            return;
        if (block->range.size >= left + (block->end == CT_AT_WAYPOINT)) {
            walk_until(walk, block->range.start + left);
            return;
        }
        bool is_conditional = block->range.flags & CT_IS_CONDITIONAL, has_outcome = outcomes != CT_NO_ATOMS;
        if (block->end == CT_AT_UNDEFINED ||
            (is_conditional && !has_outcome && !(route & CT_ROUTE_PASSES_BRANCHES))) {
            walk->outcome = walk->walker->ranges.count ? CT_GOES_ON : CT_MISMATCH;
            return;
        }
        left -= block->range.size;
        bool is_taken = has_outcome ? outcomes & 1 : !left && route & CT_ROUTE_LAST_IS_TAKEN;
        run_block(walk, block, is_taken || !is_conditional, false);
        if (!is_conditional || !has_outcome)
            continue;
        walk->atoms_used++;
        if ((outcomes >>= 1) == CT_NO_ATOMS && !(route & CT_ROUTE_GOES_ON))
            return;
    }
}

/* Only a straight line, or one that ends at a branch, leaves no doubt about the way. */
static void walk_counted(struct walk *walk, unsigned count, uint32_t distance)
{
    struct ct_scan scan;
    scan_at(walk->region, walk->next, 0, UINT64_MAX, CT_MIN(count, CT_SCAN_MAX_INSTRUCTIONS), &scan);
    struct ct_path_range range = range_of(walk->region, &scan.range);
    bool straight = range.size == distance;
    if (range.instructions != count || (!straight && !(range.flags & CT_IS_BRANCH))) {
        walk->outcome = CT_MISMATCH;
        return;
    }
    if (!straight || (range.flags & (CT_IS_BRANCH | CT_IS_CONDITIONAL)) == CT_IS_BRANCH)
        range.flags |= CT_IS_TAKEN;
    add_range(walk, range);
    walk->outcome = range.flags & CT_IS_TAKEN ? CT_NEEDS_TARGET : CT_GOES_ON;
}

/* Any other kind of question stays as it is. */
static uint64_t atoms_of(uint64_t question)
{
    return question & CT_ASK_TOWARDS ? question % (2U << CT_PATH_ATOMS) : question;
}

static const struct ct_path *publish(const struct walk *walk, struct ct_key key)
{
    struct ct_walker *walker = walk->walker;
    size_t count = walk->outcome & CT_MISMATCH ? 0 : walker->ranges.count;
    struct ct_path *path =
        ct_walker_take(walker, offsetof(struct ct_path, ranges) + count * sizeof *path->ranges);
    if (!path || walker->failed)
        return &failure;
    path->key = key;
    path->next = walk->next;
    path->instructions = count ? walk->instructions : 0;
    path->number = ct_walker_number(walker);
    path->atoms_used = walk->atoms_used;
    path->outcome = walk->outcome;
    path->region = walk->region;
    path->range_count = (uint16_t)count;
    uint32_t branches = 0, calls = 0, size = 0, taken = 0;
    for (size_t i = 0; i < count; i++) {
        struct ct_path_range range = path->ranges[i] = walker->ranges.items[i];
        uint32_t is_taken = !!(range.flags & CT_IS_TAKEN), is_inner = i + 1 < count;
        branches |= (is_taken & is_inner) << i % 32;
        calls |= (ct_is_taken_call(range.flags) & is_inner) << i % 32;
        size += range.size;
        taken += is_taken;
    }
    path->inner_branches = branches;
    path->inner_calls = calls;
    path->size = size;
    path->taken = (uint8_t)taken;
    path->last_flags = count ? path->ranges[count - 1].flags : 0;
    path->is_phrase =
        path->outcome == CT_NEEDS_TARGET && atoms_of(key.second) >> path->atoms_used == CT_NO_ATOMS;
    path->is_closed = path->last_flags & CT_IS_TAKEN &&
                      path->outcome <= (key.second & CT_ASK_TOWARDS ? CT_NEEDS_TARGET : 0);
    ct_index_publish(&walker->code->paths, &path->key);
    return path;
}

/* Code with many branches that go either way has no end of long paths, and few that ever come again. So the
 * more there are, the shorter new ones must be, until only the size of the code bounds their number. */
static unsigned affordable_atoms(const struct ct_code *code)
{
    enum { FREE_PATHS = 1 << 19 };
    size_t paths = atomic_load_explicit(&code->paths.count, memory_order_relaxed);
    return paths < FREE_PATHS ? CT_MOST_ATOMS : paths < 2 * FREE_PATHS ? 6 : paths < 4 * FREE_PATHS ? 4 : 2;
}

const struct ct_path *ct_walk_path(struct ct_walker *walker, const struct ct_region *region,
                                   struct ct_key key)
{
    struct walk walk = {walker, region, .next = (int32_t)(key.first - region->position)};
    uint64_t question = atoms_of(key.second);
    uint64_t argument = question & ARGUMENT_MASK, end = ct_position_offset(key.first) + argument;
    walker->ranges.count = 0;
    switch (question - argument) {
    case CT_ASK_UNTIL:
        walk_until(&walk, end);
        break;
    case CT_ASK_THROUGH:
        walk_through(&walk, end);
        break;
    case CT_ASK_ROUTE: {
        uint64_t limit = 1ULL << affordable_atoms(walker->code), outcomes = argument % CT_ROUTE_GOES_ON;
        if (outcomes / 2 >= limit)
            return ct_ask(walker, region, key.first,
                          ((question - outcomes) & ~CT_ROUTE_GOES_ON) | outcomes % limit | limit);
        walk_route(&walk, argument);
        break;
    }
    case CT_ASK_COUNTED:
        walk_counted(&walk, (unsigned)(argument >> 32), (uint32_t)argument);
        break;
    default: {
        bool are_instructions = region->mode.rules & CT_ATOM_PER_INSTRUCTION;
        uint64_t limit =
            1ULL << CT_MIN(affordable_atoms(walker->code) * (are_instructions ? 4 : 1), CT_MOST_ATOMS);
        if (argument / 2 >= limit)
            return ct_ask(walker, region, key.first, argument % limit | limit);
        (are_instructions ? walk_instructions : walk_atoms)(&walk, argument);
    }
    }
    return publish(&walk, key);
}

unsigned ct_find_instruction(const struct ct_region *region, const struct ct_path_range *range,
                             unsigned index, uint32_t *offset)
{
    unsigned size = ct_fixed_size(range->isa);
    *offset = range->start + index * size;
    if (size)
        return size;
    struct ct_scan scan;
    scan_at(region, (int32_t)range->start | (range->isa == CT_ISA_T32),
            region->mode.rules & CT_ATOM_PER_INSTRUCTION, range->size, index + 1, &scan);
    *offset = range->start + scan.range.size - scan.range.last_size;
    return scan.range.instructions == index + 1 ? scan.range.last_size : 0;
}

const struct ct_path *ct_path_part(struct ct_walker *walker, const struct ct_path *path, unsigned first,
                                   unsigned end)
{
    const struct ct_path_range *start = &path->ranges[first];
    struct ct_key key = {path->region->position + start->start + (start->isa == CT_ISA_T32),
                         ASK_PART | (uint64_t)path->number << 30 | (uint64_t)first << 15 | end};
    const struct ct_path *part = ct_index_find(&walker->code->paths, key);
    if (part)
        return part;
    struct walk walk = {walker, path->region, .outcome = end == path->range_count ? path->outcome : 0};
    walker->ranges.count = 0;
    for (unsigned i = first; i < end; i++)
        add_range(&walk, path->ranges[i]);
    const struct ct_path_range *next = &path->ranges[end];
    walk.next = end == path->range_count ? path->next : (int32_t)next->start | (next->isa == CT_ISA_T32);
    part = publish(&walk, key);
    return part == &failure ? NULL : part;
}
