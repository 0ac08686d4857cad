// Element-wise formulas, for any type T with arithmetic, comparisons and `?:`. A back end includes this
// after it has defined `exp`, `expm1`, `log`, `sqrt` and `abs` for its T.
// A gradient takes the saved output y where that is enough, so that the input x need not be kept.
#pragma once

namespace mlcore::formula {

template <class T>
T abs_gradient(T x, T dy) {
  return x > 0.0f ? dy : (x < 0.0f ? -dy : T{});
}

template <class T>
T relu(T x) {
  return x < 0.0f ? T{} : x;  // NaN fails the comparison, and so passes through
}

template <class T>
T relu_gradient(T y, T dy) {
  return y <= 0.0f ? T{} : dy;
}

template <class T>
T leaky_relu(T x, T slope) {
  return x > 0.0f ? x : x * slope;
}

template <class T>
T leaky_relu_gradient(T x, T dy, T slope) {
  return x > 0.0f ? dy : dy * slope;
}

template <class T>
T sigmoid(T x) {
  return 1.0f / (1.0f + exp(-x));
}

template <class T>
T sigmoid_gradient(T y, T dy) {
  return dy * y * (1.0f - y);
}

template <class T>
T tanh(T x) {
  const T grown = expm1(x > 10.0f ? T{} + 20.0f : x + x);  // tanh(10) rounds to 1
  return grown / (grown + 2.0f);
}

template <class T>
T tanh_gradient(T y, T dy) {
  return dy * (1.0f - y * y);
}

template <class T>
T silu(T x) {
  return x / (1.0f + exp(-x));
}

template <class T>
T silu_gradient(T x, T dy) {
  const T s = sigmoid(x);
  return dy * s * (1.0f + x * (1.0f - s));
}

// The normal distribution function, given bell = exp(-x²/2). Its tail over the bell is a polynomial in t,
// fitted to a relative error of 1.3e-7.
template <class T>
T normal_cdf(T x, T bell) {
  const T t = 1.0f / (1.0f + 0.3f * abs(x));
  T p = 0.0359319256f * t - 0.158276726f;
  for (float c : {0.20820775f, -0.0553948138f, 0.129469672f, 0.0996373607f, 0.120798378f, 0.119626389f})
    p = p * t + c;
  const T tail = bell * t * p;
  return x < 0.0f ? tail : 1.0f - tail;
}

template <class T>
T gelu(T x) {
  return x * normal_cdf(x, exp(-0.5f * x * x));
}

template <class T>
T gelu_gradient(T x, T dy) {
  const T bell = exp(-0.5f * x * x);
  return dy * (normal_cdf(x, bell) + x * bell * 0.39894228f);  // 1 / sqrt(2 pi)
}

// log(1 + exp(x)). The last factor undoes the rounding of 1 + small.
template <class T>
T softplus(T x) {
  const T small = exp(-abs(x)), sum = 1.0f + small;
  return relu(x) + (sum == 1.0f ? small : log(sum) * (small / (sum - 1.0f)));
}

// One step of SGD. `velocity` is not touched without momentum.
enum class Momentum { none, plain, nesterov };

template <Momentum kind, class T>
void sgd(T& weight, T gradient, T& velocity, T rate, T decay, T momentum) {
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
};

template <class T>
void adam(T& weight, T gradient, T& mean, T& square, const AdamStep& step) {
  gradient += step.decay * weight;
  mean += step.mean_gain * (gradient - mean);
  square += step.square_gain * (gradient * gradient - square);
  weight = weight * step.shrink - step.rate * mean / (sqrt(square) * step.correction + step.epsilon);
}

}  // namespace mlcore::formula
