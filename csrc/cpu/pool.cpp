// Max and average pooling of channels-last images. The op works out the windows, so padding, ceil_mode and
// adaptive sizes all look alike here. Parameters: take the maximum; then for rows and for columns, the
// dilation and each window's start, count and divisor.
#include "cpu/kernels.h"
#include "cpu/simd.h"

namespace mlcore::cpu {
namespace {

struct Window {
  Index start, count;
  float share;  // of an average
};

struct Axis {
  Index size, dilation;
  std::vector<Window> windows;
  Indices readers,
      first_reader;  // the windows over input i are readers[first_reader[i] .. first_reader[i + 1])

  Axis(const Index*& parameter, Index size, Index outputs) : size(size), dilation(*parameter++) {
    std::vector<Indices> over(size);
    for (Index i = 0; i < outputs; ++i, parameter += 3) {
      windows.push_back({parameter[0], parameter[1], 1.0f / parameter[2]});
      for (Index tap = 0; tap < parameter[1]; ++tap) over[parameter[0] + tap * dilation].push_back(i);
    }
    first_reader.push_back(0);
    for (const Indices& list : over) {
      readers.insert(readers.end(), list.begin(), list.end());
      first_reader.push_back(readers.size());
    }
  }
};

struct Pooling {
  Pooling(const Index* parameter, const Operand& x, const Operand& y)
      : takes_max(*parameter++),
        images(x.shape[0]),
        channels(x.shape[1]),
        rows(parameter, x.shape[2], y.shape[2]),
        columns(parameter, x.shape[3], y.shape[3]),
        cycles(5.0 * images * ceil_div(channels, kLanes) * rows.readers.size() * columns.readers.size()) {}

  // One row of the output. A winner is the number of its pixel within the image.
  template <bool max>
  void forward(const float* image, Window down, float* y, float* winners) const {
    const Index channels = this->channels, width = columns.size;
    const Index row_step = rows.dilation * width, column_step = columns.dilation;
    for (const Window across : columns.windows) {
      const Index first = down.start * width + across.start;
      for_vectors(channels, [&](Index c, Index lanes) {
        Vec result = max ? splat(-INFINITY) : Vec{};
        IntVec winner = IntVec{} + static_cast<int>(first);
        for (Index i = 0; i < down.count; ++i)
          for (Index j = 0, pixel = first + i * row_step; j < across.count; ++j, pixel += column_step) {
            const Vec value = load(image + pixel * channels + c, lanes);
            if constexpr (max) {
              winner = value > result ? IntVec{} + static_cast<int>(pixel) : winner;
              result = value != value ? value : larger(value, result);
            } else {
              result += value;
            }
          }
        store(y + c, max ? result : result * (down.share * across.share), lanes);
        if (winners) store(winners + c, (Vec)winner, lanes);
      });
      y += channels;
      if (winners) winners += channels;
    }
  }

  // One row of the input's gradient: each pixel collects from the windows over it, and is written once.
  template <bool max>
  void backward(const float* dy, const float* winners, Index row, float* dx) const {
    const Index channels = this->channels, width = columns.size, outputs = columns.windows.size();
    const Index *const top = rows.readers.data() + rows.first_reader[row], *const bottom =
                                                                               rows.readers.data() +
                                                                               rows.first_reader[row + 1];
    const Index *const readers = columns.readers.data(), *const first_reader = columns.first_reader.data();
    for (Index column = 0; column < width; ++column, dx += channels) {
      const Index *const left = readers + first_reader[column], *const right =
                                                                    readers + first_reader[column + 1];
      const int pixel = static_cast<int>(row * width + column);
      for_vectors(channels, [&](Index c, Index lanes) {
        Vec sum{};
        for (const Index* i = top; i != bottom; ++i)
          for (const Index* j = left; j != right; ++j) {
            const Index at = (*i * outputs + *j) * channels + c;
            const Vec slope = load(dy + at, lanes);
            if constexpr (max) {
              sum = (IntVec)load(winners + at, lanes) == pixel ? sum + slope : sum;
            } else {
              sum += slope * (rows.windows[*i].share * columns.windows[*j].share);
            }
          }
        store(dx + c, sum, lanes);
      });
    }
  }

  bool takes_max;
  Index images, channels;
  Axis rows, columns;
  double cycles;
};

}  // namespace

// y, winners (for a maximum; optional), x
void pool(const Instruction& instruction, Schedule& schedule) {
  const Operand &y = instruction.operands[0], &x = instruction.operands.back();
  const Pooling pooling(instruction.parameters.data(), x, y);
  const Operand winners = pooling.takes_max ? instruction.operands[1] : Operand{};
  const Index height = y.shape[2], rows = pooling.images * height, row_size = y.shape[3] * pooling.channels;
  const Index image_size = x.shape[1] * x.shape[2] * x.shape[3];
  const auto forward = pooling.takes_max ? &Pooling::forward<true> : &Pooling::forward<false>;
  schedule.add(schedule.split(pooling.cycles, rows), [=](const Frame& frame, Part part) {
    const Range own = part.of(rows);
    for (Index row = own.begin; row < own.end; ++row)
      (pooling.*forward)(frame.at(x) + row / height * image_size, pooling.rows.windows[row % height],
                         frame.at(y) + row * row_size,
                         winners ? frame.at(winners) + row * row_size : nullptr);
  });
}

// dx, dy, winners (for a maximum)
void pool_gradient(const Instruction& instruction, Schedule& schedule) {
  const Operand &dx = instruction.operands[0], &dy = instruction.operands[1],
                &winners = instruction.operands.back();
  const Pooling pooling(instruction.parameters.data(), dx, dy);
  const Index height = dx.shape[2], rows = pooling.images * height, row_size = dx.shape[3] * pooling.channels;
  const Index image_size = dy.shape[1] * dy.shape[2] * dy.shape[3];
  const auto backward = pooling.takes_max ? &Pooling::backward<true> : &Pooling::backward<false>;
  schedule.add(schedule.split(pooling.cycles, rows), [=](const Frame& frame, Part part) {
    const Range own = part.of(rows);
    for (Index row = own.begin; row < own.end; ++row) {
      const Index image = row / height * image_size;
      (pooling.*backward)(frame.at(dy) + image, frame.at(winners) + image, row % height,
                          frame.at(dx) + row * row_size);
    }
  });
}

}  // namespace mlcore::cpu
