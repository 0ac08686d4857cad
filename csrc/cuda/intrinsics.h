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

// Loads from global memory that give 0 unless they are wanted. Written as `?:`, they become branches, and the
// next load waits.
MLCORE_DEVICE float load_if(bool is_wanted, const float* from) {
  float x = 0;
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.f32 %0, [%1]; }" : "+f"(x) : "l"(from), "r"(int{is_wanted}));
  return x;
}

MLCORE_DEVICE float4 load_quad_if(bool is_wanted, const float* from) {
  float4 x{};
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.v4.f32 {%0, %1, %2, %3}, [%4]; }"
      : "+f"(x.x), "+f"(x.y), "+f"(x.z), "+f"(x.w) : "l"(from), "r"(int{is_wanted}));
  return x;
}

// From Hopper on, a kernel in a graph may start while those before it still run. It must call this before it
// touches global memory, and that lets the next one start in turn.
MLCORE_DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

template <class Kernel, int Threads, int Resident>
__global__ void __launch_bounds__(Threads, Resident) entry(const __grid_constant__ Kernel kernel) {
  if constexpr (!requires { Kernel::kAwaitsByItself; }) await_earlier_kernels();
  kernel();
}

}  // namespace mlcore::cuda
