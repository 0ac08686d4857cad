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

// State: mean and square. The settings are those of AdamStep.
void adam(const Span* spans, Index vectors, Index lanes) {
  const Span weights = spans[0], gradients = spans[1], means = spans[2], squares = spans[3];
  const auto step = formula::AdamStep::from([&](int i) { return *spans[4 + i].data; });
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
