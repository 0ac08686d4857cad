// Random numbers that depend on a key and their position alone, and so on neither the threads nor the device.
// Include it as formulas.h says.
#pragma once

#include <cstdint>

#include "portable.h"

namespace mlcore::draws {

// The `which`-th 24 random bits of positions whose low and high halves these are. The multipliers are
// MurmurHash3's.
template <class Bits>
MLCORE_PORTABLE Bits random_bits(uint64_t seed, uint64_t which, Bits low, uint64_t high) {
  const uint64_t key = (seed + which * 0x9e3779b97f4a7c15) ^ (high << 32);
  Bits bits = low + static_cast<uint32_t>(key);
  bits = (bits ^ (bits >> 16)) * 0x85ebca6bu;
  bits = (bits ^ (bits >> 13) ^ static_cast<uint32_t>(key >> 32)) * 0xc2b2ae35u;
  bits = (bits ^ (bits >> 16)) * 0x85ebca6bu;
  return (bits ^ (bits >> 15)) >> 8;
}

// In these, uniform(i) gives the i-th of a position's numbers from [0, 1).

// 0 with probability `rate`, and otherwise 1 / (1 - rate).
struct DropoutMask {
  template <class Uniform>
  MLCORE_PORTABLE auto operator()(Uniform uniform, float rate) const {
    using T = decltype(uniform(0));
    return uniform(0) < rate ? T{} : T{} + 1 / (1 - rate);
  }
};

// By Box and Muller's method, with the sine's Taylor series.
struct NormalNoise {
  template <class Uniform>
  MLCORE_PORTABLE auto operator()(Uniform uniform, float deviation) const {
    const auto angle = (uniform(1) - 0.5f) * 3.14159265f, square = angle * angle;
    auto sine = square * (1.0f / 362880) - 1.0f / 5040;
    for (float c : {1.0f / 120, -1.0f / 6, 1.0f}) sine = sine * square + c;
    return deviation * sqrt(-2.0f * log(1.0f - uniform(0))) * sine * angle;
  }
};

}  // namespace mlcore::draws
