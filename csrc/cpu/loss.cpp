// Softmax and cross-entropy over contiguous rows.
#include "cpu/kernels.h"
#include "cpu/matrix.h"
#include "cpu/vector_math.h"

namespace mlcore::cpu {
namespace {

// A row's largest value and the sum of exp(x - largest), each in every lane.
struct Normaliser {
  Vec largest, sum;
};

// Also stores each exp(x - largest) in `exps`, unless that is null.
MLCORE_INLINE Normaliser exponentiate(const float* x, Index count, float* exps) {
  Vec largest = splat(-INFINITY), sum{};
  for_vectors(count,
              [&](Index i, Index lanes) { largest = larger(load_or(x + i, lanes, -INFINITY), largest); });
  largest = lane_max(largest);
  for_vectors(count, [&](Index i, Index lanes) {
    const Vec e = exp(load_or(x + i, lanes, -INFINITY) - largest);
    sum += e;
    if (exps) store(exps + i, e);
  });
  return {largest, lane_sum(sum)};
}

constexpr Index kFewClasses = 4 * kLanes;

double row_cycles(Index count) { return 30 + 10.0 * ceil_div(count, kLanes); }

// With w the class weights, y the label and e the smoothing, a row's target is
//   t[c] = (1 - e) · w[y] · (c == y) + e · w[c] / classes,
// its loss is -sum(t · log p), and the gradient is p · sum(t) - t.
struct CrossEntropy {
  enum Reduction { none, mean, sum };
  struct Totals {
    double divisor, class_weight;
  };

  Operand loss, gradient, logits, labels, smoothing, weights;
  Index rows, classes, ignored;
  Reduction reduction;
  bool takes_log_probabilities;
  Scratch<Totals> totals = {};
  Scratch<double> partial_losses = {};
  Scratch<float> exps = {};

  void check_labels(const Frame& frame) const {
    const Index* const label = frame.at<Index>(labels);
    const float* const weight = frame.at(weights);
    Index counted = 0, outside = 0;
    for (Index row = 0; row < rows; ++row) {  // without branches, so that it vectorises
      counted += label[row] != ignored;
      outside +=
          (label[row] != ignored) & (static_cast<uint64_t>(label[row]) >= static_cast<uint64_t>(classes));
    }
    double weighed = 0, class_weight = weight ? 0 : classes;
    for (Index row = 0; (outside || weight) && row < rows; ++row) {
      if (label[row] == ignored) continue;
      if (label[row] < 0 || label[row] >= classes)
        return void(*frame.fault = {Fault::label, label[row], classes});
      if (weight) weighed += weight[label[row]];
    }
    for (Index c = 0; weight && c < classes; ++c) class_weight += weight[c];
    const double divisor = weight ? weighed : counted;
    *frame.at(totals) = {reduction == mean && divisor != 0 ? divisor : 1, class_weight};
  }

  // The plain loss over a few classes, which would leave a row's vector mostly empty. Here each lane is a
  // row.
  void compute_short_rows(const Frame& frame, Part part) const {
    const Range own = part.of(rows);
    const Index* const all_labels = frame.at<Index>(labels);
    const float scale = 1 / frame.at(totals)->divisor;
    alignas(64) float by_class[kFewClasses][kLanes];
    double total = 0;
    for (Index first = own.begin; first < own.end; first += kLanes) {
      const Index count = std::min(kLanes, own.end - first);
      pack_matrix({frame.at(logits) + first * classes, 1, classes}, classes, count, by_class[0], kLanes);
      float row_labels[kLanes];  // -1 for a row that doesn't count
      store(row_labels, splat(-1));
      for (Index i = 0; i < count; ++i)
        row_labels[i] = static_cast<int>(all_labels[first + i] == ignored ? -1 : all_labels[first + i]);
      const Vec label = load(row_labels);
      Vec largest = splat(-INFINITY), sum{}, hit{};
      for (Index c = 0; c < classes; ++c) largest = larger(load(by_class[c]), largest);
      for (Index c = 0; c < classes; ++c) {
        const Vec x = load(by_class[c]) - largest, e = exp(x);
        hit = label == static_cast<float>(c) ? x : hit;
        sum += e;
        store(by_class[c], e);
      }
      const Vec losses = label < 0.0f ? Vec{} : log(sum) - hit, gain = scale / sum;
      if (reduction == none) store(frame.at(loss) + first, losses, count);
      total += lane_sum(losses)[0];
      if (!gradient) continue;
      for (Index c = 0; c < classes; ++c) {
        const Vec slope = load(by_class[c]) * gain - (label == static_cast<float>(c) ? splat(scale) : Vec{});
        store(by_class[c], label < 0.0f ? Vec{} : slope);
      }
      copy_matrix({by_class[0], 1, kLanes}, count, classes, frame.at(gradient) + first * classes, classes);
    }
    frame.at(partial_losses)[part.index] = total;
  }

  void compute_rows(const Frame& frame, Part part) const {
    if (classes <= kFewClasses && !weights && !takes_log_probabilities && *frame.at(smoothing) == 0)
      return compute_short_rows(frame, part);
    const Range own = part.of(rows);
    const float *const weight = frame.at(weights), *const all_logits = frame.at(logits);
    const Index* const all_labels = frame.at<Index>(labels);
    const float smooth = *frame.at(smoothing), spread = smooth / classes;
    const float scale = 1 / frame.at(totals)->divisor, spread_total = spread * frame.at(totals)->class_weight;
    float *const all_gradients = frame.at(gradient), *const e = gradient ? frame.at(exps) : nullptr;
    const auto weights_at = [&](Index c, Index lanes) { return weight ? load(weight + c, lanes) : splat(1); };
    double total = 0;

    // Rows go in groups, so that one vector logarithm serves them all: loss = mass · log(sum) - hit.
    for (Index first = own.begin; first < own.end; first += kLanes) {
      const Index count = std::min(kLanes, own.end - first);
      float masses[kLanes] = {}, hits[kLanes] = {}, sums[kLanes];
      store(sums, splat(1));
      for (Index i = 0; i < count; ++i) {
        const Index label = all_labels[first + i];
        const float* const x = all_logits + (first + i) * classes;
        float* const dx = e ? all_gradients + (first + i) * classes : nullptr;
        if (label == ignored) {
          if (dx) std::fill_n(dx, classes, 0.0f);
          continue;
        }
        const Normaliser row =
            takes_log_probabilities ? Normaliser{Vec{}, splat(1)} : exponentiate(x, classes, e);
        const float on_label = (1 - smooth) * (weight ? weight[label] : 1);
        sums[i] = row.sum[0];
        masses[i] = on_label + spread_total;
        hits[i] = on_label * (x[label] - row.largest[0]);
        if (smooth > 0) {
          Vec hit{};
          for_vectors(classes, [&](Index c, Index lanes) {
            hit += weights_at(c, lanes) * (load_or(x + c, lanes, row.largest[0]) - row.largest);
          });
          hits[i] += spread * lane_sum(hit)[0];
        }
        if (!dx) continue;
        const Vec gain = masses[i] * scale / row.sum;
        for_vectors(classes, [&](Index c, Index lanes) {
          Vec slope = takes_log_probabilities ? Vec{} : load(e + c) * gain;
          if (smooth > 0) slope -= spread * scale * weights_at(c, lanes);
          store(dx + c, lane_numbers() == static_cast<int>(label - c) ? slope - on_label * scale : slope,
                lanes);
        });
      }
      const Vec losses = load(masses) * log(load(sums)) - load(hits);
      if (reduction == none) store(frame.at(loss) + first, losses, count);
      total += lane_sum(losses)[0];
    }
    frame.at(partial_losses)[part.index] = total;
  }
};

}  // namespace

// out, x. Parameters: the length of a row; give the logarithm.
void softmax(const Instruction& instruction, Schedule& schedule) {
  const Operand &out = instruction.operands[0], &in = instruction.operands[1];
  if (out.size() == 0) return;
  const Index length = instruction.parameters[0], rows = out.size() / length;
  const bool logarithm = instruction.parameters[1];
  const Scratch<float> exps = schedule.local(round_up(length, kLanes));
  schedule.add(schedule.split(rows * row_cycles(length), rows), [=](const Frame& frame, Part part) {
    const Range own = part.of(rows);
    float* const e = frame.at(exps);
    for (Index row = own.begin; row < own.end; ++row) {
      const float* const x = frame.at(in) + row * length;
      float* const y = frame.at(out) + row * length;
      const Normaliser n = exponentiate(x, length, logarithm ? nullptr : e);
      const Vec by = logarithm ? log(n.sum) : 1.0f / n.sum;
      for_vectors(length, [&](Index i, Index lanes) {
        store(y + i, logarithm ? (load(x + i, lanes) - n.largest) - by : load(e + i) * by, lanes);
      });
    }
  });
}

// loss, its gradient (optional), logits (rows, classes), labels, smoothing, class weights (optional).
// Parameters: the label to ignore; the reduction; the logits are log-probabilities already.
void cross_entropy(const Instruction& instruction, Schedule& schedule) {
  const std::vector<Operand>& o = instruction.operands;
  const Indices& p = instruction.parameters;
  CrossEntropy job{o[0],          o[1],
                   o[2],          o[3],
                   o[4],          o.size() > 5 ? o[5] : Operand{},
                   o[2].shape[0], o[2].shape[1],
                   p[0],          static_cast<CrossEntropy::Reduction>(p[1]),
                   p[2] != 0};
  const Index parts =
      schedule.split(job.rows * std::min(row_cycles(job.classes), 10.0 + job.classes), job.rows);
  job.totals = schedule.shared<CrossEntropy::Totals>(1);
  job.partial_losses = schedule.shared<double>(parts);
  job.exps = schedule.local(round_up(job.classes, kLanes));
  schedule.add(1, [=](const Frame& frame, Part) { job.check_labels(frame); });
  schedule.add(parts, [=](const Frame& frame, Part part) { job.compute_rows(frame, part); });
  if (job.reduction == CrossEntropy::none) return;
  schedule.add(1, [=](const Frame& frame, Part) {
    double total = 0;
    for (Index part = 0; part < parts; ++part) total += frame.at(job.partial_losses)[part];
    *frame.at(job.loss) = total / frame.at(job.totals)->divisor;
  });
}

// x, a single value. Stops the run unless it is finite.
void check_finite(const Instruction& instruction, Schedule& schedule) {
  schedule.add(1, [x = instruction.operands[0]](const Frame& frame, Part) {
    if (!std::isfinite(*frame.at(x))) frame.fault->kind = Fault::not_finite;
  });
}

}  // namespace mlcore::cpu
