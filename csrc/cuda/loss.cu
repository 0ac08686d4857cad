// Softmax and cross-entropy over contiguous rows. A group of threads takes each row.
#include "cuda/combine.h"
#include "cuda/fault.h"
#include "cuda/kernels.h"
#include "cuda/walk.h"

namespace mlcore::cuda {
namespace {

// A row's largest value, and the sum of exp(x - largest). One pass finds both.
struct Normaliser {
  float largest = -INFINITY, sum = 0;

  MLCORE_DEVICE float rescaled(float to) const { return largest == to ? sum : sum * expf(largest - to); }
  MLCORE_DEVICE Normaliser operator+(Normaliser other) const {
    const float both = fmaxf(largest, other.largest);
    return {both, rescaled(both) + other.rescaled(both)};
  }
};

template <int Threads>
MLCORE_DEVICE Normaliser normalise_row(const float* row, int length, int group, Exchange<Threads>& exchange) {
  Normaliser own;
  for (int first = threadIdx.x & (group - 1); first < length; first += 4 * group) {
    float x[4], largest = own.largest;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      x[i] = first + i * group < length ? row[first + i * group] : -INFINITY;
      largest = fmaxf(largest, x[i]);
    }
    own = {largest, own.rescaled(largest)};
#pragma unroll
    for (float value : x) own.sum += value == -INFINITY ? 0 : expf(value - largest);
  }
  return combine(own, 1, group, exchange, Plus{});
}

struct Softmax {
  using Shared = Exchange<>;

  const float* x;
  float* out;
  int rows, length, group;
  bool logarithm;

  MLCORE_DEVICE void operator()() const {
    const int row = blockIdx.x * (kBlockThreads / group) + threadIdx.x / group;
    const int count = row < rows ? length : 0, first = count ? row * length : 0;
    const Normaliser n = normalise_row(x + first, count, group, shared<Shared>());
    const float by = logarithm ? logf(n.sum) : 1 / n.sum;
    for (int i = threadIdx.x % group; i < count; i += group) {
      const float shifted = x[first + i] - n.largest;
      out[first + i] = logarithm ? shifted - by : expf(shifted) * by;
    }
  }
};

// With w the class weights, y the label and e the smoothing, a row's target is
//   t[c] = (1 - e) · w[y] · (c == y) + e · w[c] / classes,
// its loss is -sum(t · log p), and the gradient is p · sum(t) - t.
// A small batch goes through all three steps in one block. A large one takes a launch for each.
struct CrossEntropy {
  enum Reduction { none, mean, sum };
  enum Steps { weigh = 1, compute = 2, total = 4 };
  static constexpr int kThreads = 512;
  using Shared = Exchange<kThreads>;

  float *loss, *gradient;
  const float *logits, *smoothing, *weights;
  const Index* labels;
  Reporter report;
  double* partials;  // the divisor, the sum of the class weights, and each block's loss
  Index ignored;
  int rows, classes, group, blocks, steps;
  Reduction reduction;
  bool takes_log_probabilities;

  MLCORE_DEVICE float weight(int label) const { return weights ? weights[label] : 1; }
  MLCORE_DEVICE bool counts(Index label) const { return label != ignored && 0 <= label && label < classes; }

  MLCORE_DEVICE TwoSums weigh_labels() const {
    TwoSums sums{0, weights || threadIdx.x ? 0.0 : classes};
#pragma unroll 4
    for (int row = threadIdx.x; row < rows; row += kThreads) {
      const Index label = labels[row];
      if (counts(label))
        sums.first += weight(label);
      else if (label != ignored)
        raise(report.fault, Fault::label, label, classes);
    }
    for (int c = threadIdx.x; weights && c < classes; c += kThreads) sums.second += weights[c];
    sums = combine(sums, 1, kThreads, shared<Shared>(), Plus{});
    return {reduction == mean && sums.first != 0 ? sums.first : 1, sums.second};
  }

  MLCORE_DEVICE float compute_row(int row, TwoSums weighed) const {
    const Index label = row < rows ? labels[row] : ignored;
    const int member = threadIdx.x & (group - 1), count = row < rows ? classes : 0,
              first = count ? row * classes : 0;
    const float* const x = logits + first;
    const Normaliser n =
        takes_log_probabilities ? Normaliser{0, 1} : normalise_row(x, count, group, shared<Shared>());
    const bool is_counted = counts(label);
    const float smooth = *smoothing, spread = smooth / classes, scale = 1 / static_cast<float>(weighed.first);
    const float on_label = is_counted ? (1 - smooth) * weight(label) : 0,
                mass = on_label + spread * static_cast<float>(weighed.second);
    const float gain = mass * scale / n.sum;
    float spread_hit = 0;
    for (int c = member; c < count && (gradient || smooth > 0); c += group) {
      const float shifted = x[c] - n.largest;
      float slope = takes_log_probabilities ? 0 : expf(shifted) * gain;
      if (smooth > 0) spread_hit += weight(c) * shifted, slope -= spread * scale * weight(c);
      if (gradient) gradient[first + c] = !is_counted ? 0 : c == label ? slope - on_label * scale : slope;
    }
    if (smooth > 0) spread_hit = combine(spread_hit, 1, group, shared<Shared>(), Plus{});
    if (member || !count) return 0;
    const float row_loss =
        is_counted ? mass * logf(n.sum) - (on_label * (x[label] - n.largest) + spread * spread_hit) : 0;
    if (reduction == none) loss[row] = row_loss;
    return row_loss;
  }

  MLCORE_DEVICE void operator()() const {
    const TwoSums weighed = steps & weigh ? weigh_labels() : TwoSums{partials[0], partials[1]};
    if (steps == weigh) {
      if (threadIdx.x == 0) partials[0] = weighed.first, partials[1] = weighed.second;
      return;
    }
    double own = 0;
    if (steps & compute) {
      const int at_once = kThreads / group;
      for (Index first = blockIdx.x * at_once; first < rows; first += blocks * at_once)
        own += compute_row(first + threadIdx.x / group, weighed);
    } else {
      for (int block = threadIdx.x; block < blocks; block += kThreads) own += partials[2 + block];
    }
    own = combine(own, 1, kThreads, shared<Shared>(), Plus{});
    if (threadIdx.x) return;
    if (steps == compute) return void(partials[2 + blockIdx.x] = own);
    const float result = own / weighed.first;
    if (reduction != none) *loss = result;
    report(result);
  }
};

}  // namespace

void softmax(const Instruction& instruction, Schedule& schedule) {
  const Operand &out = instruction.operands[0], &x = instruction.operands[1];
  if (out.size() == 0) return;
  const int length = instruction.parameters[0], rows = out.size() / length;
  const int group = power_of_two(length / 4, 1, kBlockThreads);
  schedule.add([=, logarithm = instruction.parameters[1] != 0](const Frame& frame) {
    return launch_each(Softmax{frame.read(x), frame.write(out), rows, length, group, logarithm},
                       Index{rows} * group);
  });
}

void cross_entropy(const Instruction& instruction, Schedule& schedule) {
  constexpr Index kMostAlone = 8192;  // logits
  constexpr int kThreads = CrossEntropy::kThreads;
  const std::vector<Operand>& o = instruction.operands;
  CrossEntropy kernel{};
  kernel.rows = o[2].shape[0], kernel.classes = o[2].shape[1];
  kernel.ignored = instruction.parameters[0];
  kernel.reduction = static_cast<CrossEntropy::Reduction>(instruction.parameters[1]);
  kernel.takes_log_probabilities = instruction.parameters[2];
  kernel.group = power_of_two(ceil_div(kernel.classes, kernel.classes > 4 * kWarp ? 8 : 4), 1, kThreads);
  const bool is_alone = o[2].size() <= kMostAlone;
  kernel.blocks = is_alone ? 1
                           : std::min<Index>(ceil_div(Index{kernel.rows} * kernel.group, kThreads),
                                             16 * schedule.machine.multiprocessors);
  const Operand partials = is_alone ? Operand{} : schedule.scratch<double>(2 + kernel.blocks);

  const Duties duties = schedule.take_duties(
      kernel.reduction != CrossEntropy::none && schedule.take_over_check(o[0]) ? o[0] : Operand{});
  const auto add = [&](int steps) {
    schedule.add_check([=](const Frame& frame) mutable {
      kernel.loss = frame.write(o[0]), kernel.gradient = frame.write(o[1]), kernel.logits = frame.read(o[2]);
      kernel.labels = frame.read<Index>(o[3]), kernel.smoothing = frame.read(o[4]);
      kernel.weights = o.size() > 5 ? frame.read(o[5]) : nullptr;
      kernel.report = {duties, frame}, kernel.partials = frame.write<double>(partials), kernel.steps = steps;
      return launch(kernel, steps == CrossEntropy::compute ? kernel.blocks : 1);
    });
  };
  if (is_alone) return add(CrossEntropy::weigh | CrossEntropy::compute | CrossEntropy::total);
  add(CrossEntropy::weigh), add(CrossEntropy::compute), add(CrossEntropy::total);
}

}  // namespace mlcore::cuda
