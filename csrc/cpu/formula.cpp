#include "cpu/formula.h"

#include <stdexcept>

#include "cpu/vector_math.h"

namespace mlcore::cpu {
namespace {

template <auto formula, size_t... I>
__attribute__((flatten)) void over_vectors(const Span* spans, Index vectors, Index lanes) {
  const Span out = spans[0], in[] = {spans[I + 1]...};
  for_each_vector(vectors, lanes, [&](Index i, Index lanes) {
    store(out.at(i), formula(load(in[I].at(i), lanes)...), lanes);
  });
}

template <auto formula, size_t... I>
void over_integers(const SpanOf<int64_t>* spans, Index vectors, Index lanes) {
  for (Index i = 0; i < vectors; ++i)
    for (Index lane = 0; lane < lanes; ++lane) spans[0].at(i)[lane] = formula(spans[I + 1].at(i)[lane]...);
}

template <auto formula>
constexpr Loop* unary = over_vectors<formula, 0>;
template <auto formula>
constexpr Loop* binary = over_vectors<formula, 0, 1>;
template <auto formula>
constexpr Loop* ternary = over_vectors<formula, 0, 1, 2>;

// Integers wrap around, as in NumPy and PyTorch.
template <auto operation>
constexpr Formula arithmetic(std::string_view name) {
  return {name, binary<operation>, 2,
          over_integers<[](uint64_t a, uint64_t b) { return static_cast<int64_t>(operation(a, b)); }, 0, 1>};
}

template <auto test>
constexpr Formula comparison(std::string_view name) {
  return {name, binary<[](Vec a, Vec b) { return test(a, b) ? splat(1) : Vec{}; }>, 8,
          over_integers<test, 0, 1>};
}

// For functions that are rare in networks, and hard to get right for every argument: the C library's.
template <auto function, class... Vecs>
Vec by_lane(Vecs... arguments) {
  Vec result{};
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = function(arguments[lane]...);
  return result;
}

constexpr auto choose = [](auto condition, auto a, auto b) { return condition != 0 ? a : b; };

constexpr Formula kFormulas[] = {
    arithmetic<[](auto a, auto b) { return a + b; }>("add"),
    arithmetic<[](auto a, auto b) { return a - b; }>("subtract"),
    arithmetic<[](auto a, auto b) { return a * b; }>("multiply"),
    {"divide", binary<[](Vec a, Vec b) { return a / b; }>, 5},
    {"power", binary<by_lane<::powf, Vec, Vec>>, 30 * kLanes},
    comparison<[](auto a, auto b) { return a == b; }>("equal"),
    comparison<[](auto a, auto b) { return a != b; }>("not_equal"),
    comparison<[](auto a, auto b) { return a < b; }>("less"),
    comparison<[](auto a, auto b) { return a <= b; }>("less_equal"),
    {"where", ternary<choose>, 8, over_integers<choose, 0, 1, 2>},
    {"abs", unary<[](Vec x) { return abs(x); }>, 2},
    {"abs_gradient", binary<formula::abs_gradient<Vec>>, 3},
    {"exp", unary<[](Vec x) { return exp(x); }>, 6},
    {"log", unary<[](Vec x) { return log(x); }>, 10},
    {"sqrt", unary<[](Vec x) { return sqrt(x); }>, 9},
    {"sin", unary<by_lane<::sinf, Vec>>, 20 * kLanes},
    {"cos", unary<by_lane<::cosf, Vec>>, 20 * kLanes},
    {"relu", unary<formula::relu<Vec>>, 2},
    {"relu_gradient", binary<formula::relu_gradient<Vec>>, 3},
    {"leaky_relu", binary<formula::leaky_relu<Vec>>, 2},
    {"leaky_relu_gradient", ternary<formula::leaky_relu_gradient<Vec>>, 3},
    {"sigmoid", unary<formula::sigmoid<Vec>>, 8},
    {"sigmoid_gradient", binary<formula::sigmoid_gradient<Vec>>, 3},
    {"tanh", unary<formula::tanh<Vec>>, 9},
    {"tanh_gradient", binary<formula::tanh_gradient<Vec>>, 3},
    {"silu", unary<formula::silu<Vec>>, 8},
    {"silu_gradient", binary<formula::silu_gradient<Vec>>, 10},
    {"gelu", unary<formula::gelu<Vec>>, 10},
    {"gelu_gradient", binary<formula::gelu_gradient<Vec>>, 16},
    {"softplus", unary<formula::softplus<Vec>>, 24},
    {"inverse_deviation", binary<formula::inverse_deviation<Vec>>, 14},
    {"blend", over_vectors<formula::blend<Vec>, 0, 1, 2, 3>, 3},
    {"normalise", over_vectors<formula::normalise<Vec>, 0, 1, 2, 3>, 3},
    {"normalise_gradient", over_vectors<formula::normalise_gradient<Vec>, 0, 1, 2, 3, 4, 5>, 4},
    {"normalised_relu", over_vectors<formula::normalised_relu<Vec>, 0, 1, 2, 3>, 3},
    {"normalised_relu_gradient", over_vectors<formula::normalised_relu_gradient<Vec>, 0, 1, 2, 3, 4>, 4},
    {"sgd", sgd, 4},
    {"sgd_momentum", sgd_momentum, 6},
    {"sgd_nesterov", sgd_nesterov, 6},
    {"adam", adam, 16},
};

}  // namespace

const Formula& find_formula(std::string_view name) {
  for (const Formula& formula : kFormulas)
    if (formula.name == name) return formula;
  throw std::invalid_argument("there is no CPU kernel called " + std::string(name));
}

}  // namespace mlcore::cpu
