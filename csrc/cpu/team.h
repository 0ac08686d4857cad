// The threads that run a schedule.
#pragma once

#include "cpu/schedule.h"

namespace mlcore::cpu {

bool has_openmp();

// The count that was set or else, within the CPU quota, OpenMP's own.
int thread_count();
// Returns the earlier setting. 0 is the default.
int set_thread_count(int count);
void set_cpu_quota(int cores);

// Runs the phases in one parallel region, with subnormal numbers flushed to zero. Unless `seconds` is null,
// each instruction's time is added to it.
Fault run_phases(const Schedule& schedule, char* const* slots, char* scratch, double* seconds = nullptr);

}  // namespace mlcore::cpu
