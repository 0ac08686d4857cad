// Shifting, flipping and scaling images, each by its own amounts.
#include "cpu/kernels.h"
#include "cpu/simd.h"
#include "sample.h"

namespace mlcore::cpu {
namespace {

// out[j] = row[first + j · step], for a step of 1 or -1.
void shift_row(const float* row, Index size, Index first, Index step, float* out, Index width) {
  const Index begin = std::clamp<Index>(step > 0 ? -first : first - size + 1, 0, width);
  const Index end = std::clamp<Index>(step > 0 ? size - first : first + 1, begin, width);
  for_vectors(width, [&](Index j, Index lanes) { store(out + j, Vec{}, lanes); });
  if (step > 0)
    return for_vectors(end - begin, [&](Index j, Index lanes) {
      store(out + begin + j, load(row + first + begin + j, lanes), lanes);
    });
  for (Index j = begin; j < end; ++j) out[j] = row[first - j];
}

}  // namespace

// out, x (both n, c, h, w and contiguous), maps (n, 4). A map is the position in x of the first row of
// outputs and the step between rows, and then the same for columns. Between pixels it interpolates linearly.
void warp(const Instruction& instruction, Schedule& schedule) {
  const Operand &out = instruction.operands[0], &x = instruction.operands[1], &maps = instruction.operands[2];
  if (out.size() == 0) return;
  const Index channels = x.shape[1], planes = x.shape[0] * channels, height = out.shape[2],
              width = out.shape[3];
  const Index x_height = x.shape[2], x_width = x.shape[3];
  const Scratch<Sample> samples = schedule.local<Sample>(width);
  const Scratch<float> blended = schedule.local(x_width);
  schedule.add(schedule.split_finely(1.0 * out.size(), planes), [=](const Frame& frame, Part part) {
    const Range own = part.of(planes);
    for (Index plane = own.begin; plane < own.end; ++plane) {
      const float *const map = frame.at(maps) + plane / channels * 4, *const image =
                                                                          frame.at(x) +
                                                                          plane * x_height * x_width;
      const bool is_shift =
          std::abs(map[3]) == 1 && std::abs(map[2]) < 0x1p24f && map[2] == static_cast<Index>(map[2]);
      Sample* const across = frame.at(samples);
      for (Index j = 0; !is_shift && j < width; ++j) across[j] = Sample::at(map[2] + j * map[3], x_width);
      for (Index i = 0; i < height; ++i) {
        const Sample down = Sample::at(map[0] + i * map[1], x_height);
        float* const to = frame.at(out) + (plane * height + i) * width;
        const float* row = image + down.low * x_width;
        if (down.low_weight != 1) {
          for_vectors(x_width, [&](Index j, Index lanes) {
            const Vec sum = down.low_weight * load(row + j, lanes) +
                            down.high_weight * load(image + down.high * x_width + j, lanes);
            store(frame.at(blended) + j, sum, lanes);
          });
          row = frame.at(blended);
        }
        if (is_shift) shift_row(row, x_width, map[2], map[3], to, width);
        for (Index j = 0; !is_shift && j < width; ++j)
          to[j] = across[j].low_weight * row[across[j].low] + across[j].high_weight * row[across[j].high];
      }
    }
  });
}

}  // namespace mlcore::cpu
