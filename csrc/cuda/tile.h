// The one kernel behind every product. A block owns a tile of the result, and steps through the depth. While
// a core multiplies one step's panels in shared memory, the next step's are on their way through registers,
// and the places of the step after that are being worked out.
#pragma once

#include "cuda/product.h"
#include "cuda/stages.h"

namespace mlcore::cuda {

struct TileArguments {
  static constexpr int kMostPieces = 4;

  Divider column_tiles, row_tiles, splits;
  int first_row_tile[kMostPieces];  // of each piece
  int first_part, parts_in_repeat;  // for the sums
  int split_size;                   // between the results of the depth's splits
  int repeat_step, repeat_channels;
  bool is_aligned;
  Piece pieces[kMostPieces];
  StageList list;
  Walk a_repeats, b_repeats;
};

// A kernel that is compiled, and what it costs.
struct Tiling {
  int rows, columns, depth, resident;
  Precision precision;
  Launch (*launch)(const TileArguments&, Index blocks);
  int shared_bytes;
};

std::vector<Tiling> float_tilings(), tensor_tilings();

struct alignas(16) StoredPlace {
  uint32_t offset, row, column;
  MLCORE_DEVICE void operator=(Place place) {
    *reinterpret_cast<uint4*>(this) = make_uint4(place.offset, place.row, place.column, 0);
  }
};

// Moves a panel of `Side` × `Core::kDepth` elements, a quad at a time along whichever way is contiguous.
template <class Core, int Side>
class PanelLoader {
  static constexpr int kDepth = Core::kDepth, kThreads = Core::kThreads;
  static constexpr int kCount = (Side * kDepth / 4 + kThreads - 1) / kThreads;

  // A thread's quads start at the same element of lines that are kApart apart. Along the depth, a warp takes
  // four quads from each of eight lines, which transpose without bank conflicts.
  template <bool along_depth>
  struct Share {
    static constexpr int kQuads = (along_depth ? kDepth : Side) / 4, kLines = along_depth ? Side : kDepth;
    static constexpr int kTogether = along_depth && kQuads > 4 ? 4 : kQuads, kApart = kThreads / kQuads;

    const int start = 4 * (threadIdx.x % kTogether + threadIdx.x / (kTogether * kApart) * kTogether);
    const int line = threadIdx.x / kTogether % kApart;
    const bool is_idle = kApart > kLines&& line >= kLines;
  };

 public:
  MLCORE_DEVICE void fetch(const Factor& factor, const StoredPlace* side, const StoredPlace* depth) {
    if (factor.runs_along_depth)
      fetch(factor, depth, side, Share<true>{});
    else
      fetch(factor, side, depth, Share<false>{});
  }

  MLCORE_DEVICE void put(const Factor& factor, typename Core::Element* panel) const {
    if (factor.runs_along_depth) {
      const Share<true> share;
      if (share.is_idle) return;
#pragma unroll
      for (int i = 0; i < kCount; ++i)
#pragma unroll
        for (int lane = 0; lane < 4; ++lane)
          panel[Core::offset(Side, share.start) + Core::offset(Side, lane) + share.line + i * share.kApart] =
              Core::rounded(quads_[i][lane]);
    } else {
      const Share<false> share;
      if (share.is_idle) return;
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        Core::put(panel + Core::offset(Side, share.line + i * share.kApart) + share.start, quads_[i]);
    }
  }

 private:
  template <class OwnShare>
  MLCORE_DEVICE void fetch(const Factor& factor, const StoredPlace* along, const StoredPlace* lines,
                           OwnShare share) {
    if (share.is_idle) return;
    const float* const data = factor.data;
    const uint32_t height = factor.height, width = factor.width;
    const auto is_inside = [&](uint4 a, uint4 b) { return a.y + b.y < height && a.z + b.z < width; };
    const auto read = [](const StoredPlace& place) { return *reinterpret_cast<const uint4*>(&place); };
    if (factor.has_quads) {
      const uint4 start = read(along[share.start]);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const uint4 line = read(lines[share.line + i * share.kApart]);
        quads_[i] = load(or_zeros(is_inside(start, line), data + (start.x + line.x)));
      }
    } else {
#pragma unroll
      for (int lane = 0; lane < 4; ++lane) {
        const uint4 start = read(along[share.start + lane]);
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          const uint4 line = read(lines[share.line + i * share.kApart]);
          quads_[i][lane] = *or_zeros(is_inside(start, line), data + (start.x + line.x));
        }
      }
    }
  }

  Quad quads_[kCount];
};

// A core multiplies panels that hold element (i, k) at offset(side, k) + i. If it has several slices, each
// takes a part of every step's depth, and leaves a tile of its own.
template <class Core>
struct TileKernel : TileArguments {
  static constexpr int kThreads = Core::kThreads, kResident = Core::kResident;
  static constexpr int kRows = Core::kRows, kColumns = Core::kColumns, kDepth = Core::kDepth;
  static constexpr int kStep = kColumns + 4;  // between the tile's rows
  static_assert(kThreads >= 2 * kColumns && kThreads >= 2 * kDepth);

  struct Shared {
    union {
      struct {
        alignas(128) typename Core::Element a[2][Core::offset(kRows, kDepth)];
        alignas(128) typename Core::Element b[2][Core::offset(kColumns, kDepth)];
        StoredPlace rows[kRows], columns[kColumns], depth[2][2 * kDepth];  // the last is for a, and then b
      } panels;
      struct {
        float values[Core::kSlices][kRows * kStep];
        Exchange<kThreads> exchange;
      } result;
    };
    int positions[kRows];
    struct {
      int rows, columns, first_position, first_channel, part;
    } extent;  // of the tile, kept out of the registers while the core needs them all
  };

  MLCORE_DEVICE void operator()() const {
    if constexpr (Core::kIsAvailable) {
      uint32_t repeat = blockIdx.x;
      const int first_column = column_tiles.split(repeat) * kColumns, row_tile = row_tiles.split(repeat),
                split = splits.split(repeat);
      int number = 0;
#pragma unroll
      for (int i = 1; i < kMostPieces; ++i) number += row_tile >= first_row_tile[i];
      const Piece& piece = pieces[number];
      const int first_row = (row_tile - first_row_tile[number]) * kRows;

      Shared& memory = shared<Shared>();
      for (int i = threadIdx.x; i < kRows; i += kThreads) {
        memory.panels.rows[i] = piece.a.side.at(first_row + i, a_repeats.offset(repeat));
        memory.positions[i] = piece.rows.at(first_row + i).offset;
      }
      if (const int i = kThreads - 1 - threadIdx.x; i < kColumns)
        memory.panels.columns[i] = piece.b.side.at(first_column + i, b_repeats.offset(repeat));
      if (threadIdx.x == kThreads / 2)
        memory.extent = {min(kRows, static_cast<int>(piece.rows.count) - first_row),
                         min(kColumns, static_cast<int>(piece.b.side.count) - first_column),
                         static_cast<int>(split * split_size + repeat * repeat_step + first_column),
                         static_cast<int>(repeat * repeat_channels + first_column),
                         static_cast<int>(first_part + repeat * parts_in_repeat + row_tile)};
      multiply(piece, split);

      if constexpr (Core::kSlices > 1) add_slices();
      constexpr int kQuadsEach = kRows * kColumns / 4 / kThreads;
      run_stages<kThreads, kQuadsEach >= 8   ? 4
                           : kQuadsEach >= 2 ? 2
                                             : 1>(list, [&] { return tile(); }, memory.result.exchange);
    }
  }

  MLCORE_DEVICE Tile tile() const {
    Shared& memory = shared<Shared>();
    return {.values = memory.result.values[0],
            .step = kStep,
            .width = kColumns,
            .rows = memory.extent.rows,
            .columns = memory.extent.columns,
            .positions = memory.positions,
            .first_position = memory.extent.first_position,
            .position_step = 0,
            .end_position = INT32_MAX,
            .first_channel = memory.extent.first_channel,
            .part = memory.extent.part,
            .is_aligned = is_aligned};
  }

  // Leaves the tile in shared memory.
  MLCORE_DEVICE void multiply(const Piece& piece, int split) const {
    auto& panels = shared<Shared>().panels;
    uint32_t steps = (piece.a.depth.count + kDepth - 1) / kDepth;
    const int longer = splits.split(steps);  // the first splits take one step more
    const int first = split * steps + min(split, longer), count = steps + (split < longer);
    const auto locate = [&](int step) {
      constexpr int kApart = kDepth < kWarp ? kWarp : kDepth;  // so that a warp reads only one axis
      const int which = threadIdx.x / kApart, k = threadIdx.x % kApart;
      if (which < 2 && k < kDepth)
        panels.depth[step & 1][which * kDepth + k] =
            (which ? piece.b : piece.a).depth.at((first + step) * kDepth + k);
    };

    Core core;
    PanelLoader<Core, kRows> a_loader;
    PanelLoader<Core, kColumns> b_loader;
    locate(0);
    __syncthreads();
    for (int next = 0; next <= count; ++next) {
      if (next < count) {
        a_loader.fetch(piece.a, panels.rows, panels.depth[next & 1]);
        b_loader.fetch(piece.b, panels.columns, panels.depth[next & 1] + kDepth);
      }
      if (next + 1 < count) locate(next + 1);
      if (next > 0) core.multiply(panels.a[~next & 1], panels.b[~next & 1]);
      if (next < count) a_loader.put(piece.a, panels.a[next & 1]), b_loader.put(piece.b, panels.b[next & 1]);
      __syncthreads();
    }
    core.store(shared<Shared>().result.values[0], kStep);
    __syncthreads();
  }

  // Each thread adds up the quads that it will run the stages on.
  MLCORE_DEVICE void add_slices() const {
    auto& values = shared<Shared>().result.values;
    for (int i = threadIdx.x * 4; i < kRows * kColumns; i += kThreads * 4) {
      const int at = i / kColumns * kStep + i % kColumns;
      Quad sum = load(values[0] + at);
#pragma unroll
      for (int slice = 1; slice < Core::kSlices; ++slice) sum = sum + load(values[slice] + at);
      store(values[0] + at, sum);
    }
  }
};

template <class Core>
Tiling tiling(Precision precision) {
  using Kernel = TileKernel<Core>;
  return {Core::kRows,
          Core::kColumns,
          Core::kDepth,
          Core::kResident,
          precision,
          [](const TileArguments& arguments, Index blocks) { return launch(Kernel{arguments}, blocks); },
          sizeof(typename Kernel::Shared)};
}

}  // namespace mlcore::cuda
