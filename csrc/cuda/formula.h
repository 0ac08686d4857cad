// The formulas by name and number, so that one kernel can run any of them.
#pragma once

#include <stdexcept>
#include <string_view>

#include "cuda/intrinsics.h"
#include "formulas.h"

namespace mlcore::cuda {

// Of the inputs a, b, c and d.
#define MLCORE_FORMULAS(X)                                      \
  X(add, a + b)                                                 \
  X(subtract, a - b)                                            \
  X(multiply, a* b)                                             \
  X(divide, a / b)                                              \
  X(power, powf(a, b))                                          \
  X(equal, a == b)                                              \
  X(not_equal, a != b)                                          \
  X(less, a < b)                                                \
  X(less_equal, a <= b)                                         \
  X(where, a != 0 ? b : c)                                      \
  X(abs, fabsf(a))                                              \
  X(abs_gradient, formula::abs_gradient(a, b))                  \
  X(exp, expf(a))                                               \
  X(log, logf(a))                                               \
  X(sqrt, sqrtf(a))                                             \
  X(sin, sinf(a))                                               \
  X(cos, cosf(a))                                               \
  X(relu, formula::relu(a))                                     \
  X(relu_gradient, formula::relu_gradient(a, b))                \
  X(leaky_relu, formula::leaky_relu(a, b))                      \
  X(leaky_relu_gradient, formula::leaky_relu_gradient(a, b, c)) \
  X(sigmoid, formula::sigmoid(a))                               \
  X(sigmoid_gradient, formula::sigmoid_gradient(a, b))          \
  X(tanh, formula::tanh(a))                                     \
  X(tanh_gradient, formula::tanh_gradient(a, b))                \
  X(silu, formula::silu(a))                                     \
  X(silu_gradient, formula::silu_gradient(a, b))                \
  X(gelu, formula::gelu(a))                                     \
  X(gelu_gradient, formula::gelu_gradient(a, b))                \
  X(softplus, formula::softplus(a))                             \
  X(inverse_deviation, formula::inverse_deviation(a, b))        \
  X(blend, formula::blend(a, b, c, d))

// These run only as stages. The sums by channel come last.
// clang-format off
#define MLCORE_STAGES(X) \
  X(copy) X(add_integers) \
  X(normalise) X(normalise_gradient) X(normalised_relu) X(normalised_relu_gradient) \
  X(sgd) X(sgd_momentum) X(sgd_nesterov) X(adam) \
  X(sum) X(centred_sums) X(moments)
// clang-format on

#define MLCORE_ENUMERATOR(name, ...) name,
enum class Formula : uint8_t { MLCORE_FORMULAS(MLCORE_ENUMERATOR) MLCORE_STAGES(MLCORE_ENUMERATOR) };

inline Formula find_formula(std::string_view name) {
#define MLCORE_NAME(name, ...) #name,
  constexpr std::string_view kNames[] = {MLCORE_FORMULAS(MLCORE_NAME) MLCORE_STAGES(MLCORE_NAME)};
  for (const std::string_view& known : kNames)
    if (known == name) return static_cast<Formula>(&known - kNames);
  throw std::invalid_argument("there is no CUDA kernel called " + std::string(name));
}

MLCORE_PORTABLE inline bool is_sum(Formula formula) { return formula >= Formula::sum; }

// A real call: a copy of all this for each value in a thread's hands would swamp the instruction cache.
[[maybe_unused]] static __device__ MLCORE_NEVER_INLINE float evaluate(Formula which, float a, float b,
                                                                      float c, float d) {
#define MLCORE_CASE(name, value) \
  case Formula::name:            \
    return value;
  switch (which) {
    MLCORE_FORMULAS(MLCORE_CASE)
    default:
      return a;
  }
}

}  // namespace mlcore::cuda
