// Every kernel. Their operands and parameters are those of the CPU's kernels of the same names.
#pragma once

#include "correlation.h"
#include "cuda/schedule.h"

namespace mlcore::cuda {

using Kernel = void(const Instruction&, Schedule&);

Kernel matmul, conv2d, conv2d_input_gradient, conv2d_weight_gradient;
Kernel pool, pool_gradient;
Kernel elementwise, stages;
Kernel dropout_mask, normal_noise, warp;
Kernel sum, extreme;
Kernel assemble, gather, scatter_add;
Kernel softmax, cross_entropy, check_finite;

// The operand that a prologue makes, in scratch memory.
Operand make_input(const Operand& x, const std::vector<Instruction>& prologue, Schedule& schedule);

void schedule_depthwise(const Instruction&, const Conv&, bool backwards, Schedule&);
void schedule_depthwise_weight_gradient(const Instruction&, const Conv&, Schedule&);

void schedule_flat_jobs(const std::vector<FlatJob>& jobs, Schedule& schedule);

double measure_peak_gflops(int multiprocessors);

// Ends an instruction's check in a launch of its own, which also checks `x` if there is one.
void schedule_report(const Operand& x, Schedule& schedule);

}  // namespace mlcore::cuda
