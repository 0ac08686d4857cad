// Every kernel. Each comment in the .cpp files gives the operands, outputs first.
#pragma once

#include "cpu/schedule.h"

namespace mlcore::cpu {

using Kernel = void(const Instruction&, Schedule&);

Kernel matmul, conv2d, conv2d_input_gradient, conv2d_weight_gradient;
Kernel pool, pool_gradient;
Kernel elementwise, stages;
Kernel dropout_mask, normal_noise, warp;
Kernel sum, extreme;
Kernel assemble, gather, scatter_add;
Kernel softmax, cross_entropy, check_finite;

double multiply_adds(Index rounds);

}  // namespace mlcore::cpu
