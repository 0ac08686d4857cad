// Runs an instruction's fused formulas on a block of its output while that is still in cache.
#pragma once

#include "cpu/formula.h"

namespace mlcore::cpu {

// Each operand of a formula is absent (the output itself), a scalar, or laid out like the output.
class Epilogue {
 public:
  Epilogue(const Instruction& instruction, Schedule& schedule) {
    for (const Instruction& stage : instruction.epilogue) {
      const Formula& formula = find_formula(stage.kernel);
      stages_.push_back({formula.loop, stage.operands});
      cycles_ += formula.cycles;
    }
    scalars_ = schedule.local(kMostOperands * kLanes);
  }

  double cycles(double values) const { return cycles_ * values / kLanes; }

  // `rows` × `columns` values, `step` apart, that stand at `position` in the output, whose rows are
  // `position_step` apart.
  struct Block {
    float* values;
    Index step, position, position_step, rows, columns;
  };

  void apply(const Frame& frame, Block block) const {
    if (block.step == block.columns && block.position_step == block.columns)
      block.columns *= std::exchange(block.rows, 1);
    for (const Stage& stage : stages_) {
      const size_t count = stage.operands.size();
      Span spans[kMostOperands];
      Index steps[kMostOperands];
      for (size_t i = 0; i < count; ++i) {
        const Operand& operand = stage.operands[i];
        if (!operand) {
          spans[i] = {block.values, -1}, steps[i] = block.step;
        } else if (operand.rank() == 0) {
          spans[i] = {frame.at(scalars_) + i * kLanes, 0}, steps[i] = 0;
          store(spans[i].data, splat(*frame.at(operand)));
        } else {
          spans[i] = {frame.at(operand) + block.position, -1}, steps[i] = block.position_step;
        }
      }
      for (Index row = 0; row < block.rows; ++row) {
        stage.loop(spans, block.columns);
        for (size_t i = 0; i < count; ++i) spans[i].data += steps[i];
      }
    }
  }

 private:
  struct Stage {
    Loop* loop;
    std::vector<Operand> operands;
  };

  std::vector<Stage> stages_;
  Scratch<float> scalars_;
  double cycles_ = 0;
};

}  // namespace mlcore::cpu
