#pragma once

#include "cuda/intrinsics.h"
#include "plan.h"

namespace mlcore::cuda {

// The first to be raised in a run stands. The run goes on, but writes to none of its inputs.
MLCORE_DEVICE void raise(Fault* fault, Fault::Kind kind, Index value = 0, Index limit = 0) {
  if (atomicCAS(reinterpret_cast<int*>(&fault->kind), Fault::none, kind) == Fault::none)
    fault->value = value, fault->limit = limit;
}

}  // namespace mlcore::cuda
