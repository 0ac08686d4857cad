// Max and average pooling of channels-last images. A thread takes four channels of one pixel. A winner is the
// number of its pixel within the image.
#include <bit>

#include "cuda/kernels.h"
#include "cuda/staged.h"

namespace mlcore::cuda {
namespace {

struct alignas(16) Window {
  int start, count;
  float share;  // of an average
};

// The windows from `first` to before `end` may cover an input. Only a maximum's can have gaps.
struct alignas(8) Readers {
  int first, end;
};

struct PoolAxis {
  const Window* windows;
  const Readers* readers;
  Divider inputs, outputs;
  int dilation;
};

class PoolTables {
 public:
  PoolTables(const Index*& parameter, Index inputs, Index outputs, Schedule& schedule)
      : axis_{nullptr, nullptr, Divider(inputs), Divider(outputs), static_cast<int>(*parameter++)} {
    std::vector<int32_t> windows, readers(2 * inputs);
    for (int i = 0; i < outputs; ++i, parameter += 3) {
      const int start = parameter[0], count = parameter[1];
      windows.insert(windows.end(), {start, count, std::bit_cast<int32_t>(1.0f / parameter[2]), 0});
      for (int tap = 0; tap < count; ++tap) {
        int32_t* const over = &readers[2 * (start + tap * axis_.dilation)];
        over[0] = over[1] ? over[0] : i, over[1] = i + 1;
      }
    }
    windows_ = schedule.constant(windows), readers_ = schedule.constant(readers);
  }

  PoolAxis bind(const Frame& frame) const {
    PoolAxis axis = axis_;
    axis.windows = frame.read<Window>(windows_), axis.readers = frame.read<Readers>(readers_);
    return axis;
  }

 private:
  PoolAxis axis_;
  Operand windows_, readers_;
};

struct Pool {
  static constexpr int kResident = 4;

  const float* x;
  float *y, *winners;  // the winners are integers, moved as floats
  PoolAxis down, across;
  Divider quads;
  uint32_t count;
  int channels;
  bool takes_max, is_aligned;

  MLCORE_DEVICE void operator()() const {
    uint32_t image = item_number();
    if (image >= count) return;
    const int channel = quads.split(image) * 4, lanes = channels - channel, at = image * channels + channel;
    const Window columns = across.windows[across.outputs.split(image)],
                 rows = down.windows[down.outputs.split(image)];
    const int width = across.inputs.divisor, corner = rows.start * width + columns.start;
    const float* const pixels = x + image * down.inputs.divisor * width * channels + channel;
    Quad result = splat(takes_max ? -INFINITY : 0),
         winner = splat(__int_as_float(rows.count && columns.count ? corner : -1));
    for (int i = 0; i < rows.count; ++i)
#pragma unroll 2
      for (int j = 0; j < columns.count; ++j) {
        const int pixel = corner + i * down.dilation * width + j * across.dilation;
        const Quad value = load(pixels + pixel * channels, lanes, is_aligned);
        if (!takes_max) result = result + value;
#pragma unroll
        for (int lane = 0; lane < 4 && takes_max; ++lane)
          if (value[lane] > result[lane] || value[lane] != value[lane])
            result[lane] = value[lane], winner[lane] = __int_as_float(pixel);
      }
    if (!takes_max) result = by_lane([&](float sum) { return sum * (rows.share * columns.share); }, result);
    store(y + at, result, lanes, is_aligned);
    if (winners) store(winners + at, winner, lanes, is_aligned);
  }
};

// The gradient for a quad of the input, as a source for stages.
struct Unpool {
  const float *dy, *winners;
  PoolAxis down, across;
  int channels;
  bool is_aligned;

  MLCORE_DEVICE bool is_empty() const { return false; }
  MLCORE_DEVICE Quad operator()(uint32_t image, int channel, int lanes, bool has_whole_quads) const {
    const int column = across.inputs.split(image), row = down.inputs.split(image),
              pixel = row * across.inputs.divisor + column;
    const Readers rows = down.readers[row], columns = across.readers[column];
    Quad sum{};
    for (int i = rows.first; i < rows.end; ++i)
      for (int j = columns.first; j < columns.end; ++j) {
        const int at = ((image * down.outputs.divisor + i) * across.outputs.divisor + j) * channels + channel;
        const Quad slope = load(dy + at, lanes, is_aligned && has_whole_quads);
        if (winners) {
          const Quad winner = load(winners + at, lanes, is_aligned && has_whole_quads);
          sum = sum +
                by_lane([&](float s, float w) { return __float_as_int(w) == pixel ? s : 0; }, slope, winner);
        } else {
          const float share = down.windows[i].share * across.windows[j].share;
          sum = sum + by_lane([&](float s) { return s * share; }, slope);
        }
      }
    return sum;
  }
};

}  // namespace

void pool(const Instruction& instruction, Schedule& schedule) {
  const Operand& y = instruction.operands[0];
  if (y.size() == 0) return;
  const Operand x = make_input(instruction.operands.back(), instruction.prologue, schedule);
  const Index* parameter = instruction.parameters.data();
  const bool takes_max = *parameter++;
  const PoolTables down(parameter, x.shape[2], y.shape[2], schedule),
      across(parameter, x.shape[3], y.shape[3], schedule);
  const Operand winners = takes_max ? instruction.operands[1] : Operand{};
  const int channels = y.shape[1];
  const Divider quads(ceil_div(channels, 4));
  const uint32_t count = y.size() / channels * quads.divisor;
  schedule.add([=](const Frame& frame) {
    Pool kernel{frame.read(x),
                frame.write(y),
                frame.write(winners),
                down.bind(frame),
                across.bind(frame),
                quads,
                count,
                channels,
                takes_max,
                false};
    kernel.is_aligned =
        channels % 4 == 0 && is_aligned(kernel.x) && is_aligned(kernel.y) && is_aligned(kernel.winners);
    return launch_each(kernel, count);
  });
}

void pool_gradient(const Instruction& instruction, Schedule& schedule) {
  const Operand &dx = instruction.operands[0], &dy = instruction.operands[1];
  if (dx.size() == 0) return;
  const Index* parameter = instruction.parameters.data();
  const Operand winners = *parameter++ ? instruction.operands[2] : Operand{};
  const PoolTables down(parameter, dx.shape[2], dy.shape[2], schedule),
      across(parameter, dx.shape[3], dy.shape[3], schedule);
  const int channels = dx.shape[1];
  schedule_staged(Epilogue({}, instruction.epilogue, dx, channels), dx.size() / channels, channels, schedule,
                  [=](const Frame& frame) {
                    const float *const slopes = frame.read(dy), *const pixels = frame.read(winners);
                    return Unpool{slopes,           pixels,
                                  down.bind(frame), across.bind(frame),
                                  channels,         is_aligned(slopes) && is_aligned(pixels)};
                  });
}

}  // namespace mlcore::cuda
