// 3x3 convolution by Winograd's method. A band of tiles goes through its transform, 36 products on the tile
// core and the transform back while it stays in cache. With V from the patches, U from the weights and M from
// the outputs, a correlation is M = V U in each of the 36 planes, and the weight gradient is U = Vᵀ M.
#include "cpu/conv.h"
#include "cpu/winograd_transforms.h"

namespace mlcore::cpu {
namespace {

constexpr Index kTile = 4, kPlanes = 36, kChunk = 128;

// 36 matrices of one shape. Transforms write them column by column of the 6x6 square.
struct Planes {
  Planes(Index rows, Index columns)
      : width(round_up(columns, kLanes)),
        step(round_up(rows * width, 32) + 16) {}  // odd cache lines: no set fills up
  Index size() const { return kPlanes * step; }

  Index width, step;
};

MLCORE_INLINE auto to_planes(float* to, Index step) {
  return [=](Index, Index, Vec value) mutable {
    store(to, value);
    to += step;
    asm("" : "+r"(to));  // or the compiler keeps 36 offsets on the stack
  };
}

// Reading them in order transposes the square.
MLCORE_INLINE auto from_planes(const float* from, Index step) {
  return [=](Index, Index) mutable {
    const Vec value = load(from);
    from += step;
    asm("" : "+r"(from));
    return value;
  };
}

MLCORE_INLINE auto from_patch_rows(const float* row, Index down, Index across) {
  return [=](Index, Index j) mutable {
    const Vec value = load(row + j * across);
    if (j == kTile + 1) {
      row += down;
      asm("" : "+r"(row));
    }
    return value;
  };
}

ConvAxis tiled(ConvAxis axis) {
  return {axis.inputs, ceil_div(axis.outputs, kTile), kTile + 2, kTile, axis.padding, 1};
}

// Few channels, as in a first layer, would spend more on transforms than they save, and lose precision too.
bool suits(ConvAxis down, ConvAxis across, Index images, Index groups, Index ins, Index outs,
           const Schedule& schedule) {
  const auto is_plain = [](ConvAxis axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const double tiles = images * tiled(down).outputs * tiled(across).outputs,
               pixels = images * down.outputs * across.outputs;
  constexpr double kWeightCost = 6;  // transforming the weights costs as much as this many tiles
  return schedule.allows_winograd && is_plain(down) && is_plain(across) && groups == 1 &&
         std::min(ins, outs) >= 8 && 1.3 * kPlanes * (tiles + kWeightCost) < 9 * pixels;
}

// What both kernels work in, cut so that it stays in cache. Small weights are kept whole in their transformed
// form. Large ones are transformed a chunk of inputs at a time, and a band needs more tiles to pay for that.
struct Workspace {
  Workspace(Index ins, Index outs, ConvAxis across)
      : keeps_weights(ins * outs <= kChunk * kChunk),
        ins(ins),
        chunks(keeps_weights ? 1 : ceil_div(ins, kChunk)),
        tiles_across(tiled(across).outputs),
        best_tiles(!keeps_weights          ? 64
                   : ins + outs <= 32      ? 48
                   : ins * outs <= 64 * 64 ? 24
                                           : 32) {}

  Index best_band() const { return (best_tiles + tiles_across / 2) / tiles_across; }
  Range chunk(Index i) const { return Part{i, chunks}.of(ins, kLanes); }

  double cycles(Index rows, Index outs) const {
    const double tiles = rows * tiles_across, in_vectors = ceil_div(ins, kLanes),
                 out_vectors = ceil_div(outs, kLanes);
    const double passes = keeps_weights ? 1 : ceil_div(rows, std::max<Index>(1, best_band()));
    return kPlanes * multiply_cycles(tiles, outs, ins) +
           150 * (tiles * (in_vectors + out_vectors) + passes * ins * out_vectors);
  }

  void reserve(Index rows, Index outs, Schedule& schedule) {
    const Index tiles = rows * tiles_across;
    v = Planes(tiles, ceil_div(ins, chunks)), u = Planes(v.width, std::min(kPanel, outs)),
    m = Planes(tiles, u.width);
    tile_offsets = schedule.local<Index>(tiles);
    v_room = schedule.local(chunks * v.size());
    u_room = schedule.local((keeps_weights ? ceil_div(outs, kPanel) : 1) * u.size());
    m_room = schedule.local(m.size());
  }

  float* v_of(const Frame& frame, Index chunk) const { return frame.at(v_room) + chunk * v.size(); }
  float* u_of(const Frame& frame, Index panel) const {
    return frame.at(u_room) + (keeps_weights ? panel * u.size() : 0);
  }

  // V[chunk][plane][tile][channel]. Returns the number of tiles.
  Index transform_patches(const Frame& frame, const Patches& patches, const Band& band) const {
    const Index down = patches.tap(1, 0), across = patches.tap(0, 1), tiles = band.rows.size() * tiles_across,
                step = v.step;
    const Index* const offsets = frame.at(tile_offsets);
    patches.pixel_offsets(band.rows, frame.at(tile_offsets));
    for (Index i = 0; i < chunks; ++i) {
      const Range channels = chunk(i);
      float* to = v_of(frame, i);
      for (Index tile = 0; tile < tiles; ++tile, to += v.width)
        for (Index c = 0; c < channels.size(); c += kLanes) {
          const float* const patch = band.patches + offsets[tile] + channels.begin + c;
          transform<6, 6, from_patch>(from_patch_rows(patch, down, across), to_planes(to + c, step));
        }
    }
    return tiles;
  }

  bool keeps_weights;
  Index ins, chunks, tiles_across, best_tiles;
  Planes v{0, 0}, u{0, 0}, m{0, 0};
  Scratch<Index> tile_offsets;
  Scratch<float> v_room, u_room, m_room;
};

class WinogradCorrelator : public Correlator {
 public:
  WinogradCorrelator(const Correlation& c, Schedule& schedule)
      : Correlator(c, {c.in, tiled(c.down), tiled(c.across), schedule, true}, c.outs),
        w_(c.ins, c.outs, c.across) {
    height = kTile, best_band = w_.best_band();
  }

  double cycles(Index rows, Index outs) const override { return w_.cycles(rows, outs); }

  void reserve(Index rows, Index outs, Schedule& schedule) override {
    w_.reserve(rows, outs, schedule);
    v_rows_ = multiples(rows * w_.tiles_across, w_.v.width),
    m_rows_ = multiples(rows * w_.tiles_across, w_.m.width);
  }

 private:
  void compute(const Frame& frame, const Band& band) const override {
    const Index tiles = w_.transform_patches(frame, patches, band);
    const Panels panels(band.columns);
    for (Index i = 0; i < panels.count; ++i) {
      for (Index chunk = 0; chunk < w_.chunks; ++chunk) {
        if (band.is_first || !w_.keeps_weights)
          transform_weights(frame, w_.chunk(chunk), panels[i], w_.u_of(frame, i));
        Prefetcher next_weights(band.prefetcher);
        if (const Index next = i * w_.chunks + chunk + 1; !w_.keeps_weights)
          prefetch_weights(frame, w_.chunk(next % w_.chunks), panels[next / w_.chunks % panels.count],
                           next_weights);
        multiply({.a = w_.v_of(frame, chunk),
                  .a_rows = v_rows_.data(),
                  .a_pitch = w_.v.width,
                  .length = w_.chunk(chunk).size(),
                  .b = w_.u_of(frame, i),
                  .b_step = w_.u.width,
                  .c = frame.at(w_.m_room),
                  .c_rows = m_rows_.data(),
                  .columns = round_up(panels[i].size(), kLanes),
                  .accumulate = chunk > 0,
                  .prefetcher = &next_weights},
                 tiles, {kPlanes, w_.v.step, w_.u.step, w_.m.step, !w_.keeps_weights});
      }
      write_outputs(frame, band.rows, panels[i]);
    }
  }

  void prefetch_weights(const Frame& frame, Range ins, Range outs, Prefetcher& prefetcher) const {
    for (Index tap = 0; tap < 9; ++tap)
      prefetcher.add(tap_weights(frame, c_, tap / 3, tap % 3).from(ins.begin, outs.begin), ins.size(),
                     outs.size());
  }

  // U[plane][in][out], a square of channels at a time.
  void transform_weights(const Frame& frame, Range ins, Range outs, float* u) const {
    alignas(64) float taps[3][3][kLanes][kLanes];
    for (Index in = ins.begin; in < ins.end; in += kLanes)
      for (Index out = outs.begin; out < outs.end; out += kLanes) {
        const Index rows = std::min(kLanes, ins.end - in), columns = std::min(kLanes, outs.end - out);
        for (Index i = 0; i < 3; ++i)
          for (Index j = 0; j < 3; ++j)
            pack_matrix(tap_weights(frame, c_, i, j).from(in, out), rows, columns, taps[i][j][0], kLanes);
        float* const corner = u + (in - ins.begin) * w_.u.width + out - outs.begin;
        for (Index row = 0; row < rows; ++row)
          transform<3, 6, from_kernel>([&](Index i, Index j) { return load(taps[i][j][row]); },
                                       to_planes(corner + row * w_.u.width, w_.u.step));
      }
  }

  void write_outputs(const Frame& frame, Range rows, Range outs) const {
    const Index across = c_.outs, down = c_.across.outputs * c_.outs, step = w_.m.step;
    const float *m = frame.at(w_.m_room), *const biases = c_.bias ? frame.at(c_.bias) + outs.begin : nullptr;
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Range results = rows_under({row, row + 1}, c_.down.outputs, kTile);
      float* corner = frame.at(c_.out) + result_offset(results.begin) + outs.begin;
      for (Index width = c_.across.outputs; width > 0;
           width -= kTile, corner += kTile * across, m += w_.m.width)
        for_vectors(outs.size(), [&](Index c, Index lanes) {
          const Vec bias = biases ? load(biases + c, lanes) : Vec{};
          transform<6, 4, to_outputs>(from_planes(m + c, step), [&](Index j, Index i, Vec y) {
            if (i < results.size() && j < width) store(corner + c + i * down + j * across, y + bias, lanes);
          });
        });
    }
  }

  Workspace w_;
  Indices v_rows_, m_rows_;
};

class WinogradWeightGradient : public WeightGradient {
 public:
  WinogradWeightGradient(const WeightProduct& p, Schedule& schedule)
      : WeightGradient(p, {p.x, tiled(p.down), tiled(p.across), schedule, true}, p.filters),
        w_(p.channels, p.filters, p.across) {
    height = kTile, best_band = w_.best_band();
  }

  double cycles(Index rows, Index filters) const override { return w_.cycles(rows, filters); }

  void reserve(Index rows, Index filters, Schedule& schedule) override {
    w_.reserve(rows, filters, schedule);
    v_columns_ = multiples(w_.v.width, 1), u_rows_ = multiples(w_.v.width, w_.u.width);
  }

 private:
  void accumulate(const Frame& frame, const Band& band, float* sums) const override {
    const Index tiles = w_.transform_patches(frame, patches, band);
    const bool keeps = w_.keeps_weights;
    const Panels panels(band.columns);
    for (Index i = 0; i < panels.count; ++i) {
      transform_slopes(frame, band.rows, panels[i]);
      for (Index chunk = 0; chunk < w_.chunks; ++chunk) {
        const Range channels = w_.chunk(chunk);
        Prefetcher its_sums(band.prefetcher);
        for (Index tap = 0; tap < 9 && !keeps; ++tap)
          its_sums.add(sums + (tap * p_.channels + channels.begin) * p_.filters + panels[i].begin,
                       panels[i].size(), channels.size(), p_.filters);
        multiply({.a = w_.v_of(frame, chunk),
                  .a_rows = v_columns_.data(),
                  .a_pitch = 1,
                  .a_step = w_.v.width,
                  .length = tiles,
                  .b = frame.at(w_.m_room),
                  .b_step = w_.m.width,
                  .c = w_.u_of(frame, i),
                  .c_rows = u_rows_.data(),
                  .columns = round_up(panels[i].size(), kLanes),
                  .accumulate = keeps && !band.is_first,
                  .prefetcher = &its_sums},
                 channels.size(), {kPlanes, w_.v.step, w_.m.step, w_.u.step, !keeps});
        if (band.is_last || !keeps)
          write_weights(w_.u_of(frame, i), channels, panels[i], !keeps && !band.is_first, sums);
      }
    }
  }

  // M[plane][tile][filter]
  void transform_slopes(const Frame& frame, Range rows, Range filters) const {
    const Index across = p_.filters, down = p_.across.outputs * across, step = w_.m.step;
    float* m = frame.at(w_.m_room);
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Range slopes = rows_under({row, row + 1}, p_.down.outputs, kTile);
      const float* corner = frame.at(p_.dy) + slopes.begin * down + filters.begin;
      for (Index width = p_.across.outputs; width > 0;
           width -= kTile, corner += kTile * across, m += w_.m.width)
        for_vectors(filters.size(), [&](Index c, Index lanes) {
          const auto read = [&](Index i, Index j) {
            return i < slopes.size() && j < width ? load(corner + c + i * down + j * across, lanes) : Vec{};
          };
          transform<4, 6, from_outputs>(read, to_planes(m + c, step));
        });
    }
  }

  void write_weights(const float* u, Range channels, Range filters, bool adds, float* sums) const {
    const Index tap_step = p_.channels * p_.filters, step = w_.u.step;
    for (Index channel = channels.begin; channel < channels.end; ++channel, u += w_.u.width) {
      float* const row = sums + channel * p_.filters + filters.begin;
      for (Index c = 0; c < filters.size(); c += kLanes) {
        const Index lanes = std::min(kLanes, filters.size() - c);
        transform<6, 3, to_kernel>(from_planes(u + c, step), [&](Index j, Index i, Vec slope) {
          float* const sum = row + c + (3 * i + j) * tap_step;
          store(sum, adds ? slope + load(sum, lanes) : slope, lanes);
        });
      }
    }
  }

  Workspace w_;
  Indices v_columns_, u_rows_;
};

}  // namespace

std::shared_ptr<Correlator> winograd_correlator(const Correlation& c, Schedule& schedule) {
  if (c.down.result_step * c.across.result_step > 1 ||
      !suits(c.down, c.across, c.images, c.groups, c.ins, c.outs, schedule))
    return nullptr;
  return std::make_shared<WinogradCorrelator>(c, schedule);
}

std::shared_ptr<WeightGradient> winograd_weight_gradient(const WeightProduct& p, Schedule& schedule) {
  if (!suits(p.down, p.across, p.images, p.groups, p.channels, p.filters, schedule)) return nullptr;
  return std::make_shared<WinogradWeightGradient>(p, schedule);
}

}  // namespace mlcore::cpu
