// Every kernel. Each comment in the .cpp files gives the operands, outputs first.
#pragma once

#include "cpu/schedule.h"
#include "kernel_names.h"

namespace mlcore::cpu {

using Kernel = void(const Instruction&, Schedule&);

MLCORE_DECLARE_KERNELS

double multiply_adds(Index rounds);

}  // namespace mlcore::cpu
