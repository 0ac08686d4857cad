// Visiting the elements of strided operands.
#pragma once

#include "cpu/schedule.h"
#include "operands.h"

namespace mlcore::cpu {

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

}  // namespace mlcore::cpu
