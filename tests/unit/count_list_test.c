#include "analysis/counts/count_list.h"
#include "base/table.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static uint64_t draw(uint64_t *seed)
{
    return *seed = ct_hash_mix(*seed, 1);
}

/* Keys are drawn from SPREAD bits, so that few bits give many repeats. */
static struct ct_count random_item(uint64_t *seed, unsigned spread)
{
    struct ct_count item = {.from = draw(seed) >> (64 - spread), .count = 1 + draw(seed) % 5};
    item.to = draw(seed) % 4 ? draw(seed) >> (64 - spread) : UINT64_MAX;
    item.from = draw(seed) % 50 ? item.from : UINT64_MAX;
    item.isa = (uint8_t)(draw(seed) % 2);
    item.flags = (uint8_t)(draw(seed) % 3);
    return item;
}

static int by_key(const void *left, const void *right)
{
    const struct ct_count *a = left, *b = right;
    const uint64_t pairs[][2] = {{a->from, b->from}, {a->to, b->to}, {a->isa, b->isa}, {a->flags, b->flags}};
    for (size_t i = 0; i < CT_LENGTH(pairs); i++)
        if (pairs[i][0] != pairs[i][1])
            return CT_COMPARE(pairs[i][0], pairs[i][1]);
    return 0;
}

/* Frees both. */
static void assert_is_sum_of(struct ct_count_list *list, struct ct_count_list *parts)
{
    assert_true(ct_count_list_settle(list));
    CT_SORT(*parts, by_key);
    size_t next = 0;
    CT_EACH (item, *list) {
        uint64_t sum = 0;
        for (; next < parts->count && by_key(&parts->items[next], item) == 0; next++)
            sum += parts->items[next].count;
        assert_int_equal(item->count, sum);
        size_t found = ct_count_list_search(list, item->from);
        assert_int_equal(list->items[found].from, item->from);
        assert_true(found == 0 || list->items[found - 1].from < item->from);
    }
    assert_int_equal(next, parts->count);
    free(list->items);
    free(parts->items);
}

static void settling_agrees_with_qsort(void **state)
{
    (void)state;
    static const unsigned sizes[] = {0, 1, 16, 17, 300, 300000}, spreads[] = {1, 4, 20, 64};
    uint64_t seed = 1;
    for (size_t round = 0; round < CT_LENGTH(sizes) * CT_LENGTH(spreads); round++) {
        struct ct_count_list list = {0}, parts = {0};
        for (unsigned i = 0; i < sizes[round / CT_LENGTH(spreads)]; i++) {
            struct ct_count item = random_item(&seed, spreads[round % CT_LENGTH(spreads)]);
            assert_true(ct_count_list_add(&list, item) && CT_PUSH(parts, item));
        }
        assert_is_sum_of(&list, &parts);
    }
}

static void absorbing_weighs_and_stays_small(void **state)
{
    (void)state;
    uint64_t seed = 2;
    struct ct_count_list list = {0}, parts = {0};
    for (uint64_t weight = 1; weight <= 200; weight++) {
        struct ct_count_list part = {0};
        for (unsigned i = 0; i < 200; i++) {
            struct ct_count item = random_item(&seed, 3);
            assert_true(ct_count_list_add(&part, item));
            item.count *= weight;
            assert_true(CT_PUSH(parts, item));
        }
        assert_true(ct_count_list_settle(&part));
        assert_true(ct_count_list_absorb(&list, &part, weight));
        free(part.items);
        size_t distinct_keys = (size_t)9 * 9 * 2 * 3;
        assert_true(list.count <= 2 * distinct_keys);
    }
    assert_is_sum_of(&list, &parts);
}

static void sums_saturate(void **state)
{
    (void)state;
    struct ct_count_list list = {0};
    assert_true(ct_count_list_add(&list, (struct ct_count){.from = 4, .count = 7}));
    assert_true(ct_count_list_add(&list, (struct ct_count){.from = 4, .count = (uint64_t)-7}));
    assert_true(ct_count_list_settle(&list));
    assert_int_equal(list.count, 1);
    CT_EACH (item, list)
        assert_int_equal(item->count, UINT64_MAX);
    free(list.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settling_agrees_with_qsort),
        cmocka_unit_test(absorbing_weighs_and_stays_small),
        cmocka_unit_test(sums_saturate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
