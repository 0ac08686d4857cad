// Optimizer updates. Spans: weight, gradient, the state, and then the settings, which are scalars.
#include "cpu/formula.h"
#include "cpu/vector_math.h"

namespace mlcore::cpu {
namespace {

using formula::Momentum;

// State: velocity, with momentum. Settings: rate, weight decay, momentum.
template <Momentum kind>
void sgd_loop(const Span* spans, Index vectors, Index lanes) {
  constexpr bool has_velocity = kind != Momentum::none;
  const Span weights = spans[0], gradients = spans[1],
             velocities = spans[2], *const settings = spans + 2 + has_velocity;
  const Vec rate = splat(*settings[0].data), decay = splat(*settings[1].data),
            momentum = splat(*settings[2].data);
  for_each_vector(vectors, lanes, [&](Index i, Index lanes) {
    Vec weight = load(weights.at(i), lanes), velocity = has_velocity ? load(velocities.at(i), lanes) : Vec{};
    formula::sgd<kind>(weight, load(gradients.at(i), lanes), velocity, rate, decay, momentum);
    store(weights.at(i), weight, lanes);
    if (has_velocity) store(velocities.at(i), velocity, lanes);
  });
}

}  // namespace

void sgd(const Span* spans, Index vectors, Index lanes) { sgd_loop<Momentum::none>(spans, vectors, lanes); }
void sgd_momentum(const Span* spans, Index vectors, Index lanes) {
  sgd_loop<Momentum::plain>(spans, vectors, lanes);
}
void sgd_nesterov(const Span* spans, Index vectors, Index lanes) {
  sgd_loop<Momentum::nesterov>(spans, vectors, lanes);
}

// State: mean, square, steps taken with this one. Settings: rate, 1 - beta1, 1 - beta2, epsilon, decay,
// shrink.
void adam(const Span* spans, Index vectors, Index lanes) {
  const Span weights = spans[0], gradients = spans[1], means = spans[2], squares = spans[3];
  const auto scalar = [&](int i) { return *spans[i].data; };
  const auto correction = [&](float gain) {
    return -std::expm1(scalar(4) * std::log1p(-gain));
  };  // 1 - beta^t
  const formula::AdamStep step{.rate = scalar(5) / correction(scalar(6)),
                               .correction = 1 / std::sqrt(correction(scalar(7))),
                               .mean_gain = scalar(6),
                               .square_gain = scalar(7),
                               .epsilon = scalar(8),
                               .decay = scalar(9),
                               .shrink = scalar(10)};
  for_each_vector(vectors, lanes, [&](Index i, Index lanes) {
    Vec weight = load(weights.at(i), lanes), mean = load(means.at(i), lanes),
        square = load(squares.at(i), lanes);
    formula::adam(weight, load(gradients.at(i), lanes), mean, square, step);
    store(weights.at(i), weight, lanes);
    store(means.at(i), mean, lanes);
    store(squares.at(i), square, lanes);
  });
}

}  // namespace mlcore::cpu
