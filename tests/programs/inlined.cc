// Templates, lambdas, constructors and library calls: many kinds of symbol, and deep inlining.
#include <algorithm>
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace shop
{

struct Item {
    __attribute__((noinline)) Item(int number) : name(std::to_string(number)), price(number * 7 % 11)
    {
    }
    virtual ~Item() = default;
    std::string name;
    int price;
};

template <class Weigh> __attribute__((noinline)) long total(const std::vector<Item> &items, Weigh weigh)
{
    long sum = 0;
    for (const Item &item : items)
        sum += item.price > 5 ? weigh(item) : item.price;
    if (sum < 0)
        throw std::range_error("negative");
    return sum;
}

// Nothing calls this, so --gc-sections leaves its debug information at address 0.
int unused(std::map<int, int> &map)
{
    return map[1];
}

} // namespace shop

int main(int count, char **)
{
    std::vector<shop::Item> items;
    for (int i = 0; i < 20 * count; i++)
        items.emplace_back(i);
    std::sort(items.begin(), items.end(), [](auto &a, auto &b) { return a.price < b.price; });
    std::printf("%ld\n", shop::total(items, [count](const shop::Item &item) { return item.price * count; }));
}
