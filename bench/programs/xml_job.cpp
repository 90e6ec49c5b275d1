// Makes a catalogue in XML from the seed that it is given, then parses, queries and prints it with pugixml.
#include <cstdio>
#include <cstdlib>
#include <pugixml.hpp>
#include <string>

namespace
{

unsigned state;

unsigned draw(unsigned limit)
{
    state = state * 1664525 + 1013904223;
    return (state >> 8) % limit;
}

void add_words(std::string &text, unsigned count)
{
    static const char *const words[] = {"trace ", "branch ", "of ",    "a ",
                                        "loop\n", "&amp; ",  "cache ", "&#233; "};
    while (count--)
        text += words[draw(draw(4) ? 5 : 8)];
}

void add_item(std::string &text, unsigned depth)
{
    text +=
        "<item id=\"" + std::to_string(draw(5000)) + "\" kind='" + (draw(3) ? "part" : "set") + "'>\n <name>";
    add_words(text, 1 + draw(8));
    text += draw(10) ? "</name>\n" : "</name><!-- checked --><empty/>\n";
    for (unsigned left = depth < 3 ? draw(4) : 0; left; left--)
        add_item(text, depth + 1);
    text += "</item>\n";
}

struct Counter : pugi::xml_writer {
    size_t size = 0;
    void write(const void *, size_t more) override
    {
        size += more;
    }
};

} // namespace

int main(int argc, char **argv)
{
    state = argc > 1 ? std::atoi(argv[1]) : 0;
    std::string text = "<catalogue>";
    for (unsigned left = 300 + draw(50); left; left--)
        add_item(text, 0);
    text += "</catalogue>";
    size_t found = 0;
    Counter printed;
    for (const char *query : {"//item[@kind='set']/name", "//item[contains(name, 'loop')]",
                              "//item[count(item) > 1]", "/catalogue/item[last()]//name", "//empty/.."}) {
        pugi::xml_document document;
        if (!document.load_buffer(text.data(), text.size()))
            return 1;
        found += document.select_nodes(query).size();
        document.save(printed);
    }
    std::printf("%zu %zu\n", found, printed.size);
}
