#include "base/names.h"
#include "base/text.h"
#include "base/vec.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static void numbers_match_printf(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (unsigned round = 0; round < 6500; round++) {
        seed = ct_hash_mix(seed, round);
        uint64_t value = round % 65 == 64 ? 0 : seed >> round % 65;
        char ours[32], expected[32];
        *ct_put_hex(ours, value) = '\0';
        snprintf(expected, sizeof expected, "%" PRIx64, value);
        assert_string_equal(ours, expected);
        *ct_put_decimal(ours, value) = '\0';
        snprintf(expected, sizeof expected, "%" PRIu64, value);
        assert_string_equal(ours, expected);
    }
}

static void only_printable_utf8_survives(void **state)
{
    (void)state;
    char text[] = "a\033[2J\n\xc2\x9b caf\xc3\xa9 \xe2\x82\xac \xed\xa0\x80 \xf0\x9f";
    ct_make_printable(text);
    assert_string_equal(text, "a?[2J?"
                              "?? caf\xc3\xa9 \xe2\x82\xac ??? ??");
}

static void names_keep_their_numbers_as_the_pool_grows(void **state)
{
    (void)state;
    struct ct_names names = {0};
    for (unsigned round = 0; round < 2000; round++) {
        char text[16];
        int length = snprintf(text, sizeof text, "name%u", round % 1000);
        const char *name = ct_names_add(&names, text, (size_t)length);
        assert_string_equal(name, text);
        assert_int_equal(ct_name_number(name), round % 1000);
        assert_ptr_equal(ct_names_at(&names, round % 1000), name);
    }
    ct_names_clear(&names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_match_printf),
        cmocka_unit_test(only_printable_utf8_survives),
        cmocka_unit_test(names_keep_their_numbers_as_the_pool_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
