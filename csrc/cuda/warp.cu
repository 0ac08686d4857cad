// Shifting, flipping and scaling images, each by its own amounts.
#include "cuda/kernels.h"
#include "cuda/launch.h"
#include "cuda/walk.h"
#include "sample.h"

namespace mlcore::cuda {
namespace {

struct Warp {
  float* out;
  const float *x, *maps;
  uint32_t size, x_height, x_width;
  Divider channels, height, width;

  // A pixel that is hit exactly is taken alone, so that its neighbour's NaN stays there.
  template <class Value>
  MLCORE_DEVICE static float blend(Sample at, Value value) {
    return at.low_weight == 1 ? value(at.low)
           : at.low_weight + at.high_weight == 0
               ? 0
               : at.low_weight * value(at.low) + at.high_weight * value(at.high);
  }

  MLCORE_DEVICE void operator()() const {
    uint32_t image = item_number();
    if (image >= size) return;
    const uint32_t j = width.split(image), i = height.split(image);
    const float* const plane = x + image * x_height * x_width;
    channels.split(image);
    const float* const map = maps + image * Index{4};
    const Sample down = Sample::at(map[0] + i * map[1], x_height),
                 across = Sample::at(map[2] + j * map[3], x_width);
    out[item_number()] = blend(across, [&](int column) {
      return blend(down, [&](int row) { return plane[row * x_width + column]; });
    });
  }
};

}  // namespace

void warp(const Instruction& instruction, Schedule& schedule) {
  const Operand &out = instruction.operands[0], &x = instruction.operands[1], &maps = instruction.operands[2];
  if (out.size() == 0) return;
  schedule.add([=](const Frame& frame) {
    return launch_each(
        Warp{frame.write(out), frame.read(x), frame.read(maps), static_cast<uint32_t>(out.size()),
             static_cast<uint32_t>(x.shape[2]), static_cast<uint32_t>(x.shape[3]), Divider(x.shape[1]),
             Divider(out.shape[2]), Divider(out.shape[3])},
        out.size());
  });
}

}  // namespace mlcore::cuda
