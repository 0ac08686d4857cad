// Raising a fault, and telling the host.
#pragma once

#include "cuda/intrinsics.h"
#include "cuda/schedule.h"

namespace mlcore::cuda {

// The first to be raised in a run stands. The run goes on, but writes to none of its inputs.
MLCORE_DEVICE void raise(Fault* fault, Fault::Kind kind, Index value = 0, Index limit = 0) {
  if (atomicCAS(reinterpret_cast<int*>(&fault->kind), Fault::none, kind) == Fault::none)
    fault->value = value, fault->limit = limit;
}

// One thread ends a check with this.
struct Reporter {
  Reporter() = default;
  Reporter(Duties duties, const Frame& frame) : duties(duties), fault(frame.fault()), note(frame.note()) {}

  MLCORE_DEVICE void operator()(float value) const {
    if (duties.checks_value && !(fabsf(value) < INFINITY)) raise(fault, Fault::not_finite);
    if (duties.gives_value) note->value = value;
    if (duties.is_last) note->fault = *fault;
    if (duties.gives_value || duties.is_last) __threadfence_system();
    if (duties.is_last) *static_cast<volatile int*>(&note->is_ready) = true;
  }

  Duties duties;
  Fault* fault = nullptr;
  Note* note = nullptr;
};

}  // namespace mlcore::cuda
