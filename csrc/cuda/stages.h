// Formulas, updates and channel sums that a block runs on a tile of values while that is in shared memory.
// The values are a matrix with a column for each channel.
#pragma once

#include "cuda/combine.h"
#include "cuda/formula.h"
#include "cuda/quad.h"
#include "cuda/schedule.h"

namespace mlcore::cuda {

struct Stage {
  // What an operand has one value for.
  enum Reach : uint8_t { tile, all, channel, position };
  static constexpr int kInputs = 4, kConstants = 7;

  Formula formula;
  uint8_t input_count, constant_count;
  bool is_aligned;
  Reach input_reach[kInputs], constant_reach[4];
  int size;  // of a flat job; or the rows of a sum's whole matrix
  const Fault* guard;
  float* out;  // optional: a formula's result also replaces the tile's values
  union {
    float* inputs[kInputs];  // which may differ from row to row
    struct {
      float* summed[2];
      TwoSums* partials;
    } sum;
  };
  const float* constants[kConstants];
};

Stage bind_stage(const Instruction& instruction, const Frame& frame);

struct StageList {
  static constexpr int kMost = 8;  // the compiler's longest epilogue, a bias and a store

  int count, channels, parts;
  Stage stages[kMost];
};

// What a kernel does with its values: adds the bias, runs the stages, and stores the result.
class Epilogue {
 public:
  // The bias and `out` are optional.
  Epilogue(const Operand& bias, std::vector<Instruction> stages, const Operand& out, Index channels);

  // Makes room for the sums of this many tiles for each channel.
  void reserve(Index parts, Schedule& schedule);
  StageList bind(const Frame& frame) const;
  // Adds up the tiles' sums in order. It follows the tasks that run the stages.
  void add_totals(Schedule& schedule) const;

  bool only_stores() const { return stages.size() == 1 && stages[0].kernel == "copy"; }

  std::vector<Instruction> stages;

 private:
  Stage bind(size_t i, const Frame& frame) const;

  Index channels_, parts_ = 1;
  std::vector<Operand> partials_;  // by stage
};

// Runs the epilogue on the sum of `count` matrices that lie end to end in `terms`.
void schedule_epilogue(Epilogue epilogue, const Operand& terms, Index count, Index rows, Index channels, Schedule& schedule);

struct Tile {
  float* values;
  int step, width;    // between rows; a power of two that holds the columns
  int rows, columns;  // that lie within the whole matrix
  const int* positions;  // of the rows in the whole matrix; if null, they are `position_step` apart
  int first_position, position_step, end_position;
  int first_channel, part;
  bool is_aligned;  // all positions and the first channel are multiples of four

  MLCORE_DEVICE int position(int row) const { return first_position + (positions ? positions[row] : row * position_step); }
};

// A thread's quad in one row of a tile.
struct Spot {
  float* values;
  int position, channel, count;
  bool is_aligned;

  MLCORE_DEVICE Spot() {}
  MLCORE_DEVICE Spot(const Tile& tile, const Stage& stage, int row, int column)
      : values(tile.values + row * tile.step + column),
        position(row < tile.rows ? tile.position(row) + column : tile.end_position),
        channel(tile.first_channel + column),
        count(min(tile.columns - column, tile.end_position - position)),
        is_aligned(tile.is_aligned && stage.is_aligned) {}

  MLCORE_DEVICE Quad read(const float* operand, Stage::Reach reach) const {
    if (count <= 0) return {};
    if (reach == Stage::tile) return load(values);
    if (reach == Stage::all) return splat(*operand);
    return load(operand + (reach == Stage::channel ? channel : position), count, is_aligned);
  }
  MLCORE_DEVICE void write(float* operand, Quad x) const { store(operand + position, x, count, is_aligned); }
};

template <formula::Momentum kind>
MLCORE_DEVICE Quad sgd_quad(Quad weight, Quad gradient, Quad& velocity, const Quad (&c)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) formula::sgd<kind>(weight[i], gradient[i], velocity[i], c[0][0], c[1][0], c[2][0]);
  return weight;
}

// A thread takes `Rows` quads at a time, so that their loads overlap. It meets no other thread's values.
template <int Threads, int Rows, bool has_channels = true>
MLCORE_DEVICE void run_formula(const Stage& stage, const Tile& tile) {
  const bool is_stopped = stage.guard && stage.guard->kind != Fault::none;
  const int quads = tile.width / 4, column = (threadIdx.x & (quads - 1)) * 4, shift = __ffs(quads) - 1;
  const int row_step = Threads >> shift;
  Quad c[4];
#pragma unroll
  for (int i = 0; i < 4; ++i)
    c[i] = i >= stage.constant_count ? Quad{} : has_channels ? Spot(tile, stage, 0, column).read(stage.constants[i], stage.constant_reach[i]) : splat(*stage.constants[i]);

  for (int first = threadIdx.x >> shift; first < tile.rows; first += Rows * row_step) {
    Spot spots[Rows];
    Quad x[Stage::kInputs][Rows] = {};
#pragma unroll
    for (int r = 0; r < Rows; ++r) spots[r] = Spot(tile, stage, first + r * row_step, column);
#pragma unroll
    for (int i = 0; i < Stage::kInputs; ++i) {
      if (i >= stage.input_count) break;
#pragma unroll
      for (int r = 0; r < Rows; ++r) x[i][r] = spots[r].read(stage.inputs[i], stage.input_reach[i]);
    }

    // The commonest are spelled out here, where they cost no call.
#define MLCORE_EACH_ROW(name, ...)                                      \
  case Formula::name:                                                   \
    _Pragma("unroll") for (int r = 0; r < Rows; ++r) {                  \
      [[maybe_unused]] const Quad a = x[0][r], b = x[1][r];             \
      x[0][r] = __VA_ARGS__;                                            \
    }                                                                   \
    break;
#define MLCORE_BY_LANE(name, ...) MLCORE_EACH_ROW(name, by_lane([](auto... v) { return formula::name(v...); }, __VA_ARGS__))
    switch (stage.formula) {
      MLCORE_EACH_ROW(copy, a)
      MLCORE_EACH_ROW(add, a + b)
      MLCORE_EACH_ROW(multiply, by_lane([](float u, float v) { return u * v; }, a, b))
      MLCORE_BY_LANE(relu, a)
      MLCORE_BY_LANE(relu_gradient, a, b)
      MLCORE_BY_LANE(normalise, a, c[0], c[1], c[2])
      MLCORE_BY_LANE(normalised_relu, a, c[0], c[1], c[2])
      MLCORE_BY_LANE(normalise_gradient, a, b, c[0], c[1], c[2], c[3])
      MLCORE_BY_LANE(normalised_relu_gradient, a, c[0], c[1], c[2], b)
      MLCORE_EACH_ROW(sgd, sgd_quad<formula::Momentum::none>(a, b, x[2][r], c))
      MLCORE_EACH_ROW(sgd_momentum, sgd_quad<formula::Momentum::plain>(a, b, x[2][r], c))
      MLCORE_EACH_ROW(sgd_nesterov, sgd_quad<formula::Momentum::nesterov>(a, b, x[2][r], c))
      default:
#pragma unroll
        for (int r = 0; r < Rows; ++r)
          if (spots[r].count > 0)
            x[0][r] = by_lane([&](auto... v) { return evaluate(stage.formula, v...); }, x[0][r], x[1][r], x[2][r], x[3][r]);
    }

    const bool has_velocity = stage.formula == Formula::sgd_momentum || stage.formula == Formula::sgd_nesterov;
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      if (spots[r].count <= 0 || is_stopped) continue;
      store(spots[r].values, x[0][r]);
      if (stage.out) spots[r].write(stage.out, x[0][r]);
      if (has_velocity) spots[r].write(stage.inputs[2], x[2][r]);
    }
  }
}

MLCORE_DEVICE void store_totals(const Stage& stage, TwoSums totals, int channel, int channels) {
  float* const out = stage.out + channel;
  if (stage.formula == Formula::moments) return formula::moments(totals.first, totals.second, stage.size, out, channels);
  out[0] = totals.first;
  if (stage.formula == Formula::centred_sums) out[channels] = totals.second;
}

// A thread sums part of one column in float32: x and x · (y - centre). For the moments both are taken around the
// first row, so a large mean costs no digits.
template <int Threads>
MLCORE_DEVICE void run_sum(const Stage& stage, const StageList& list, const Tile& tile, Exchange<Threads>& exchange) {
  const int column = threadIdx.x & (tile.width - 1), shift = __ffs(tile.width) - 1, channel = tile.first_channel + column;
  // Only a kernel without values of its own sums an operand, and its rows are evenly spaced.
  const bool is_own = stage.input_reach[0] == Stage::tile;
  const float* const first = (is_own ? tile.values : stage.sum.summed[0] + tile.first_position) + column;
  const int step = is_own ? tile.step : tile.position_step;
  TwoSums sums{};
  __syncthreads();
  if (column < tile.columns) {
    const bool is_centred = stage.formula == Formula::centred_sums;
    const float pivot = stage.formula == Formula::moments ? *first : 0;
    const float centre = is_centred ? stage.constants[0][channel] : 0;
    float plain = 0, weighted = 0;
    int count = 0;
#pragma unroll 4
    for (int row = threadIdx.x >> shift; row < tile.rows; row += Threads >> shift, ++count) {
      const float x = first[row * step] - pivot, y = load_if(is_centred, stage.sum.summed[1] + (tile.position(row) + column));
      plain += x;
      weighted += x * (is_centred ? y - centre : x);
    }
    sums.first = plain + count * double{pivot};
    sums.second = weighted + (is_centred ? 0 : pivot * (plain + sums.first));
  }
  sums = combine(sums, tile.width, Threads, exchange, Plus{});
  if (static_cast<int>(threadIdx.x) < tile.columns) {
    if (list.parts == 1) store_totals(stage, sums, channel, list.channels);
    else stage.sum.partials[static_cast<Index>(channel) * list.parts + tile.part] = sums;
  }
}

// The tile is at most half as wide as there are threads, so `combine` ends each sum with a barrier.
// `get_tile` is called for each stage, so that nothing need stay in registers between them.
template <int Threads, int Rows, class GetTile>
MLCORE_DEVICE void run_stages(const StageList& list, GetTile get_tile, Exchange<Threads>& exchange) {
  for (int i = 0; i < list.count; ++i) {
    const Tile tile = get_tile();
    const Stage& stage = list.stages[i];
    if (is_sum(stage.formula)) run_sum(stage, list, tile, exchange);
    else run_formula<Threads, Rows>(stage, tile);
  }
}

}  // namespace mlcore::cuda
