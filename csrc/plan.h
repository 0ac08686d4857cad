// A plan as plain data: what the compiler hands to a back end.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace mlcore {

using Index = int64_t;
using Indices = std::vector<Index>;

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index step) { return ceil_div(a, step) * step; }

enum class DType { float32, int64, boolean, int32 };

constexpr Index item_size(DType type) { return type == DType::int64 ? 8 : type == DType::boolean ? 1 : 4; }

// A strided view into one of the blocks of memory that are bound when the plan runs.
struct Operand {
  int slot = -1;     // negative: the operand is absent
  Index offset = 0;  // bytes
  DType dtype = DType::float32;
  Indices shape, strides;  // strides count elements

  explicit operator bool() const { return slot >= 0; }
  int rank() const { return static_cast<int>(shape.size()); }
  Index size() const {
    Index count = 1;
    for (Index extent : shape) count *= extent;
    return count;
  }
};

struct Instruction {
  std::string kernel;
  std::vector<Operand> operands;  // outputs, then inputs
  Indices parameters;
  // Formulas and channel sums to run on the first output while it is in cache, and formulas that make the
  // first input as it is read. In them, an absent operand stands for those values.
  std::vector<Instruction> epilogue, prologue;
};

// Why a run failed. No instruction after the one that reports a fault writes to an input.
struct Fault {
  enum Kind { none, label, index, not_finite } kind = none;
  Index value = 0, limit = 0;
};

}  // namespace mlcore
