// Finding the elements of strided operands. Tensors span fewer than 2^31 elements, so offsets are 32 bits.
#pragma once

#include <bit>
#include <stdexcept>

#include "operands.h"

namespace mlcore::cuda {

// Divides numbers below 2^31 by a multiplication and a shift.
struct Divider {
  Divider() = default;
  explicit Divider(Index by)
      : divisor(by > 0 ? by : 1),
        shift(std::bit_width(divisor - 1)),
        multiplier((uint64_t{1} << 32) * ((uint64_t{1} << shift) - divisor) / divisor + 1) {}

  // Leaves the quotient in `n`, and returns the remainder.
  MLCORE_PORTABLE uint32_t split(uint32_t& n) const {
    const uint32_t whole = n;
    n = (static_cast<uint32_t>(uint64_t{n} * multiplier >> 32) + n) >> shift;
    return whole - n * divisor;
  }

  uint32_t divisor = 1, shift = 0, multiplier = 1;
};

// Nested loops over one operand. Loops that continue one another are merged.
struct Walk {
  static constexpr int kMostLoops = 12;

  // Over an operand that is broadcast to `result`, in the order in which that lies in memory.
  static Walk along(const Operand& operand, const Operand& result) {
    Walk walk;
    for (Index dim : memory_order(result))
      walk.add_inner(result.shape[dim], broadcast_stride(operand, result, dim));
    return walk;
  }

  void add_inner(Index count, Index step) {
    if (count == 1) return;
    if (depth && loops[depth - 1].step == count * step) count *= loops[--depth].count.divisor;
    if (depth == kMostLoops)
      throw std::length_error("on the GPU, a tensor can have at most 12 dimensions that are out of order");
    loops[depth++] = {Divider(count), static_cast<uint32_t>(step)};
  }

  bool has_step(uint32_t step) const { return depth == 0 || (depth == 1 && loops[0].step == step); }

  // The offset of the element that is visited at this position.
  MLCORE_PORTABLE uint32_t offset(uint32_t position) const {
    uint32_t offset = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int i = depth - 1; i > 0; --i) offset += loops[i].count.split(position) * loops[i].step;
    return depth ? offset + position * loops[0].step : 0;
  }

  struct Loop {
    Divider count;
    uint32_t step = 0;
  };
  int depth = 0;
  Loop loops[kMostLoops];  // from the outermost
};

inline bool is_aligned(const void* address) { return reinterpret_cast<uintptr_t>(address) % 16 == 0; }

// The least power of two that holds `count`, within the bounds.
inline int power_of_two(Index count, int least, int most) {
  int power = least;
  while (power < count && power < most) power *= 2;
  return power;
}

}  // namespace mlcore::cuda
