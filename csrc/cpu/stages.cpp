#include "cpu/stages.h"

#include "cpu/kernels.h"

namespace mlcore::cpu {
namespace {

constexpr Index kPiece = 4096;                          // values that go through all stages together, in L1
constexpr Index kFewestSummed = 24, kMostSummed = 128;  // rows at a time, in float32

}  // namespace

// A stage's first operand is its result. A sum's parameters are the whole matrix's rows and channels.
Stages::Stages(const std::vector<Instruction>& stages, Schedule& schedule) {
  for (const Instruction& instruction : stages) {
    Stage stage{instruction.operands};
    if ((stage.sum = find_channel_sum(instruction.kernel))) {
      stage.rows = instruction.parameters[0], stage.channels = instruction.parameters[1];
      stage.first_total = std::exchange(total_count_, total_count_ + 2 * (stage.channels + kLanes));
      cycles_ += 3;
    } else {
      const Formula& formula = find_formula(instruction.kernel);
      stage.loop = formula.loop;
      cycles_ += formula.cycles;
      for (const Operand& operand : stage.operands)
        if (operand.rank() == 1) stage.channels = operand.shape[0];
    }
    stages_.push_back(std::move(stage));
  }
  scalars_ = schedule.local(kMostOperands * kLanes);
  totals_ = schedule.local<double>(total_count_);
}

void Stages::apply(const Frame& frame, Block block) const {
  if (empty()) return;
  Index most = ceil_div(kPiece, block.columns);
  if (total_count_) most = std::clamp(most, kFewestSummed, kMostSummed);
  for (Index left = block.rows; left > 0; left -= block.rows) {
    block.rows = left <= most + most / 2 ? left : most;
    for (const Stage& stage : stages_) run(frame, stage, block);
    if (block.values) block.values += block.rows * block.step;
    block.position += block.rows * block.position_step;
  }
}

void Stages::run(const Frame& frame, const Stage& stage, const Block& block) const {
  const Index channel = stage.channels ? block.position % stage.channels : 0;
  Span down[kMostOperands], across[kMostOperands];  // both from the block's corner
  size_t count = 0;
  for (auto operand = stage.operands.begin() + !!stage.sum; operand != stage.operands.end();
       ++operand, ++count) {
    if (*operand && operand->rank() == 0) {
      down[count] = across[count] = {frame.at(scalars_) + count * kLanes, 0};
      store(down[count].data, splat(*frame.at(*operand)));
    } else {
      down[count] = !*operand              ? Span{block.values, block.step}
                    : operand->rank() == 1 ? Span{frame.at(*operand) + channel, 0}
                                           : Span{frame.at(*operand) + block.position, block.position_step};
      across[count] = {down[count].data, kLanes};
    }
  }

  if (!stage.channels && block.step == block.columns && block.position_step == block.columns) {
    run_flat(stage.loop, across, count, block.rows * block.columns);
  } else if (!stage.sum && block.columns >= block.rows * kLanes) {
    for (Index row = 0; row < block.rows; ++row) {
      for (size_t i = 0; i < count; ++i) across[i].data = down[i].at(row);
      run_flat(stage.loop, across, count, block.columns);
    }
  } else {
    for (Index column = 0; column < block.columns; column += kLanes) {
      for (size_t i = 0; i < count; ++i) down[i].data = across[i].at(column / kLanes);
      const Index lanes = std::min(kLanes, block.columns - column);
      if (stage.sum) {
        double* const totals = frame.at(totals_) + stage.first_total + channel + column;
        stage.sum->add(down, block.rows, lanes, totals, totals + stage.channels + kLanes);
      } else {
        stage.loop(down, block.rows, lanes);
      }
    }
  }
}

void Stages::prefetch(const Frame& frame, const Block& block, Prefetcher& prefetcher) const {
  for (const Stage& stage : stages_)
    for (auto operand = stage.operands.begin() + !!stage.sum; operand != stage.operands.end(); ++operand)
      if (operand->rank() == 2)
        prefetcher.add(frame.at(*operand) + block.position, block.columns, block.rows, block.position_step);
}

void Stages::add_phase(Schedule& schedule, Index parts, std::function<void(const Frame&, Part)> run) const {
  if (!total_count_) return schedule.add(parts, std::move(run));
  const Index count = total_count_;
  const Scratch<double> totals = totals_, partials = schedule.shared<double>(parts * count);
  schedule.add(parts, [=](const Frame& frame, Part part) {
    std::fill_n(frame.at(totals), count, 0.0);
    run(frame, part);
    std::copy_n(frame.at(totals), count, frame.at(partials) + part.index * count);
  });
  // Each part's sums come from another core's cache.
  const double cycles = 2.0 * parts * count;
  schedule.add(schedule.split(cycles, count / kLanes), [=, stages = stages_](const Frame& frame, Part share) {
    for (const Stage& stage : stages) {
      if (!stage.sum) continue;
      const Range own = share.of(stage.channels, kLanes);
      double *const first = frame.at(partials) + stage.first_total, *const second =
                                                                        first + stage.channels + kLanes;
      for (Index part = 1; part < parts; ++part)
        for (Index c = own.begin; c < own.end; ++c)
          first[c] += first[part * count + c], second[c] += second[part * count + c];
      for (Index c = own.begin; c < own.end; ++c)
        stage.sum->finish(first[c], second[c], stage.rows, frame.at(stage.operands[0]) + c, stage.channels);
    }
  });
}

// out (optional). Parameters: rows and channels. The epilogue does all the work, from its own operands.
void stages(const Instruction& instruction, Schedule& schedule) {
  const Operand& out = instruction.operands[0];
  const Index rows = instruction.parameters[0], channels = instruction.parameters[1];
  const Stages work(instruction.epilogue, schedule);
  const Index step = channels < kLanes ? kLanes : 1;
  const Index parts = schedule.split_finely(work.cycles(1.0 * rows * channels), ceil_div(rows, step));
  work.add_phase(schedule, parts, [=](const Frame& frame, Part part) {
    const Range own = part.of(rows, step);
    const Index position = own.begin * channels;
    if (channels)
      work.apply(frame, {out ? frame.at(out) + position : nullptr, channels, position, channels, own.size(),
                         channels});
  });
}

}  // namespace mlcore::cpu
