// Max and average pooling of channels-last images. The op works out the windows, so padding, ceil_mode and
// adaptive sizes all look alike here. Parameters: take the maximum; then for rows and for columns, the
// dilation and each window's start, count and divisor. A winner is the number of its pixel within the image.
#include <memory>

#include "cpu/kernels.h"
#include "cpu/stages.h"

namespace mlcore::cpu {
namespace {

struct Window {
  Index start, count;
  float share;  // of an average
};

// The windows over one input. Mostly there are one or two.
struct Readers {
  Index count, first, last;
  Indices all;
};

struct PoolAxis {
  Index size, dilation;
  std::vector<Window> windows;
  std::vector<Readers> readers;

  PoolAxis(const Index*& parameter, Index size, Index outputs)
      : size(size), dilation(*parameter++), readers(size) {
    for (Index i = 0; i < outputs; ++i, parameter += 3) {
      windows.push_back({parameter[0], parameter[1], 1.0f / parameter[2]});
      for (Index tap = 0; tap < parameter[1]; ++tap) {
        Readers& over = readers[parameter[0] + tap * dilation];
        over.all.push_back(i);
        ++over.count, over.first = over.all[0], over.last = i;
      }
    }
  }

  Index taps() const {
    Index total = 0;
    for (const Window& window : windows) total += window.count;
    return total;
  }
};

struct Pooling {
  Pooling(const Index* parameter, const Operand& x, const Operand& y)
      : takes_max(*parameter++),
        images(x.shape[0]),
        channels(x.shape[1]),
        rows(parameter, x.shape[2], y.shape[2]),
        columns(parameter, x.shape[3], y.shape[3]),
        cycles(4.0 * images * ceil_div(channels, kLanes) * rows.taps() * columns.taps()) {}

  // Some outputs of one row, from `x`, which is that row's first row of inputs. Unless it is 0, `Side` is the
  // side of all their windows.
  template <bool max, Index Side>
  void forward(const float* x, Window down, Range outputs, float* y, float* winners) const {
    const Index channels = this->channels, row_step = rows.dilation * columns.size,
                column_step = columns.dilation;
    const Index height = Side ? Side : down.count, corner = down.start * columns.size;
    const Window* const windows = columns.windows.data();
    for_vectors(channels, [&](Index c, Index lanes) {
      for (Index output = outputs.begin; output < outputs.end; ++output) {
        const Window across = windows[output];
        const float* const first = x + across.start * channels + c;
        Vec result = max ? splat(-INFINITY) : Vec{}, unordered{};
        IntVec winner{};
        for (Index i = 0; i < height; ++i)
          for (Index j = 0; j < (Side ? Side : across.count); ++j) {
            const Index pixel = i * row_step + j * column_step;
            const Vec value = load(first + pixel * channels, lanes);
            if constexpr (max) {
              winner = value > result ? IntVec{} + static_cast<int>(pixel) : winner;
              unordered = value != value ? value : unordered;
              result = larger(value, result);
            } else {
              result += value;
            }
          }
        const Index at = output * channels + c;
        store(y + at,
              max ? (unordered != unordered ? unordered : result) : result * (down.share * across.share),
              lanes);
        if (winners) store(winners + at, (Vec)(winner + static_cast<int>(corner + across.start)), lanes);
      }
    });
  }

  // The usual windows get unrolled loops.
  void forward_row(const float* x, Window down, float* y, float* winners) const {
    const Index count = columns.windows.size();
    if (!takes_max) return forward<false, 0>(x, down, {0, count}, y, winners);
    for (Range run{0, 0}; run.end < count; run.begin = run.end) {
      const Index side = columns.windows[run.begin].count;
      while (run.end < count && columns.windows[run.end].count == side) ++run.end;
      const auto body = side == 2 && down.count == 2   ? &Pooling::forward<true, 2>
                        : side == 3 && down.count == 3 ? &Pooling::forward<true, 3>
                                                       : &Pooling::forward<true, 0>;
      (this->*body)(x, down, run, y, winners);
    }
  }

  // Adds one row of windows' gradients to a row of the input's or, unless it `adds`, starts that row.
  template <bool max, bool adds>
  void backward(const float* dy, const float* winners, Index row, float share, float* dx) const {
    const Index channels = this->channels, width = columns.size;
    const Readers* const readers = columns.readers.data();
    const Window* const windows = columns.windows.data();
    for_vectors(channels, [&](Index c, Index lanes) {
      IntVec pixel = IntVec{} + static_cast<int>(row * width);
      const auto from = [&](Index window) {
        const Vec slope = load(dy + window * channels + c, lanes);
        if constexpr (max)
          return (IntVec)load(winners + window * channels + c, lanes) == pixel ? slope : Vec{};
        return slope * (share * windows[window].share);
      };
      for (Index column = 0; column < width; ++column, pixel += 1) {
        const Readers& over = readers[column];
        Vec sum{};
        if (over.count == 1) {
          sum = from(over.first);
        } else if (over.count == 2) {
          sum = from(over.first) + from(over.last);
        } else {
          for (Index window : over.all) sum += from(window);
        }
        float* const to = dx + column * channels + c;
        store(to, adds ? sum + load(to, lanes) : sum, lanes);
      }
    });
  }

  void backward_row(const float* dy, const float* winners, Index row, float* dx) const {
    const Readers& over = rows.readers[row];
    if (!over.count) std::fill_n(dx, columns.size * channels, 0.0f);
    for (Index window : over.all) {
      const bool adds = window != over.first;
      const auto body = takes_max
                            ? (adds ? &Pooling::backward<true, true> : &Pooling::backward<true, false>)
                            : (adds ? &Pooling::backward<false, true> : &Pooling::backward<false, false>);
      const Index start = window * columns.windows.size() * channels;
      (this->*body)(dy + start, winners + start, row, rows.windows[window].share, dx);
    }
  }

  bool takes_max;
  Index images, channels;
  PoolAxis rows, columns;
  double cycles;
};

}  // namespace

// y, winners (for a maximum; optional), x
void pool(const Instruction& instruction, Schedule& schedule) {
  const Operand &y = instruction.operands[0], &x = instruction.operands.back();
  if (y.size() == 0) return;
  const auto pooling = std::make_shared<const Pooling>(instruction.parameters.data(), x, y);
  const Operand winners = pooling->takes_max ? instruction.operands[1] : Operand{};
  const Index channels = y.shape[1], height = y.shape[2], rows = pooling->images * height;
  const Index y_row = y.shape[3] * channels, x_row = x.shape[3] * channels;
  // A prologue makes the rows of one window at a time.
  const Stages prologue(instruction.prologue, schedule);
  const auto reach = [=](Window window) {
    return std::max<Index>(0, (window.count - 1) * pooling->rows.dilation + 1);
  };
  Index most_rows = 0;
  for (Window window : pooling->rows.windows) most_rows = std::max(most_rows, reach(window));
  const Scratch<float> made = schedule.local(prologue.empty() ? 0 : most_rows * x_row);

  schedule.add(schedule.split_finely(pooling->cycles, rows), [=](const Frame& frame, Part part) {
    const Range own = part.of(rows);
    for (Index row = own.begin; row < own.end; ++row) {
      const Window down = pooling->rows.windows[row % height];
      const Index position = (row / height * x.shape[2] + down.start) * x_row;
      prologue.apply(frame,
                     {frame.at(made), channels, position, channels, reach(down) * x.shape[3], channels});
      pooling->forward_row(prologue.empty() ? frame.at(x) + position : frame.at(made), down,
                           frame.at(y) + row * y_row, winners ? frame.at(winners) + row * y_row : nullptr);
    }
  });
}

// dx, dy, winners (for a maximum)
void pool_gradient(const Instruction& instruction, Schedule& schedule) {
  const Operand &dx = instruction.operands[0], &dy = instruction.operands[1],
                &winners = instruction.operands.back();
  if (dx.size() == 0) return;
  const auto pooling = std::make_shared<const Pooling>(instruction.parameters.data(), dx, dy);
  const Stages epilogue(instruction.epilogue, schedule);
  const Index channels = dx.shape[1], height = dx.shape[2], width = dx.shape[3],
              rows = pooling->images * height;
  const Index image_size = channels * dy.shape[2] * dy.shape[3], band = ceil_div(2048, width * channels);
  epilogue.add_phase(
      schedule, schedule.split_finely(pooling->cycles, rows), [=](const Frame& frame, Part part) {
        const Range own = part.of(rows);
        for (Index first = own.begin; first < own.end; first += band) {
          const Index end = std::min(own.end, first + band), position = first * width * channels;
          for (Index row = first; row < end; ++row) {
            const Index image = row / height * image_size;
            pooling->backward_row(frame.at(dy) + image, frame.at(winners) + image, row % height,
                                  frame.at(dx) + row * width * channels);
          }
          epilogue.apply(frame, {frame.at(dx) + position, channels, position, channels, (end - first) * width,
                                 channels});
        }
      });
}

}  // namespace mlcore::cpu
