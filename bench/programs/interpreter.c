/* A stack machine that runs generated functions, so its trace is rich in indirect branches that follow no
 * short pattern. It needs no C library. */
#include <stdint.h>

enum operation {
    PUSH,
    LOAD,
    STORE,
    ADD,
    SUBTRACT,
    MULTIPLY,
    XOR,
    ROTATE,
    MAXIMUM,
    SKIP_IF_ODD,
    BUILTIN,
    CALL,
    RETURN
};
enum { FUNCTIONS = 64, LENGTH = 128, VARIABLES = 32, STACK = 16, CALLS = 7000 };

struct instruction {
    uint8_t operation, operand;
};

static struct instruction program[FUNCTIONS][LENGTH + 4];
static uint32_t variables[VARIABLES], state = 1;

static uint32_t next_random(void)
{
    state = state * 1664525 + 1013904223;
    return state >> 16;
}

static uint32_t count_bits(uint32_t value)
{
    uint32_t count = 0;
    for (value &= 0xfff; value; value >>= 1)
        count += value & 1;
    return count;
}

static uint32_t common_divisor(uint32_t value)
{
    uint32_t a = (value & 31) + 1, b = (value >> 5 & 31) + 1;
    while (a != b)
        *(a > b ? &a : &b) -= a > b ? b : a;
    return a;
}

static uint32_t scramble(uint32_t value)
{
    return value ^ next_random();
}

static uint32_t (*const builtins[])(uint32_t) = {count_bits, common_divisor, scramble, scramble};

static uint32_t run(unsigned function, uint32_t top, unsigned depth)
{
    uint32_t stack[STACK];
    unsigned height = 0;
    for (unsigned i = 0; i < STACK; i++)
        stack[i] = top + i;
    for (const struct instruction *at = program[function];; at++) {
        switch (at->operation) {
        case PUSH:
            stack[++height % STACK] = top;
            top = at->operand;
            break;
        case LOAD:
            stack[++height % STACK] = top;
            top = variables[at->operand % VARIABLES];
            break;
        case STORE:
            variables[at->operand % VARIABLES] = top;
            break;
        case ADD:
            top += stack[height-- % STACK];
            break;
        case SUBTRACT:
            top -= stack[height-- % STACK];
            break;
        case MULTIPLY:
            top *= stack[height-- % STACK] | 1;
            break;
        case XOR:
            top ^= stack[height-- % STACK];
            break;
        case ROTATE:
            top = top << 5 | top >> 27;
            break;
        case MAXIMUM:
            if (top < stack[height % STACK])
                top = stack[height-- % STACK];
            break;
        case SKIP_IF_ODD:
            at += top & 1 ? at->operand % 4 : 0;
            break;
        case BUILTIN:
            top = builtins[at->operand % 4](top);
            break;
        case CALL:
            if (depth < 6 && at->operand < 20)
                top = run((top + at->operand) % FUNCTIONS, top, depth + 1);
            break;
        default:
            return top;
        }
    }
}

int main(void)
{
    for (unsigned function = 0; function < FUNCTIONS; function++) {
        for (unsigned i = 0; i < LENGTH + 4; i++) {
            program[function][i].operation = i < LENGTH ? (uint8_t)(next_random() * RETURN >> 16) : RETURN;
            program[function][i].operand = (uint8_t)next_random();
        }
    }
    for (unsigned call = 0; call < CALLS; call++)
        variables[0] += run(next_random() % FUNCTIONS, call, 0);
    return 0;
}
