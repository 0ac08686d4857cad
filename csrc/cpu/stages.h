// Formulas and channel sums that run on a block of a kernel's values while that is in cache.
#pragma once

#include "cpu/channel_sums.h"
#include "cpu/formula.h"
#include "cpu/prefetcher.h"

namespace mlcore::cpu {

// The values are a matrix with a column for each channel. An operand of a stage is absent (the values
// themselves), a scalar, a row that serves all rows, or a matrix like the values.
class Stages {
 public:
  Stages(const std::vector<Instruction>& stages, Schedule& schedule);

  bool empty() const { return stages_.empty(); }
  bool has_sums() const { return total_count_ > 0; }
  double cycles(double values) const { return cycles_ * values / kLanes; }

  // `rows` × `columns` values, `step` apart, that stand at `position` in the whole matrix, where their rows
  // are `position_step` apart.
  struct Block {
    float* values;
    Index step, position, position_step, rows, columns;
  };
  void apply(const Frame& frame, Block block) const;

  // Adds the matrices that the stages will read for this block.
  void prefetch(const Frame& frame, const Block& block, Prefetcher& prefetcher) const;

  // Adds the phase that calls `apply` and, if there are sums, one that adds up the parts' in order.
  void add_phase(Schedule& schedule, Index parts, std::function<void(const Frame&, Part)> run) const;

 private:
  struct Stage {
    std::vector<Operand> operands;
    Loop* loop = nullptr;
    const ChannelSum* sum = nullptr;  // in place of a loop
    Index rows = 0, channels = 0;     // of the whole matrix, where they matter
    Index first_total = 0;            // a sum's place in `totals_`
  };

  void run(const Frame& frame, const Stage& stage, const Block& block) const;

  std::vector<Stage> stages_;
  Scratch<float> scalars_;
  Scratch<double> totals_;
  Index total_count_ = 0;
  double cycles_ = 0;
};

}  // namespace mlcore::cpu
