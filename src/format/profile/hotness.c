#include "format/profile/hotness.h"

void ct_hotness_add_line(struct ct_hotness *hotness, uint64_t count)
{
    hotness->total = ct_saturating_add(hotness->total, count);
    hotness->most = CT_MAX(hotness->most, count);
    hotness->failed |= !ct_count_list_add(&hotness->histogram, (struct ct_count){.from = count, .count = 1});
}

bool ct_hotness_finish(struct ct_hotness *hotness)
{
    static const uint32_t shares[CT_PERCENTILES] = {10000,  100000, 200000, 300000, 400000, 500000,
                                                    600000, 700000, 800000, 900000, 950000, 990000,
                                                    999000, 999900, 999990, 999999};
    hotness->failed |= !ct_count_list_settle(&hotness->histogram);
    uint64_t sum = 0, least = 0, lines = 0;
    for (size_t i = 0, next = hotness->histogram.count; i < CT_PERCENTILES; i++) {
        while (next && sum < (unsigned __int128)hotness->total * shares[i] / 1000000) {
            const struct ct_count *bar = &hotness->histogram.items[--next];
            least = bar->from;
            lines += bar->count;
            sum = ct_saturating_add(sum, ct_saturating_multiply(least, bar->count));
        }
        hotness->percentiles[i].parts_per_million = shares[i];
        hotness->percentiles[i].least = least;
        hotness->percentiles[i].lines = lines;
    }
    free(hotness->histogram.items);
    return !hotness->failed;
}
