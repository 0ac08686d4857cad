// The transforms of Winograd's F(4x4, 3x3): Y = Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A turns a 6x6 patch d and a kernel g
// into 4x4 outputs with 36 multiplications in place of 144. Each lane of a vector is another channel.
#pragma once

#include <array>

#include "cpu/simd.h"

namespace mlcore::cpu {

template <size_t N>
using Line = std::array<Vec, N>;

// The polynomials are evaluated at 0, ±a, ±b and infinity. These lose less precision than ±1 and ±2.
constexpr float kA = 0.625f, kB = 1.5f, kAA = kA * kA, kBB = kB * kB;
constexpr float kBy0 = 1 / (kAA * kBB), kByA = 1 / (2 * kAA * (kAA - kBB)),
                kByB = 1 / (2 * kBB * (kBB - kAA));

// Bᵀ d
MLCORE_INLINE Line<6> from_patch(const Line<6>& d) {
  const Vec even_a = d[4] - kBB * d[2], odd_a = d[3] - kBB * d[1], even_b = d[4] - kAA * d[2],
            odd_b = d[3] - kAA * d[1];
  return {kAA * kBB * d[0] + (d[4] - (kAA + kBB) * d[2]),
          even_a + kA * odd_a,
          even_a - kA * odd_a,
          even_b + kB * odd_b,
          even_b - kB * odd_b,
          kAA * kBB * d[1] + (d[5] - (kAA + kBB) * d[3])};
}

// G g
MLCORE_INLINE Line<6> from_kernel(const Line<3>& g) {
  const Vec even_a = kByA * g[0] + kByA * kAA * g[2], even_b = kByB * g[0] + kByB * kBB * g[2];
  return {kBy0 * g[0],
          even_a + kByA * kA * g[1],
          even_a - kByA * kA * g[1],
          even_b + kByB * kB * g[1],
          even_b - kByB * kB * g[1],
          g[2]};
}

// Aᵀ m
MLCORE_INLINE Line<4> to_outputs(const Line<6>& m) {
  const Vec even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
  return {m[0] + even_a + even_b, kA * odd_a + kB * odd_b, kAA * even_a + kBB * even_b,
          kA * kAA * odd_a + (kB * kBB * odd_b + m[5])};
}

// A y
MLCORE_INLINE Line<6> from_outputs(const Line<4>& y) {
  const Vec even_a = y[0] + kAA * y[2], odd_a = y[1] + kAA * y[3], even_b = y[0] + kBB * y[2],
            odd_b = y[1] + kBB * y[3];
  return {y[0], even_a + kA * odd_a, even_a - kA * odd_a, even_b + kB * odd_b, even_b - kB * odd_b, y[3]};
}

// Gᵀ u
MLCORE_INLINE Line<3> to_kernel(const Line<6>& u) {
  const Vec even_a = kByA * (u[1] + u[2]), even_b = kByB * (u[3] + u[4]);
  return {kBy0 * u[0] + (even_a + even_b), kByA * kA * (u[1] - u[2]) + kByB * kB * (u[3] - u[4]),
          kAA * even_a + (kBB * even_b + u[5])};
}

// Applies `line` along both sides of kA square. Calls read(i, j) row by row, and write(i, j, value) column by
// column.
template <size_t In, size_t Out, Line<Out> (*line)(const Line<In>&), class Read, class Write>
MLCORE_INLINE void transform(Read read, Write write) {
  Line<In> columns[Out];
  MLCORE_UNROLL
  for (size_t i = 0; i < In; ++i) {
    Line<In> row;
    MLCORE_UNROLL
    for (size_t j = 0; j < In; ++j) row[j] = read(Index(i), Index(j));
    const Line<Out> half = line(row);
    MLCORE_UNROLL
    for (size_t j = 0; j < Out; ++j) columns[j][i] = half[j];
  }
  MLCORE_UNROLL
  for (size_t j = 0; j < Out; ++j) {
    const Line<Out> column = line(columns[j]);
    MLCORE_UNROLL
    for (size_t i = 0; i < Out; ++i) write(Index(i), Index(j), column[i]);
  }
}

}  // namespace mlcore::cpu
