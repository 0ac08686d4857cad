// Formulas and copies over operands of any strides and types, with broadcasting. What is dense and float32
// becomes a flat job instead.
#include <optional>

#include "cuda/formula.h"
#include "cuda/kernels.h"
#include "cuda/launch.h"
#include "cuda/walk.h"

namespace mlcore::cuda {
namespace {

struct Strided {
  char* data;
  DType dtype;
  Walk walk;

  template <class T>
  MLCORE_DEVICE T read(uint32_t position) const {
    T value;
    with_type(dtype, [&]<class Stored>(Stored) { value = convert<T>(reinterpret_cast<const Stored*>(data)[walk.offset(position)]); });
    return value;
  }
  template <class T>
  MLCORE_DEVICE void write(uint32_t position, T value) const {
    with_type(dtype, [&]<class Stored>(Stored) { reinterpret_cast<Stored*>(data)[walk.offset(position)] = convert<Stored>(value); });
  }
};

constexpr int kMostInputs = 6;

MLCORE_DEVICE float apply(Formula which, const float (&x)[kMostInputs]) {
  if (which == Formula::normalise_gradient) return formula::normalise_gradient(x[0], x[1], x[2], x[3], x[4], x[5]);
  return which == Formula::copy ? x[0] : evaluate(which, x[0], x[1], x[2], x[3]);
}

// Integers wrap around, as in NumPy and PyTorch.
MLCORE_DEVICE int64_t apply(Formula which, const int64_t (&x)[kMostInputs]) {
  const int64_t a = x[0], b = x[1], c = x[2];
  const uint64_t u = a, v = b;
  switch (which) {
    case Formula::add: return u + v;
    case Formula::subtract: return u - v;
    case Formula::multiply: return u * v;
    case Formula::equal: return a == b;
    case Formula::not_equal: return a != b;
    case Formula::less: return a < b;
    case Formula::less_equal: return a <= b;
    case Formula::where: return a ? b : c;
    default: return a;
  }
}

template <class T>
struct AnyLayout {
  static constexpr int kResident = 4;

  Formula formula;
  uint32_t size;
  int input_count;
  const Fault* guard;
  Strided out, inputs[kMostInputs];

  MLCORE_DEVICE void operator()() const {
    const uint32_t position = item_number();
    if (position >= size || (guard && guard->kind != Fault::none)) return;
    T x[kMostInputs] = {};
#pragma unroll
    for (int i = 0; i < kMostInputs; ++i)
      if (i < input_count) x[i] = inputs[i].template read<T>(position);
    out.write(position, apply(formula, x));
  }
};

// A stack of matrices whose rows are contiguous in `from`, and whose columns are in `to`. A block turns a
// square of one through shared memory, so that both sides move in whole cache lines.
struct Transpose {
  static constexpr int kSide = 32;
  struct Shared {
    float square[kSide][kSide + 1];
  };

  const float* from;
  float* to;
  const Fault* guard;
  uint32_t rows, columns, from_step, to_step;
  Divider across, down;
  Walk from_stack, to_stack;

  MLCORE_DEVICE void operator()() const {
    uint32_t matrix = blockIdx.x;
    const uint32_t column = across.split(matrix) * kSide, row = down.split(matrix) * kSide, lane = threadIdx.x % kSide;
    const float* const source = from + from_stack.offset(matrix);
    float* const target = to + to_stack.offset(matrix);
    auto& square = shared<Shared>().square;
#pragma unroll
    for (uint32_t i = threadIdx.x / kSide; i < kSide; i += kBlockThreads / kSide)
      if (row + i < rows && column + lane < columns) square[i][lane] = source[(row + i) * from_step + column + lane];
    __syncthreads();
    if (guard && guard->kind != Fault::none) return;
#pragma unroll
    for (uint32_t i = threadIdx.x / kSide; i < kSide; i += kBlockThreads / kSide)
      if (column + i < columns && row + lane < rows) target[(column + i) * to_step + row + lane] = square[lane][i];
  }
};

bool schedule_transpose(const Operand& from, const Operand& to, Schedule& schedule) {
  constexpr Index kLeastSide = 16;
  struct Axis {
    Index count, from_step, to_step;
  };
  std::vector<Axis> axes;  // in the destination's order, merged where both sides allow
  for (Index dim : memory_order(to)) {
    Axis axis{to.shape[dim], from.strides[dim], to.strides[dim]};
    if (axis.count == 1) continue;
    if (!axes.empty() && axes.back().from_step == axis.count * axis.from_step && axes.back().to_step == axis.count * axis.to_step)
      axis.count *= axes.back().count, axes.pop_back();
    axes.push_back(axis);
  }
  const auto columns = std::find_if(axes.begin(), axes.end(), [](Axis axis) { return axis.from_step == 1; });
  if (from.dtype != DType::float32 || to.dtype != DType::float32 || axes.end() - columns < 2 || axes.back().to_step != 1 ||
      std::min(columns->count, axes.back().count) < kLeastSide)
    return false;

  Transpose kernel{};
  kernel.rows = axes.back().count, kernel.from_step = axes.back().from_step;
  kernel.columns = columns->count, kernel.to_step = columns->to_step;
  kernel.across = Divider(ceil_div(kernel.columns, Transpose::kSide)), kernel.down = Divider(ceil_div(kernel.rows, Transpose::kSide));
  Index blocks = Index{kernel.across.divisor} * kernel.down.divisor;
  for (auto axis = axes.begin(); axis + 1 != axes.end(); ++axis) {
    if (axis == columns) continue;
    kernel.from_stack.add_inner(axis->count, axis->from_step), kernel.to_stack.add_inner(axis->count, axis->to_step);
    blocks *= axis->count;
  }
  schedule.add([=](const Frame& frame) mutable {
    kernel.from = frame.read(from), kernel.to = frame.write(to), kernel.guard = frame.guard(to);
    return launch(kernel, blocks);
  });
  return true;
}

// The operands as a stage's, if they are all dense in the result's order, or single values. Two floats stand
// for an int64, since a copy leaves their bits alone.
std::optional<FlatJob> as_flat_job(std::string formula, std::vector<Operand> operands) {
  const Operand out = operands[0];
  const bool has_integers = out.dtype == DType::int64;
  const Index size = out.size();
  if (has_integers && formula == "add" && size == 1) formula = "add_integers";
  else if (out.dtype != DType::float32 && !(has_integers && formula == "copy" && size < (1 << 29))) return std::nullopt;
  for (Operand& operand : operands) {
    const Walk walk = Walk::along(operand, out);
    if (operand.dtype != out.dtype || !(walk.has_step(1) || (walk.has_step(0) && !has_integers))) return std::nullopt;
    const bool is_single = walk.has_step(0) && !has_integers;
    operand.shape = is_single ? Indices{} : Indices{1, size};
    operand.strides = is_single ? Indices{} : Indices{0, 1};
  }
  return FlatJob{{{formula, std::move(operands), {}, {}, {}}}, has_integers ? 2 * size : size};
}

template <class T>
void schedule_any_layout(Formula formula, const std::vector<Operand>& operands, Schedule& schedule) {
  const Operand& out = operands[0];
  AnyLayout<T> kernel{formula, static_cast<uint32_t>(out.size()), static_cast<int>(operands.size() - 1), nullptr, {}, {}};
  kernel.out = {nullptr, out.dtype, Walk::along(out, out)};
  for (int i = 0; i < kernel.input_count; ++i) kernel.inputs[i] = {nullptr, operands[i + 1].dtype, Walk::along(operands[i + 1], out)};
  schedule.add([=](const Frame& frame) mutable {
    kernel.guard = frame.guard(operands[0]), kernel.out.data = frame.write<char>(operands[0]);
    for (int i = 0; i < kernel.input_count; ++i) kernel.inputs[i].data = const_cast<char*>(frame.read<char>(operands[i + 1]));
    return launch_each(kernel, kernel.size);
  });
}

void schedule_formula(const std::string& name, const std::vector<Operand>& operands, bool on_integers, Schedule& schedule) {
  if (auto job = as_flat_job(name, operands)) return schedule.add_flat(std::move(*job));
  if (name == "copy" && schedule_transpose(operands[1], operands[0], schedule)) return;
  (on_integers ? schedule_any_layout<int64_t> : schedule_any_layout<float>)(find_formula(name), operands, schedule);
}

}  // namespace

void elementwise(const Instruction& instruction, Schedule& schedule) {
  const bool on_integers = !instruction.parameters.empty() && instruction.parameters[0];
  if (instruction.operands[0].size()) schedule_formula(instruction.kernel, instruction.operands, on_integers, schedule);
}

void assemble(const Instruction& instruction, Schedule& schedule) {
  for_pieces(instruction, [&](const Operand& piece, const Operand& place) {
    schedule_formula("copy", {place, piece}, piece.dtype == DType::int64, schedule);
  });
}

}  // namespace mlcore::cuda
