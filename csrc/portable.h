// Marks the functions that both the CPU's and the GPU's kernels call.
#pragma once

#ifdef __CUDACC__
#define MLCORE_PORTABLE __host__ __device__
#else
#define MLCORE_PORTABLE
#endif
