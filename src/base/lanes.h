/* Bytes side by side, in the compiler's vectors. A comparison gives -1 in each lane where it holds. */
#ifndef CT_BASE_LANES_H
#define CT_BASE_LANES_H

#include <stdint.h>

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#ifdef __AVX2__
enum { CT_LANES = 32 };
#else
enum { CT_LANES = 16 };
#endif

typedef int8_t ct_lanes __attribute__((vector_size(CT_LANES), aligned(1), may_alias));

static inline ct_lanes ct_lanes_at(const uint8_t *bytes)
{
    return *(const ct_lanes *)bytes;
}

static inline ct_lanes ct_lanes_within(ct_lanes lanes, uint8_t first, uint8_t last)
{
    typedef uint8_t wrapping __attribute__((vector_size(CT_LANES)));
    return (ct_lanes)((wrapping)lanes + (uint8_t)(INT8_MAX - last)) > (int8_t)(INT8_MAX - 1 - (last - first));
}

/* A bit for each of 64 lanes, which is set if it is negative. */
static inline uint64_t ct_lane_signs(const ct_lanes lanes[64 / CT_LANES])
{
#if defined(__AVX2__)
    return (uint32_t)_mm256_movemask_epi8((__m256i)lanes[0]) |
           (uint64_t)(uint32_t)_mm256_movemask_epi8((__m256i)lanes[1]) << 32;
#elif defined(__SSE2__)
    uint64_t signs = 0;
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        signs |= (uint64_t)(uint32_t)_mm_movemask_epi8((__m128i)lanes[i]) << 16 * i;
    return signs;
#elif defined(__aarch64__)
    const uint8x16_t weights = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    uint8x16_t bits[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        bits[i] = (uint8x16_t)(lanes[i] < 0) & weights;
    uint8x16_t sums = vpaddq_u8(vpaddq_u8(bits[0], bits[1]), vpaddq_u8(bits[2], bits[3]));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
#else
    uint64_t signs = 0;
    for (int i = 0; i < 64; i++)
        signs |= (uint64_t)(lanes[i / CT_LANES][i % CT_LANES] < 0) << i;
    return signs;
#endif
}

#endif
