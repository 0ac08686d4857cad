// Reductions over the middle of a dense input seen as (outer, length, inner). Those are the parameters.
#include "cpu/kernels.h"
#include "cpu/simd.h"
#include "cpu/walk.h"

namespace mlcore::cpu {
namespace {

// Sums run in float32 for this many terms and in float64 beyond, so long ones stay accurate.
constexpr Index kRun = 64;
constexpr Index kColumns = 1024;  // summed at a time; kRun rows of them fit in L2

// The sum of `count` vectors that lie `step` apart, in four chains to hide the latency.
MLCORE_INLINE Vec sum_vectors(const float* x, Index count, Index step, Index lanes) {
  Vec sums[4] = {};
  Index i = 0;
  for (; i + 4 <= count; i += 4)
    for (int j = 0; j < 4; ++j) sums[j] += load(x + (i + j) * step, lanes);
  for (; i < count; ++i) sums[0] += load(x + i * step, lanes);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

double sum_contiguous(const float* x, Index count) {
  const Index vectors = count / kLanes;
  double total = lane_sum(load(x + vectors * kLanes, count % kLanes))[0];
  for (Index i = 0; i < vectors; i += kRun)
    total += lane_sum(sum_vectors(x + i * kLanes, std::min(kRun, vectors - i), kLanes, kLanes))[0];
  return total;
}

void sum_columns(const float* x, Index rows, Index step, Index columns, double* totals) {
  if (step == 1) return void(*totals = sum_contiguous(x, rows));
  std::fill_n(totals, round_up(columns, kLanes), 0.0);
  for (Index row = 0; row < rows; row += kRun)
    for_vectors(columns, [&](Index column, Index lanes) {
      float sums[kLanes];
      store(sums, sum_vectors(x + row * step + column, std::min(kRun, rows - row), step, lanes));
      for (Index lane = 0; lane < kLanes; ++lane) totals[column + lane] += sums[lane];
    });
}

// The first position of the largest or smallest value. NaN beats everything.
template <class T>
Index find_extreme(const T* x, Index length, Index step, bool smallest) {
  Index best = 0;
  T value = x[0];
  for (Index i = 1; i < length && value == value; ++i) {
    const T next = x[i * step];
    if (!(smallest ? next >= value : next <= value)) best = i, value = next;
  }
  return best;
}

// Counts and sums of integers are exact, and wrap around as in NumPy and PyTorch.
void sum_integers(const Operand& out, const Operand& x, Index length, Index inner, Schedule& schedule) {
  schedule.add(schedule.split(x.size(), out.size()), [=](const Frame& frame, Part part) {
    const Range own = part.of(out.size());
    with_type(x.dtype, [&]<class T>(T) {
      for (Index i = own.begin; i < own.end; ++i) {
        const T* const values = frame.at<T>(x) + i / inner * length * inner + i % inner;
        uint64_t total = 0;
        for (Index j = 0; j < length; ++j) total += convert<int64_t>(values[j * inner]);
        frame.at<Index>(out)[i] = total;
      }
    });
  });
}

}  // namespace

// out, x. Where there are too few outputs to go round, threads split the length and their partial sums are
// added in order.
void sum(const Instruction& instruction, Schedule& schedule) {
  const Operand &out = instruction.operands[0], &x = instruction.operands[1];
  const Index outer = instruction.parameters[0], length = instruction.parameters[1],
              inner = instruction.parameters[2];
  if (x.dtype != DType::float32) return sum_integers(out, x, length, inner, schedule);
  const Index size = outer * inner, strips = ceil_div(inner, kColumns), units = outer * strips;
  const double vectors = inner == 1 ? length / kLanes + 20 : (length + 20.0) * ceil_div(inner, kLanes);
  const Index parts = schedule.split(1.5 * outer * vectors, std::max(units, length / kRun));
  const bool splits_length = units < parts;
  const Scratch<double> totals = schedule.local<double>(kColumns);
  const Scratch<double> partials = schedule.shared<double>(splits_length ? parts * size : 0);

  schedule.add(parts, [=](const Frame& frame, Part part) {
    const Range own = splits_length ? Range{0, units} : part.of(units);
    const Range rows = splits_length ? part.of(length) : Range{0, length};
    for (Index unit = own.begin; unit < own.end; ++unit) {
      const Index slab = unit / strips, column = unit % strips * kColumns,
                  columns = std::min(kColumns, inner - column);
      sum_columns(frame.at(x) + (slab * length + rows.begin) * inner + column, rows.size(), inner, columns,
                  frame.at(totals));
      const Index position = slab * inner + column;
      if (splits_length) {
        std::copy_n(frame.at(totals), columns, frame.at(partials) + part.index * size + position);
      } else {
        std::copy_n(frame.at(totals), columns, frame.at(out) + position);
      }
    }
  });
  if (!splits_length) return;
  schedule.add(1, [=](const Frame& frame, Part) {
    double* const sums = frame.at(partials);
    for (Index part = 1; part < parts; ++part)
      for (Index i = 0; i < size; ++i) sums[i] += sums[part * size + i];
    std::copy_n(sums, size, frame.at(out));
  });
}

// out, x. Further parameters: find the smallest; give its position and not its value.
void extreme(const Instruction& instruction, Schedule& schedule) {
  const Operand &out = instruction.operands[0], &x = instruction.operands[1];
  const Index length = instruction.parameters[1], inner = instruction.parameters[2], size = out.size();
  const bool smallest = instruction.parameters[3], gives_position = instruction.parameters[4];
  schedule.add(schedule.split(2.0 * x.size(), size), [=](const Frame& frame, Part part) {
    const Range own = part.of(size);
    with_type(x.dtype, [&]<class T>(T) {
      for (Index i = own.begin; i < own.end; ++i) {
        const T* const values = frame.at<T>(x) + i / inner * length * inner + i % inner;
        const Index best = find_extreme(values, length, inner, smallest);
        if (gives_position) {
          frame.at<Index>(out)[i] = best;
        } else {
          frame.at<T>(out)[i] = values[best * inner];
        }
      }
    });
  });
}

}  // namespace mlcore::cpu
