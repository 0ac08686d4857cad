// Random numbers that depend on a key and their position alone, and so not on the threads.
#include "cpu/kernels.h"
#include "cpu/vector_math.h"

namespace mlcore::cpu {
namespace {

// Scrambles a counter with a 64-bit key. The multipliers are MurmurHash3's.
BitsVec random_bits(BitsVec counter, uint64_t key) {
  BitsVec bits = counter + static_cast<uint32_t>(key);
  bits = (bits ^ (bits >> 16)) * 0x85ebca6bu;
  bits = (bits ^ (bits >> 13) ^ static_cast<uint32_t>(key >> 32)) * 0xc2b2ae35u;
  bits = (bits ^ (bits >> 16)) * 0x85ebca6bu;
  return bits ^ (bits >> 15);
}

// Fills the first operand with draw(uniform, setting), from the key and the setting that follow it.
// uniform(i) gives the i-th of a position's numbers from [0, 1).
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
                     const BitsVec bits =
                         random_bits(counter, (seed + which * 0x9e3779b97f4a7c15) ^ (position >> 32 << 32));
                     return __builtin_convertvector((IntVec)(bits >> 8), Vec) * 0x1p-24f;
                   };
                   store(values + position, draw(uniform, value), lanes);
                 });
               });
}

}  // namespace

// mask (dense), key, rate. Each value is 0 with probability `rate` and otherwise 1 / (1 - rate).
void dropout_mask(const Instruction& instruction, Schedule& schedule) {
  schedule_draws(instruction, schedule, 8,
                 [](auto uniform, float rate) { return uniform(0) < rate ? Vec{} : splat(1 / (1 - rate)); });
}

// noise (dense), key, deviation. By Box and Muller's method, with the sine's Taylor series.
void normal_noise(const Instruction& instruction, Schedule& schedule) {
  schedule_draws(instruction, schedule, 35, [](auto uniform, float deviation) {
    const Vec angle = (uniform(1) - 0.5f) * 3.14159265f, square = angle * angle;
    Vec sine = square * (1.0f / 362880) - 1.0f / 5040;
    for (float c : {1.0f / 120, -1.0f / 6, 1.0f}) sine = sine * square + c;
    return deviation * sqrt(-2.0f * log(1.0f - uniform(0))) * sine * angle;
  });
}

}  // namespace mlcore::cpu
