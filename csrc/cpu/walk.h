// Visiting the elements of strided operands.
#pragma once

#include <numeric>

#include "cpu/schedule.h"

namespace mlcore::cpu {

// The dimensions of `operand`, from the outermost in memory to the innermost.
inline Indices memory_order(const Operand& operand) {
  Indices order(operand.rank());
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = 1; i < order.size(); ++i)
    for (size_t j = i; j > 0 && operand.strides[order[j]] > operand.strides[order[j - 1]]; --j)
      std::swap(order[j], order[j - 1]);
  return order;
}

// Nested loops over one operand, outermost first. Loops that continue one another are merged.
class Walk {
 public:
  struct Loop {
    Index count, step;
  };

  void add_inner(Index count, Index step) {
    if (count == 1) return;
    if (inner_.count != 1 && inner_.step != count * step) outer_.push_back(std::exchange(inner_, {1, 1}));
    inner_ = {inner_.count * count, step};
  }

  const Loop& inner() const { return inner_; }
  bool is_flat() const { return outer_.empty(); }

  // The offset of the element that is visited at this position.
  Index offset(Index position) const {
    Index offset = position % inner_.count * inner_.step;
    position /= inner_.count;
    for (auto loop = outer_.rbegin(); loop != outer_.rend(); ++loop) {
      offset += position % loop->count * loop->step;
      position /= loop->count;
    }
    return offset;
  }

  // Calls visit(position, offset, count) for each stretch of the inner loop within `positions`.
  template <class Visit>
  void for_runs(Range positions, Visit visit) const {
    const Loop next = outer_.empty() ? Loop{1, 0} : outer_.back();
    for (Index position = positions.begin; position < positions.end;) {
      Index skipped = position % inner_.count, row = position / inner_.count % next.count;
      for (Index start = offset(position - skipped); row < next.count && position < positions.end; ++row) {
        const Index count = std::min(inner_.count - skipped, positions.end - position);
        visit(position, start + skipped * inner_.step, count);
        position += count, start += next.step, skipped = 0;
      }
    }
  }

 private:
  std::vector<Loop> outer_;
  Loop inner_{1, 1};
};

// Calls body with a value of the C++ type that holds `type`.
template <class Body>
void with_type(DType type, Body body) {
  if (type == DType::int64) return body(int64_t{});
  if (type == DType::boolean) return body(uint8_t{});
  body(float{});
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, uint8_t>) return value != 0;
  if constexpr (std::is_same_v<To, int64_t> && std::is_same_v<From, float>)
    if (!(value > -0x1p63f && value < 0x1p63f)) return INT64_MIN;  // as x86 does; C++ leaves it undefined
  return static_cast<To>(value);
}

}  // namespace mlcore::cpu
