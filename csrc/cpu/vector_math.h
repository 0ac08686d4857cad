// Exponentials and logarithms of vectors, to about one unit in the last place, and the formulas built on
// them.
#pragma once

#include <initializer_list>

#include "cpu/simd.h"

namespace mlcore {

MLCORE_INLINE Vec abs(Vec x) { return (Vec)((IntVec)x & 0x7fffffff); }

// exp(x) = 2^n · (1 + fraction), for |x| up to about 130.
struct SplitExp {
  Vec n, fraction;
};

constexpr float kRounder = 12582912.0f;  // 1.5 · 2^23: adding it leaves no bits after the point

// exp(r) - 1, for |r| up to ln(2) / 2.
MLCORE_INLINE Vec small_expm1(Vec r) {
  Vec p = 0.00138825223f * r + 0.00836652256f;
  for (float c : {0.0416671999f, 0.166665436f, 0.499999982f}) p = p * r + c;
  return p * r * r + r;
}

MLCORE_INLINE SplitExp split_exp(Vec x) {
  const Vec n = (x * 1.44269504f + kRounder) - kRounder;
  // ln 2 comes in two pieces, so that the first product is exact.
  return {n, small_expm1((x - n * 0.693359375f) + n * 2.12194440e-4f)};
}

// For x from -200 to 200.
MLCORE_INLINE Vec exp2(Vec x) {
  const Vec n = (x + kRounder) - kRounder, r = x - n;
  Vec p = 1.53965e-4f * r + 1.33866e-3f;
  for (float c : {9.61825166e-3f, 5.55036988e-2f, 0.240226498f, 0.693147181f, 1.0f}) p = p * r + c;
  return scale_by_power_of_two(p, n);
}

MLCORE_INLINE Vec exp(Vec x) {
  const auto [n, fraction] = split_exp(smaller(splat(89), larger(splat(-104), x)));
  return scale_by_power_of_two(1.0f + fraction, n);
}

// For x up to 88.
MLCORE_INLINE Vec expm1(Vec x) {
  const auto [n, fraction] = split_exp(larger(splat(-20), x));
  const Vec power = scale_by_power_of_two(splat(1), n);
  return power * fraction + (power - 1.0f);
}

// x = 2^n · m with m between √½ and √2, and log(m) = 2 atanh((m - 1) / (m + 1)).
MLCORE_INLINE Vec log(Vec x) {
  const BitsVec shifted = (BitsVec)x - 0x3f3504f3;
  const Vec n = __builtin_convertvector((IntVec)shifted >> 23, Vec);
  const Vec m = (Vec)((shifted & 0x007fffff) + 0x3f3504f3);
  const Vec s = (m - 1.0f) / (m + 1.0f), s2 = s * s;
  Vec p = (2.0f / 9) * s2 + 2.0f / 7;
  for (float c : {2.0f / 5, 2.0f / 3}) p = p * s2 + c;
  const Vec result = n * 0.693147181f + (p * s2 * s + (s + s));
  const Vec outside = x == 0.0f ? splat(-INFINITY) : splat(NAN);
  return x > 0.0f ? (x < INFINITY ? result : x) : outside;
}

}  // namespace mlcore

#include "formulas.h"
