// What kernels need of CUDA beside its built-in names. The emulator has its own version of this file.
#pragma once

#define MLCORE_DEVICE __device__ __forceinline__
#define MLCORE_NEVER_INLINE __noinline__

namespace mlcore::cuda {

// The block's shared memory, as the kernel's `Shared` type.
template <class Shared>
MLCORE_DEVICE Shared& shared() {
  extern __shared__ __align__(128) char memory[];
  return *reinterpret_cast<Shared*>(memory);
}

template <class Kernel, int Threads, int Resident>
__global__ void __launch_bounds__(Threads, Resident) entry(const __grid_constant__ Kernel kernel) {
  kernel();
}

}  // namespace mlcore::cuda
