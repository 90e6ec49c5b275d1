// The counterpart of guided.c, with virtual calls, templates, a lambda and an exception.
#include <algorithm>
#include <cstdio>
#include <vector>

static volatile unsigned sink;

namespace steps
{
struct Step {
    virtual unsigned apply(unsigned value) const = 0;
};

struct Common : Step {
    unsigned apply(unsigned value) const override;
};

struct Rare : Step {
    unsigned apply(unsigned value) const override;
};

template <unsigned Bits> inline __attribute__((always_inline)) unsigned rotate(unsigned value)
{
    sink = value; /* runs 18000 */
    return value << Bits | value >> (32 - Bits);
}

unsigned Common::apply(unsigned value) const
{
    return rotate<5>(value) * 2654435761U + 1; /* runs 18000 */
}

unsigned Rare::apply(unsigned value) const
{
    return value ^ 0x5bd1e995U; /* runs 2000 */
}

static const Common common;
static const Rare rare;
const Step *volatile table[] = {&common, &rare};

__attribute__((noinline)) unsigned drive(unsigned passes)
{
    unsigned value = 1;
    for (unsigned pass = 0; pass < passes; pass++) {
        const Step *step = table[pass % 10 == 0];
        value = step->apply(value); /* runs 20000 */
        if (__builtin_expect(pass % 8 != 0, 0)) {
            sink = pass; /* runs 17500 */
            sink = value;
        }
        if (value == 0)
            std::fflush(nullptr); /* runs 0 */
    }
    return value;
}
} // namespace steps

__attribute__((noinline)) static void throw_median(unsigned value)
{
    std::vector<unsigned> values;
    for (unsigned i = 0; i < 300; i++)
        values.push_back(value = value * 69069 + 1);
    std::sort(values.begin(), values.end(), [](unsigned a, unsigned b) { return a % 1000 < b % 1000; });
    throw values[values.size() / 2] % 1000;
}

int main()
{
    static volatile unsigned passes = 20000;
    try {
        throw_median(steps::drive(passes)); /* runs 1 */
    } catch (unsigned median) {
        std::printf("%u\n", median);
    }
    return 0;
}
