// The vector type of the instruction set being compiled, and the few operations on it that GCC's and
// Clang's vector extensions lack. No other file asks which instruction set that is.
#pragma once

#include <cmath>
#include <cstring>
#include <utility>

#include "plan.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define MLCORE_INLINE inline __attribute__((always_inline))
#define MLCORE_UNROLL _Pragma("GCC unroll 32")

namespace mlcore {

#if defined(__AVX512F__)
constexpr Index kLanes = 16, kRegisters = 32;
#elif defined(__AVX2__)
constexpr Index kLanes = 8, kRegisters = 16;
#elif defined(__aarch64__)
constexpr Index kLanes = 4, kRegisters = 32;
#else
constexpr Index kLanes = 4, kRegisters = 16;
#endif

using Vec = float __attribute__((vector_size(4 * kLanes)));
using IntVec = int32_t __attribute__((vector_size(4 * kLanes)));
using BitsVec = uint32_t __attribute__((vector_size(4 * kLanes)));
// Clang lowers an alignment in a typedef, but not in an alias.
typedef float UnalignedVec __attribute__((vector_size(4 * kLanes), aligned(4)));

MLCORE_INLINE Vec splat(float x) { return x - Vec{}; }  // unlike x + 0, this is x even for -0
MLCORE_INLINE Vec load(const float* from) { return *reinterpret_cast<const UnalignedVec*>(from); }
MLCORE_INLINE void store(float* to, Vec v) { *reinterpret_cast<UnalignedVec*>(to) = v; }

MLCORE_INLINE IntVec lane_numbers() {
  return []<int... I>(std::integer_sequence<int, I...>) {
    return IntVec{I...};
  }(std::make_integer_sequence<int, kLanes>{});
}

// Only the first `count` lanes touch memory; the others load as zero. `count` is from 0 to kLanes.
#if defined(__AVX512F__)
MLCORE_INLINE Vec load(const float* from, Index count) {
  return _mm512_maskz_loadu_ps((1 << count) - 1, from);
}
MLCORE_INLINE void store(float* to, Vec v, Index count) { _mm512_mask_storeu_ps(to, (1 << count) - 1, v); }
#else
MLCORE_INLINE Vec load(const float* from, Index count) {
  if (count == kLanes) return load(from);
#if defined(__AVX2__)
  return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < static_cast<int>(count)));
#else
  return Vec{count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#endif
}
MLCORE_INLINE void store(float* to, Vec v, Index count) {
  if (count == kLanes) return store(to, v);
#if defined(__AVX2__)
  _mm256_maskstore_ps(to, (__m256i)(lane_numbers() < static_cast<int>(count)), v);
#else
  if (count > 0) to[0] = v[0];
  if (count > 1) to[1] = v[1];
  if (count > 2) to[2] = v[2];
#endif
}
#endif

MLCORE_INLINE Vec load_or(const float* from, Index count, float fill) {
  return lane_numbers() < static_cast<int>(count) ? load(from, count) : splat(fill);
}

// Calls body(start, lanes) to cover [0, count). `lanes` is a constant in all calls but the last.
template <class Body>
MLCORE_INLINE void for_vectors(Index count, Body body) {
  Index start = 0;
  for (; start + kLanes <= count; start += kLanes) body(start, kLanes);
  if (start < count) body(start, count - start);
}

// Lane i of the result is lane pick(i) of a and b laid end to end.
template <auto pick>
MLCORE_INLINE Vec shuffle(Vec a, Vec b) {
  return [&]<int... I>(std::integer_sequence<int, I...>) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, pick(I)...);
#else
    return __builtin_shuffle(a, b, IntVec{pick(I)...});
#endif
  }(std::make_integer_sequence<int, kLanes>{});
}

// Combines all lanes, and leaves the result in every lane.
template <int distance = kLanes / 2, class Combine>
MLCORE_INLINE Vec across_lanes(Vec v, Combine combine) {
  v = combine(v, shuffle<[](int i) { return i ^ distance; }>(v, v));
  if constexpr (distance > 1) return across_lanes<distance / 2>(v, combine);
  return v;
}

MLCORE_INLINE Vec larger(Vec a, Vec b) { return a > b ? a : b; }  // b, if either is NaN
MLCORE_INLINE Vec smaller(Vec a, Vec b) { return a < b ? a : b; }
MLCORE_INLINE Vec lane_sum(Vec v) {
  return across_lanes(v, [](Vec a, Vec b) { return a + b; });
}
MLCORE_INLINE Vec lane_max(Vec v) {
  return across_lanes(v, [](Vec a, Vec b) { return larger(a, b); });
}

// Lane i of the result is the sum of v[i]'s lanes. It overwrites the vectors.
template <int half = kLanes / 2>
MLCORE_INLINE Vec lane_sums(Vec* v) {
  constexpr int lanes = kLanes;
  MLCORE_UNROLL
  for (int row = 0; row < half; ++row)
    v[row] = shuffle<[](int i) { return i & half ? lanes + i - half : i; }>(v[row], v[row + half]) +
             shuffle<[](int i) { return i & half ? lanes + i : i + half; }>(v[row], v[row + half]);
  if constexpr (half > 1) return lane_sums<half / 2>(v);
  return v[0];
}

// Swaps the off-diagonal blocks at each scale in turn.
template <int block = kLanes / 2>
MLCORE_INLINE void transpose(Vec (&rows)[kLanes]) {
  constexpr int lanes = kLanes;
  MLCORE_UNROLL
  for (int row = 0; row < lanes; ++row) {
    if (row & block) continue;
    const Vec a = rows[row], b = rows[row + block];
    rows[row] = shuffle<[](int i) { return i & block ? lanes + i - block : i; }>(a, b);
    rows[row + block] = shuffle<[](int i) { return i & block ? lanes + i : i + block; }>(a, b);
  }
  if constexpr (block > 1) transpose<block / 2>(rows);
}

// x · 2^n, for a whole number n from -200 to 200.
MLCORE_INLINE Vec scale_by_power_of_two(Vec x, Vec n) {
#if defined(__AVX512F__)
  return _mm512_maskz_scalef_ps(0xffff, x, n);
#else
  const BitsVec whole = (BitsVec)(n + 12582912.0f) + 254, half = whole >> 1;  // two factors, both in range
  return x * (Vec)(half << 23) * (Vec)((whole - half) << 23);
#endif
}

MLCORE_INLINE Vec sqrt(Vec x) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(0xffff, x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#else
  return Vec{std::sqrt(x[0]), std::sqrt(x[1]), std::sqrt(x[2]), std::sqrt(x[3])};
#endif
}

}  // namespace mlcore
