/* Stands in for libFuzzer in an ordinary build: passes each named file to the target once. */
#include "support.h"

#include <stdio.h>

int main(int count, char **arguments)
{
    for (int i = 1; i < count; i++) {
        fprintf(stderr, "%s\n", arguments[i]);
        size_t size;
        uint8_t *bytes = read_file(arguments[i], &size);
        LLVMFuzzerTestOneInput(bytes, size);
        free(bytes);
    }
    return 0;
}
