#include "symbols/name_pool.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

enum { THREADS = 4, NAMES = 20000 };

static struct ct_name_pool pool;
static const char *results[THREADS][NAMES];

static size_t name_of(size_t number, char text[256])
{
    return (size_t)snprintf(text, 256, "%*zu", (int)(number % 200), number);
}

static void *add_all(void *context)
{
    const char **names = context;
    char text[256];
    for (size_t i = 0; i < NAMES; i++)
        names[i] = ct_name_pool_add(&pool, text, name_of(i, text));
    return NULL;
}

static void threads_get_the_same_copies(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, add_all, results[i]), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < NAMES; i++) {
        char text[256];
        name_of(i, text);
        assert_string_equal(results[0][i], text);
        for (size_t thread = 1; thread < THREADS; thread++)
            assert_ptr_equal(results[thread][i], results[0][i]);
    }
    ct_name_pool_clear(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_get_the_same_copies)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
