// A C++ program with a large binary and a flat profile: many instances of the standard containers and
// algorithms, called through virtual functions, with regular expressions, streams and exceptions.
#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <random>
#include <regex>
#include <sstream>
#include <stdexcept>
#include <unordered_map>
#include <utility>
#include <vector>

namespace
{
constexpr int passes = 64, rounds = 6;

struct Pass {
    virtual ~Pass() = default;
    virtual std::string run(std::mt19937 &random) = 0;
};

template <int N> struct Item {
    unsigned key;
    unsigned payload[N % 7 + 1];
    bool operator<(const Item &other) const
    {
        return (key ^ N) < (other.key ^ N);
    }
};

template <int N> struct Index : Pass {
    std::map<Item<N>, std::string> names;
    std::unordered_map<unsigned, Item<N>> by_key;

    std::string run(std::mt19937 &random) override
    {
        std::deque<Item<N>> queue;
        for (int i = 0; i < 40 + N; i++)
            queue.push_back({unsigned(random() % 500), {}});
        std::vector<Item<N>> items(queue.begin(), queue.end());
        std::stable_sort(items.begin(), items.end());
        std::sort(queue.begin(), queue.end());
        std::ostringstream report;
        for (const Item<N> &item : items) {
            if (!by_key.emplace(item.key, item).second)
                names[item] += std::to_string(item.key);
            else if (item.key % 16 == 0)
                report << "item" << N << '=' << item.key * 0.5 << ';';
        }
        if (random() % 32 == 0)
            throw std::runtime_error(report.str());
        return report.str();
    }
};

template <int... N> std::vector<std::shared_ptr<Pass>> make_passes(std::integer_sequence<int, N...>)
{
    return {std::make_shared<Index<N>>()...};
}
} // namespace

int main()
{
    std::mt19937 random;
    const std::regex entry("item([0-9]+)=([0-9.]+);");
    auto all = make_passes(std::make_integer_sequence<int, passes>());
    long matches = 0;
    for (int round = 0; round < rounds; round++) {
        for (auto &pass : all) {
            try {
                std::string report = pass->run(random);
                matches += std::distance(std::sregex_iterator(report.begin(), report.end(), entry), {});
            } catch (const std::runtime_error &) {
                matches++;
            }
        }
    }
    return matches == 0;
}
