/* The demo's program: it writes a text, ranks its words, and packs and unpacks it with a Huffman code.
 * It uses no C library, so its one small binary is all that a decoder needs. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STEP __attribute__((noinline)) static

enum { TEXT_SIZE = 6000, SLOTS = 1024, SYMBOLS = 128, NO_NODE = -1 };

struct word {
    const char *start;
    size_t length;
    unsigned count;
};

struct node {
    unsigned weight;
    int children[2];
};

struct code {
    uint32_t bits;
    unsigned length;
};

static char text[TEXT_SIZE + 32], unpacked[sizeof text];
static uint8_t packed[sizeof text];
static size_t text_length, bit_position;
static struct word table[SLOTS], *ranking[SLOTS], *spare[SLOTS];
static struct node nodes[2 * SYMBOLS];
static struct code codes[SYMBOLS];

STEP unsigned next_random(unsigned limit)
{
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return (state >> 16) % limit;
}

STEP void write_word(void)
{
    static const char *const syllables[] = {"co", "re", "trail", "at", "om", "sync", "ar", "m", "e"};
    for (unsigned left = 1 + next_random(3); left; left--)
        for (const char *letter = syllables[next_random(9)]; *letter; letter++)
            text[text_length++] = *letter;
    text[text_length++] = ' ';
}

STEP void write_text(void)
{
    while (text_length < TEXT_SIZE)
        write_word();
}

STEP uint32_t hash_word(const struct word *word)
{
    uint32_t hash = 2166136261;
    for (size_t i = 0; i < word->length; i++)
        hash = (hash ^ (uint8_t)word->start[i]) * 16777619;
    return hash;
}

STEP int compare_spelling(const struct word *left, const struct word *right)
{
    size_t i = 0;
    while (left->start[i] == right->start[i] && left->start[i] != ' ')
        i++;
    return left->start[i] - right->start[i];
}

STEP struct word *find_word(const struct word *word)
{
    uint32_t slot = hash_word(word) % SLOTS;
    while (table[slot].count && compare_spelling(&table[slot], word) != 0)
        slot = (slot + 1) % SLOTS;
    return &table[slot];
}

STEP size_t count_words(void)
{
    size_t distinct = 0;
    for (struct word word = {text, 0, 0}; *word.start; word.start += word.length + 1) {
        for (word.length = 0; word.start[word.length] != ' ';)
            word.length++;
        struct word *entry = find_word(&word);
        if (entry->count == 0) {
            *entry = word;
            ranking[distinct++] = entry;
        }
        entry->count++;
    }
    return distinct;
}

STEP bool ranks_higher(const struct word *left, const struct word *right)
{
    return left->count != right->count ? left->count > right->count : compare_spelling(left, right) < 0;
}

STEP void merge(struct word **words, size_t half, size_t count)
{
    for (size_t i = 0, left = 0, right = half; i < count; i++) {
        bool from_left = right == count || (left < half && ranks_higher(words[left], words[right]));
        spare[i] = from_left ? words[left++] : words[right++];
    }
    for (size_t i = 0; i < count; i++)
        words[i] = spare[i];
}

STEP void merge_sort(struct word **words, size_t count)
{
    if (count < 2)
        return;
    merge_sort(words, count / 2);
    merge_sort(words + count / 2, count - count / 2);
    merge(words, count / 2, count);
}

STEP void rank_words(void)
{
    merge_sort(ranking, count_words());
}

STEP int take_lightest(int count, unsigned *weight)
{
    int lightest = NO_NODE;
    for (int i = 0; i < count; i++)
        if (nodes[i].weight && (lightest == NO_NODE || nodes[i].weight < nodes[lightest].weight))
            lightest = i;
    *weight += nodes[lightest].weight;
    nodes[lightest].weight = 0;
    return lightest;
}

STEP int build_tree(void)
{
    for (size_t i = 0; i < text_length; i++)
        nodes[(uint8_t)text[i]].weight++;
    for (int count = SYMBOLS;; count++) {
        for (int side = 0; side < 2; side++)
            nodes[count].children[side] = take_lightest(count, &nodes[count].weight);
        if (nodes[count].weight == text_length)
            return count;
    }
}

STEP void assign_codes(int node, uint32_t bits, unsigned length)
{
    if (node < SYMBOLS)
        codes[node] = (struct code){bits, length};
    else
        for (uint32_t side = 0; side < 2; side++)
            assign_codes(nodes[node].children[side], bits | side << length, length + 1);
}

STEP void put_code(struct code code)
{
    for (unsigned i = 0; i < code.length; i++, bit_position++)
        packed[bit_position / 8] |= (uint8_t)((code.bits >> i & 1) << bit_position % 8);
}

STEP int pack(void)
{
    int root = build_tree();
    assign_codes(root, 0, 0);
    for (size_t i = 0; i < text_length; i++)
        put_code(codes[(uint8_t)text[i]]);
    return root;
}

STEP char take_symbol(int node)
{
    for (; node >= SYMBOLS; bit_position++)
        node = nodes[node].children[packed[bit_position / 8] >> bit_position % 8 & 1];
    return (char)node;
}

STEP void unpack(int root)
{
    bit_position = 0;
    for (size_t i = 0; i < text_length; i++)
        unpacked[i] = take_symbol(root);
}

STEP bool round_trip(void)
{
    unpack(pack());
    for (size_t i = 0; i < text_length; i++)
        if (unpacked[i] != text[i])
            return false;
    return true;
}

int main(void)
{
    write_text();
    rank_words();
    return !round_trip();
}
