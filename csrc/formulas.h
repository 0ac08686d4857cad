// Element-wise formulas, for any type T with arithmetic, comparisons and `?:`. A back end includes this
// after it has defined `exp`, `exp2`, `expm1`, `log`, `sqrt` and `abs` for its T.
// A gradient takes the saved output y where that is enough, so that the input x need not be kept.
#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>

#include "portable.h"

namespace mlcore::formula {

template <class T>
MLCORE_PORTABLE T abs_gradient(T x, T dy) {
  return x > 0.0f ? dy : (x < 0.0f ? -dy : T{});
}

template <class T>
MLCORE_PORTABLE T relu(T x) {
  return x < 0.0f ? T{} : x;  // NaN fails the comparison, and so passes through
}

template <class T>
MLCORE_PORTABLE T relu_gradient(T y, T dy) {
  return y <= 0.0f ? T{} : dy;
}

template <class T>
MLCORE_PORTABLE T leaky_relu(T x, T slope) {
  return x > 0.0f ? x : x * slope;
}

template <class T>
MLCORE_PORTABLE T leaky_relu_gradient(T x, T dy, T slope) {
  return x > 0.0f ? dy : dy * slope;
}

template <class T>
MLCORE_PORTABLE T sigmoid(T x) {
  return 1.0f / (1.0f + exp(-x));
}

template <class T>
MLCORE_PORTABLE T sigmoid_gradient(T y, T dy) {
  return dy * y * (1.0f - y);
}

template <class T>
MLCORE_PORTABLE T tanh(T x) {
  const T grown = expm1(x > 10.0f ? T{} + 20.0f : x + x);  // tanh(10) rounds to 1
  return grown / (grown + 2.0f);
}

template <class T>
MLCORE_PORTABLE T tanh_gradient(T y, T dy) {
  return dy * (1.0f - y * y);
}

template <class T>
MLCORE_PORTABLE T silu(T x) {
  return x / (1.0f + exp(-x));
}

template <class T>
MLCORE_PORTABLE T silu_gradient(T x, T dy) {
  const T s = sigmoid(x);
  return dy * s * (1.0f + x * (1.0f - s));
}

// |x|, up to where the normal distribution's tail rounds to 0.
template <class T>
MLCORE_PORTABLE T tail_distance(T x) {
  return abs(x) < 12.0f ? abs(x) : T{} + 12.0f;
}

// The chance that a normal variable exceeds that distance. Its logarithm is a polynomial, fitted so that both
// the chance and its product with the distance are within 4e-8.
template <class T>
MLCORE_PORTABLE T normal_tail(T distance) {
  T p = -1.25217423e-6f * distance + 2.13333969e-5f;
  for (float c : {-1.05496081e-4f, -3.17473663e-4f, 7.27697276e-3f, -5.26254885e-2f, -0.459172875f,
                  -1.15110826f, -1.0f})
    p = p * distance + c;
  return exp2(p);
}

template <class T>
MLCORE_PORTABLE T gelu(T x) {
  const T distance = tail_distance(x);
  return relu(x) - distance * normal_tail(distance);
}

template <class T>
MLCORE_PORTABLE T gelu_gradient(T x, T dy) {
  const T tail = normal_tail(tail_distance(x));
  return dy * ((x < 0.0f ? tail : 1.0f - tail) + x * exp(-0.5f * x * x) * 0.39894228f);  // 1 / sqrt(2 pi)
}

// log(1 + exp(x)). The last factor undoes the rounding of 1 + small.
template <class T>
MLCORE_PORTABLE T softplus(T x) {
  const T small = exp(-abs(x)), sum = 1.0f + small;
  return relu(x) + (sum == 1.0f ? small : log(sum) * (small / (sum - 1.0f)));
}

// Batch norm. The mean is subtracted first, so a large one costs no digits.
template <class T>
MLCORE_PORTABLE T inverse_deviation(T variance, T epsilon) {
  return 1.0f / sqrt(variance + epsilon);
}

template <class T>
MLCORE_PORTABLE T blend(T running, T latest, T kept, T taken) {
  return kept * running + taken * latest;
}

template <class T>
MLCORE_PORTABLE T normalise(T x, T mean, T scale, T shift) {
  return (x - mean) * scale + shift;
}

// `tilt` and `drift` are what reaches x through the batch's own variance and mean.
template <class T>
MLCORE_PORTABLE T normalise_gradient(T dy, T x, T mean, T scale, T tilt, T drift) {
  return (dy + normalise(x, mean, tilt, drift)) * scale;
}

template <class T>
MLCORE_PORTABLE T normalised_relu(T x, T mean, T scale, T shift) {
  return relu(normalise(x, mean, scale, shift));
}

template <class T>
MLCORE_PORTABLE T normalised_relu_gradient(T x, T mean, T scale, T shift, T dy) {
  return relu_gradient(normalise(x, mean, scale, shift), dy);
}

// One step of SGD. `velocity` is not touched without momentum.
enum class Momentum { none, plain, nesterov };

template <Momentum kind, class T>
MLCORE_PORTABLE void sgd(T& weight, T gradient, T& velocity, T rate, T decay, T momentum) {
  gradient += decay * weight;
  if constexpr (kind != Momentum::none) {
    velocity = momentum * velocity + gradient;
    gradient = kind == Momentum::nesterov ? gradient + momentum * velocity : velocity;
  }
  weight -= rate * gradient;
}

struct AdamStep {
  float rate;                    // over the mean's bias correction
  float correction;              // 1 / sqrt(the square's bias correction)
  float mean_gain, square_gain;  // 1 - beta: float32 keeps these to more digits than the betas
  float epsilon;
  float decay;   // Adam: added to the gradient
  float shrink;  // AdamW: scales the weight

  // setting(i) gives: the steps taken with this one, rate, 1 - beta1, 1 - beta2, epsilon, decay, shrink.
  template <class Setting>
  MLCORE_PORTABLE static AdamStep from(Setting setting) {
    const auto correction = [&](float gain) { return -expm1f(setting(0) * log1pf(-gain)); };  // 1 - beta^t
    return {setting(1) / correction(setting(2)),
            1 / sqrtf(correction(setting(3))),
            setting(2),
            setting(3),
            setting(4),
            setting(5),
            setting(6)};
  }
};

template <class T>
MLCORE_PORTABLE void adam(T& weight, T gradient, T& mean, T& square, const AdamStep& step) {
  gradient += step.decay * weight;
  mean += step.mean_gain * (gradient - mean);
  square += step.square_gain * (gradient * gradient - square);
  weight = weight * step.shrink - step.rate * mean / (sqrt(square) * step.correction + step.epsilon);
}

// From sum(x) and sum(x²), to out[0] and out[step].
MLCORE_PORTABLE inline void moments(double sum, double squares, int64_t rows, float* out, int64_t step) {
  const double mean = sum / rows, variance = squares / rows - mean * mean;
  out[0] = mean, out[step] = variance < 0 ? 0 : variance;
}

}  // namespace mlcore::formula
