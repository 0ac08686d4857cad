// Random tensors.
#include "cuda/kernels.h"
#include "cuda/launch.h"
#include "draws.h"

namespace mlcore::cuda {
namespace {

template <class Draw>
struct Draws {
  float* out;
  const uint64_t* key;
  const float* setting;
  uint32_t size;

  MLCORE_DEVICE void operator()() const {
    const uint32_t position = item_number();
    const auto uniform = [&](uint64_t which) {
      return draws::random_bits(*key, which, position, 0) * 0x1p-24f;
    };
    if (position < size) out[position] = Draw{}(uniform, *setting);
  }
};

template <class Draw>
void schedule_draws(const Instruction& instruction, Schedule& schedule) {
  const uint32_t size = instruction.operands[0].size();
  if (size == 0) return;
  schedule.add([=, o = instruction.operands](const Frame& frame) {
    return launch_each(Draws<Draw>{frame.write(o[0]), frame.read<uint64_t>(o[1]), frame.read(o[2]), size},
                       size);
  });
}

}  // namespace

void dropout_mask(const Instruction& instruction, Schedule& schedule) {
  schedule_draws<draws::DropoutMask>(instruction, schedule);
}

void normal_noise(const Instruction& instruction, Schedule& schedule) {
  schedule_draws<draws::NormalNoise>(instruction, schedule);
}

}  // namespace mlcore::cuda
