// The kernels that every back end has. An instruction of any other name is a formula, for `elementwise`.
#pragma once

#include <string_view>

// clang-format off
#define MLCORE_KERNELS(X) \
  X(matmul) X(conv2d) X(conv2d_input_gradient) X(conv2d_weight_gradient) \
  X(pool) X(pool_gradient) X(dropout_mask) X(normal_noise) X(warp) \
  X(stages) X(sum) X(extreme) X(assemble) X(gather) X(scatter_add) \
  X(softmax) X(cross_entropy) X(check_finite)
// clang-format on

#define MLCORE_DECLARE_KERNEL(name) Kernel name;
#define MLCORE_MATCH_KERNEL(name) \
  if (wanted == #name) return name;

// Declares them as functions of a back end's type `Kernel`, and finds them by name.
#define MLCORE_DECLARE_KERNELS                          \
  Kernel elementwise;                                   \
  MLCORE_KERNELS(MLCORE_DECLARE_KERNEL)                 \
  inline Kernel* find_kernel(std::string_view wanted) { \
    MLCORE_KERNELS(MLCORE_MATCH_KERNEL)                 \
    return elementwise;                                 \
  }
