/* Built twice, so that two libraries with different branches come to lie at one address. */
unsigned transform(unsigned value);

unsigned transform(unsigned value)
{
    for (unsigned i = 0; i < 200; i++) {
#if VARIANT == 1
        value = value * 33 + i;
#else
        volatile unsigned odd = value & 1;
        if (odd)
            value = 3 * value + odd;
        value /= 2;
#endif
    }
    return value;
}
