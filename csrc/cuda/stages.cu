#include "cuda/kernels.h"
#include "cuda/staged.h"

namespace mlcore::cuda {
namespace {

// Matrices that lie end to end, added in order.
struct Terms {
  const float* first;
  int count, size, channels;
  bool is_aligned;

  MLCORE_DEVICE bool is_empty() const { return count == 0; }
  MLCORE_DEVICE Quad operator()(int row, int channel, int lanes, bool has_whole_quads) const {
    const float* term = first + row * channels + channel;
    Quad sum{};
#pragma unroll 4
    for (int i = 0; i < count; ++i, term += size)
      sum = sum + load(term, lanes, is_aligned && has_whole_quads);
    return sum;
  }
};

// A group of threads adds up each channel's partial sums.
struct Totals {
  using Shared = Exchange<>;

  Stage stage;
  int channels, parts, group;

  MLCORE_DEVICE void operator()() const {
    const int channel = item_number() / group, member = threadIdx.x % group;
    TwoSums sums{};
#pragma unroll 4
    for (int part = member; channel < channels && part < parts; part += group)
      sums = sums + stage.sum.partials[static_cast<Index>(channel) * parts + part];
    sums = combine(sums, 1, group, shared<Shared>(), Plus{});
    if (channel < channels && member == 0) store_totals(stage, sums, channel, channels);
  }
};

// Which of an instruction's operands are the same for all rows.
std::pair<size_t, size_t> constant_operands(Formula formula) {
  switch (formula) {
    case Formula::normalise:
    case Formula::normalised_relu:
    case Formula::normalised_relu_gradient:
    case Formula::sgd:
      return {2, 5};
    case Formula::normalise_gradient:
      return {3, 7};
    case Formula::sgd_momentum:
    case Formula::sgd_nesterov:
      return {3, 6};
    case Formula::adam:
      return {4, 11};
    case Formula::centred_sums:
      return {3, 4};
    default:
      return {0, 0};
  }
}

Stage::Reach reach_of(const Operand& operand) {
  return !operand              ? Stage::tile
         : operand.rank() == 0 ? Stage::all
         : operand.rank() == 1 ? Stage::channel
                               : Stage::position;
}

}  // namespace

// The first operand is the result. An update's is the weight, and so is an input too, like its state.
Stage bind_stage(const Instruction& instruction, const Frame& frame) {
  const std::vector<Operand>& operands = instruction.operands;
  Stage stage{};
  stage.formula = find_formula(instruction.kernel);
  stage.guard = frame.guard(operands[0]);
  stage.out = frame.write(operands[0]);
  stage.is_aligned = is_aligned(stage.out);
  const bool is_update = stage.formula >= Formula::sgd && stage.formula <= Formula::adam;
  const auto [first_constant, end_constant] = constant_operands(stage.formula);
  for (size_t i = !is_update; i < operands.size(); ++i) {
    const bool is_constant = first_constant <= i && i < end_constant,
               is_state = is_update && i != 1 && !is_constant;
    const Stage::Reach reach = is_state ? Stage::position : reach_of(operands[i]);
    float* const address = is_state ? frame.write(operands[i]) : const_cast<float*>(frame.read(operands[i]));
    stage.is_aligned &= reach == Stage::all || is_aligned(address);
    if (is_constant) {
      if (stage.constant_count < std::size(stage.constant_reach))
        stage.constant_reach[stage.constant_count] = reach == Stage::all ? reach : Stage::channel;
      stage.constants[stage.constant_count++] = address;
    } else {
      stage.input_reach[stage.input_count] = reach;
      stage.inputs[stage.input_count++] = address;
    }
  }
  return stage;
}

Epilogue::Epilogue(const Operand& bias, std::vector<Instruction> given, const Operand& out, Index channels)
    : stages(std::move(given)), channels_(channels) {
  if (bias) stages.insert(stages.begin(), {"add", {{}, {}, bias}, {}, {}, {}});
  const auto last = std::find_if(stages.rbegin(), stages.rend(), [](const Instruction& stage) {
    return !is_sum(find_formula(stage.kernel));
  });
  if (out && last != stages.rend())
    last->operands[0] = out;
  else if (out)
    stages.insert(stages.begin(), {"copy", {out, {}}, {}, {}, {}});
  if (stages.size() > StageList::kMost) throw std::length_error("a kernel has too many stages");
  partials_.resize(stages.size());
}

void Epilogue::reserve(Index parts, Schedule& schedule) {
  parts_ = parts;
  for (size_t i = 0; i < stages.size(); ++i)
    if (parts > 1 && is_sum(find_formula(stages[i].kernel)))
      partials_[i] = schedule.scratch<TwoSums>(channels_ * parts);
}

Stage Epilogue::bind(size_t i, const Frame& frame) const {
  Stage stage = bind_stage(stages[i], frame);
  if (is_sum(stage.formula))
    stage.size = stages[i].parameters[0], stage.sum.partials = frame.write<TwoSums>(partials_[i]);
  return stage;
}

StageList Epilogue::bind(const Frame& frame) const {
  StageList list{static_cast<int>(stages.size()), static_cast<int>(channels_), static_cast<int>(parts_), {}};
  for (size_t i = 0; i < stages.size(); ++i) list.stages[i] = bind(i, frame);
  return list;
}

void Epilogue::add_totals(Schedule& schedule) const {
  const int channels = channels_, parts = parts_, group = power_of_two(parts / 4, 1, kBlockThreads);
  for (size_t i = 0; i < stages.size(); ++i)
    if (partials_[i])
      schedule.add([=, stage = stages[i], partials = partials_[i]](const Frame& frame) {
        Stage totals{};
        totals.formula = find_formula(stage.kernel), totals.size = stage.parameters[0];
        totals.out = frame.write(stage.operands[0]);
        totals.sum.partials = const_cast<TwoSums*>(frame.read<TwoSums>(partials));
        return launch_each(Totals{totals, channels, parts, group}, Index{channels} * group);
      });
}

void schedule_epilogue(Epilogue epilogue, const Operand& terms, Index count, Index rows, Index channels,
                       Schedule& schedule) {
  schedule_staged(std::move(epilogue), rows, channels, schedule, [=](const Frame& frame) {
    const float* const first = frame.read(terms);
    return Terms{first, static_cast<int>(count), static_cast<int>(rows * channels),
                 static_cast<int>(channels), is_aligned(first)};
  });
}

// Working the values out as they are read would cost more than this pass: a convolution reads each many
// times.
Operand make_input(const Operand& x, const std::vector<Instruction>& prologue, Schedule& schedule) {
  if (prologue.empty()) return x;
  const Operand room = schedule.scratch(x.size()), made{room.slot, room.offset, x.dtype, x.shape, x.strides};
  stages({"stages", {made}, {x.size() / x.shape[1], x.shape[1]}, prologue, {}}, schedule);
  return made;
}

void stages(const Instruction& instruction, Schedule& schedule) {
  const Index rows = instruction.parameters[0], channels = instruction.parameters[1];
  Epilogue epilogue({}, instruction.epilogue, instruction.operands[0], channels);
  if (channels == 1 && !is_sum(find_formula(epilogue.stages.back().kernel)))
    return schedule.add_flat({std::move(epilogue.stages), rows});
  schedule_epilogue(std::move(epilogue), {}, 0, rows, channels, schedule);
}

}  // namespace mlcore::cuda
