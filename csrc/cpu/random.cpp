// Random tensors.
#include "cpu/kernels.h"
#include "cpu/vector_math.h"
#include "draws.h"

namespace mlcore::cpu {
namespace {

// Fills the first operand with draw(uniform, setting), from the key and the setting that follow it.
template <class Draw>
void schedule_draws(const Instruction& instruction, Schedule& schedule, double cycles, Draw draw) {
  const Operand &out = instruction.operands[0], &key = instruction.operands[1],
                &setting = instruction.operands[2];
  const Index size = out.size();
  schedule.add(schedule.split(cycles * size / kLanes, ceil_div(size, kLanes)),
               [=](const Frame& frame, Part part) {
                 const Range own = part.of(size, kLanes);
                 const uint64_t seed = *frame.at<int64_t>(key);
                 const float value = *frame.at(setting);
                 float* const values = frame.at(out);
                 for_vectors(own.size(), [&](Index i, Index lanes) {
                   const uint64_t position = own.begin + i;
                   const auto uniform = [&](uint64_t which) {
                     const BitsVec counter = (BitsVec)lane_numbers() + static_cast<uint32_t>(position);
                     const BitsVec bits = draws::random_bits(seed, which, counter, position >> 32);
                     return __builtin_convertvector((IntVec)bits, Vec) * 0x1p-24f;
                   };
                   store(values + position, draw(uniform, value), lanes);
                 });
               });
}

}  // namespace

// mask (dense), key, rate
void dropout_mask(const Instruction& instruction, Schedule& schedule) {
  schedule_draws(instruction, schedule, 8, draws::DropoutMask{});
}

// noise (dense), key, deviation
void normal_noise(const Instruction& instruction, Schedule& schedule) {
  schedule_draws(instruction, schedule, 35, draws::NormalNoise{});
}

}  // namespace mlcore::cpu
