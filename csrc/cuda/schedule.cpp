#include "cuda/schedule.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "cuda/kernels.h"

namespace mlcore::cuda {
namespace {

// Whether it can raise a fault. scatter_add can't, since a gather has checked the same indices.
bool is_check(const Instruction& instruction) {
  Kernel* const kernel = find_kernel(instruction.kernel);
  return kernel == gather || kernel == cross_entropy || kernel == check_finite;
}

// Scratch isn't reused until this much is taken, so that tasks needn't wait for one another's.
constexpr Index kScratchBeforeReuse = 32 << 20;
constexpr Index kMostElements = INT32_MAX - (1 << 16);  // a block's last threads may count past the end

Index extent(const Operand& operand) {
  Index last = 0;
  for (int dim = 0; dim < operand.rank(); ++dim) last += (operand.shape[dim] - 1) * operand.strides[dim];
  return operand.size() ? last + 1 : 0;
}

void check_sizes(const Instruction& instruction) {
  for (const Operand& operand : instruction.operands)
    if (const Index size = std::max(extent(operand), operand.size()); size > kMostElements)
      throw OutOfMemory("a tensor of " + std::to_string(size) +
                        " elements is too large for the GPU's kernels, which take 2.1 billion: use "
                        "smaller batches, or the CPU");
}

}  // namespace

bool conflict(const Accesses& a, const Accesses& b) {
  for (const Access& x : a)
    for (const Access& y : b)
      if (x.slot == y.slot && (x.writes || y.writes) && x.begin < y.end && y.begin < x.end) return true;
  return false;
}

char* Frame::address(const Operand& operand, bool writes) const {
  if (!operand) return nullptr;
  if (!accesses) return slots[operand.slot] + operand.offset;
  const Index end = operand.offset + std::max<Index>(1, extent(operand)) * item_size(operand.dtype);
  accesses->push_back({operand.slot, operand.offset, end, writes});
  // Where inputs may be one another, they are also one imaginary byte.
  if (settings.has_aliases && operand.slot < settings.inputs) accesses->push_back({-1, 0, 1, writes});
  return nullptr;
}

Schedule::Schedule(const std::vector<Instruction>& instructions, const Settings& settings,
                   const Machine& machine)
    : settings(settings), machine(machine) {
  const Index count = instructions.size();
  for (Index i = 0; i < count; ++i)
    if (is_check(instructions[i])) last_check_ = i;
  for (; instruction_ < count; instruction_ += 1 + std::exchange(skips_next_, false)) {
    const Instruction& instruction = instructions[instruction_];
    next_ = instruction_ + 1 < count ? &instruction + 1 : nullptr;
    if (scratch_used_ > kScratchBeforeReuse) scratch_used_ = 0;
    check_sizes(instruction);
    find_kernel(instruction.kernel)(instruction, *this);
  }
  flush_flat_jobs();
}

void Schedule::add(Binder bind) {
  flush_flat_jobs();
  Accesses accesses = accesses_of(bind);
  tasks.push_back({std::move(bind), instruction_, has_check, std::move(accesses)});
}

void Schedule::add_check(Binder bind) {
  add(std::move(bind));
  has_check = true;
}

// The first output to be checked is a step's loss. It goes in the note, so the host needn't fetch it.
Duties Schedule::take_duties(const Operand& value) {
  const bool gives_value =
      value.slot >= settings.inputs && value.slot < settings.slots - 1 && reported_slot < 0;
  if (gives_value) reported_slot = value.slot;
  return {static_cast<bool>(value), gives_value, is_last_check()};
}

bool Schedule::take_over_check(const Operand& value) {
  const Operand* const checked = next_ && next_->kernel == "check_finite" ? &next_->operands[0] : nullptr;
  if (!checked || checked->slot != value.slot || checked->offset != value.offset) return false;
  return skips_next_ = true;
}

void Schedule::add_flat(FlatJob job) {
  if (flat_jobs_.empty()) first_flat_instruction_ = instruction_;
  if (job.size) flat_jobs_.push_back(std::move(job));
}

void Schedule::flush_flat_jobs() {
  if (flat_jobs_.empty()) return;
  const Index current = std::exchange(instruction_, first_flat_instruction_);
  schedule_flat_jobs(std::exchange(flat_jobs_, {}), *this);
  instruction_ = current;
}

Operand Schedule::reserve_scratch(Index floats) {
  const Index offset = std::exchange(scratch_used_, scratch_used_ + round_up(floats * sizeof(float), 64));
  scratch_bytes = std::max(scratch_bytes, scratch_used_);
  return {settings.slots + Frame::scratch, offset, DType::float32, {floats}, {1}};
}

Operand Schedule::constant(const std::vector<int32_t>& values) {
  const Index offset = constants.size() * sizeof(int32_t);
  constants.insert(constants.end(), values.begin(), values.end());
  constants.resize(round_up(constants.size(), 4));
  return {settings.slots + Frame::constants, offset, DType::int32, {static_cast<Index>(values.size())}, {1}};
}

Accesses Schedule::accesses_of(const std::function<void(const Frame&)>& use) const {
  Accesses accesses;
  use(Frame{settings, has_check, nullptr, &accesses});
  return accesses;
}

std::vector<std::vector<int>> Schedule::predecessors() const {
  const int count = tasks.size();
  std::vector<std::vector<int>> direct(count);
  for (int task = 0; task < count; ++task) {
    std::vector<bool> is_awaited(task);
    for (int earlier = task - 1; earlier >= 0; --earlier) {
      if (!is_awaited[earlier] && !conflict(tasks[earlier].accesses, tasks[task].accesses)) continue;
      if (!is_awaited[earlier]) direct[task].push_back(earlier);
      for (int before : direct[earlier]) is_awaited[before] = true;
    }
  }
  return direct;
}

}  // namespace mlcore::cuda
