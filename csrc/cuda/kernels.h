// Every kernel. Their operands and parameters are those of the CPU's kernels of the same names.
#pragma once

#include "correlation.h"
#include "cuda/schedule.h"
#include "kernel_names.h"

namespace mlcore::cuda {

using Kernel = void(const Instruction&, Schedule&);

MLCORE_DECLARE_KERNELS

// The operand that a prologue makes, in scratch memory.
Operand make_input(const Operand& x, const std::vector<Instruction>& prologue, Schedule& schedule);

void schedule_depthwise(const Instruction&, const Conv&, bool backwards, Schedule&);
void schedule_depthwise_weight_gradient(const Instruction&, const Conv&, Schedule&);

void schedule_flat_jobs(const std::vector<FlatJob>& jobs, Schedule& schedule);

double measure_peak_gflops(int multiprocessors);

// Ends an instruction's check in a launch of its own, which also checks `x` if there is one.
void schedule_report(const Operand& x, Schedule& schedule);

}  // namespace mlcore::cuda
