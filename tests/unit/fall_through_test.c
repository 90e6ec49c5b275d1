#include "analysis/counts/fall_through.h"
#include "base/table.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { NODES = 8, GRAPHS = 200 };

static uint64_t flow[NODES][NODES];

static uint64_t fallen(const uint32_t *order)
{
    uint64_t sum = 0;
    for (size_t i = 1; i < NODES; i++)
        sum += flow[order[i - 1]][order[i]];
    return sum;
}

/* By trying every order of the nodes that are not in USED. */
static uint64_t most_after(unsigned node, unsigned used)
{
    uint64_t most = 0;
    for (unsigned next = 0; next < NODES; next++) {
        uint64_t sum = used >> next & 1 ? 0 : flow[node][next] + most_after(next, used | 1U << next);
        most = CT_MAX(most, sum);
    }
    return most;
}

static void orders_are_close_to_the_best(void **state)
{
    (void)state;
    static const uint32_t given[NODES] = {0, 1, 2, 3, 4, 5, 6, 7};
    uint64_t seed = 1, ours = 0, best = 0, heat[NODES] = {0};
    for (unsigned graph = 0; graph < GRAPHS; graph++) {
        struct ct_count_list flows = {0};
        memset(flow, 0, sizeof flow);
        for (uint64_t i = 0; i < NODES + NODES; i++) {
            seed = ct_hash_mix(seed, 1);
            struct ct_count item = {
                .from = i / 2, .to = (i % 2 * 4 + seed % 4) % NODES, .count = 1 + (seed >> 8) % 1000};
            flow[item.from][item.to] = item.count;
            assert_true(ct_count_list_add(&flows, item));
        }
        uint32_t order[NODES], placed = 0;
        assert_true(ct_count_list_settle(&flows) && ct_order_for_fall_through(heat, NODES, &flows, order));
        for (size_t i = 0; i < NODES; i++)
            placed |= 1U << order[i];
        assert_int_equal(order[0], 0);
        assert_int_equal(placed, (1 << NODES) - 1);
        assert_true(fallen(order) >= fallen(given));
        ours += fallen(order);
        best += most_after(0, 1);
        free(flows.items);
    }
    assert_in_range(ours, best - best / 50, best);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(orders_are_close_to_the_best)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
