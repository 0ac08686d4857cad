#include "cpu/kernels.h"

namespace mlcore::cpu {
namespace {

void schedule_instruction(const Instruction& instruction, Schedule& schedule) {
  find_kernel(instruction.kernel)(instruction, schedule);
}

}  // namespace

extern "C" __attribute__((visibility("default")))
const KernelTable mlcore_kernels = {schedule_instruction, multiply_adds};

}  // namespace mlcore::cpu
