// A kernel is a struct of its arguments, with an `operator()` that each thread runs. It may name its
// `kThreads`, the `kResident` blocks that a multiprocessor must have registers for, and its `Shared` memory.
#pragma once

#include "cuda/intrinsics.h"
#include "cuda/runtime.h"

namespace mlcore::cuda {

constexpr int kWarp = 32, kBlockThreads = 256;

template <class Kernel>
Launch launch(const Kernel& kernel, Index blocks) {
  constexpr int threads = [] {
    if constexpr (requires { Kernel::kThreads; })
      return Kernel::kThreads;
    else
      return kBlockThreads;
  }();
  constexpr int resident = [] {
    if constexpr (requires { Kernel::kResident; })
      return Kernel::kResident;
    else
      return 1;
  }();
  int shared_bytes = 0;
  if constexpr (requires { typename Kernel::Shared; }) shared_bytes = sizeof(typename Kernel::Shared);
  const char* const bytes = reinterpret_cast<const char*>(&kernel);
  return {reinterpret_cast<const void*>(entry<Kernel, threads, resident>),
          blocks,
          threads,
          shared_bytes,
          {bytes, bytes + sizeof kernel}};
}

// For a kernel with a thread for each of `count` items.
template <class Kernel>
Launch launch_each(const Kernel& kernel, Index count) {
  return launch(kernel, ceil_div(count, kBlockThreads));
}

MLCORE_DEVICE uint32_t item_number() { return blockIdx.x * kBlockThreads + threadIdx.x; }

}  // namespace mlcore::cuda
