// The kernel that runs stages on a matrix whose values come from any source.
#pragma once

#include "cuda/stages.h"
#include "cuda/walk.h"

namespace mlcore::cuda {

// `source(row, channel, count, is_aligned)` gives a quad of the values, unless `source.is_empty()`.
template <class Source>
struct Staged {
  static constexpr int kResident = 2, kMostValues = 4096;
  struct Shared {
    alignas(16) float values[kMostValues];
    Exchange<> exchange;
  };

  Source source;
  int rows, height, width;  // the last two are a tile's
  Divider across;
  StageList list;

  MLCORE_DEVICE void operator()() const {
    uint32_t part = blockIdx.x;
    const int first_channel = across.split(part) * width, first_row = part * height, channels = list.channels;
    const Tile tile{.values = shared<Shared>().values,
                    .step = width,
                    .width = width,
                    .rows = min(height, rows - first_row),
                    .columns = min(width, channels - first_channel),
                    .positions = nullptr,
                    .first_position = first_row * channels + first_channel,
                    .position_step = channels,
                    .end_position = rows * channels,
                    .first_channel = first_channel,
                    .part = static_cast<int>(part),
                    .is_aligned = channels % 4 == 0};
    const int column = threadIdx.x * 4 & (width - 1), shift = __ffs(width) - 3;
    if (!source.is_empty() && column < tile.columns)
      for (int row = threadIdx.x >> shift; row < tile.rows; row += kBlockThreads >> shift)
        store(tile.values + row * width + column,
              source(first_row + row, first_channel + column, tile.columns - column, tile.is_aligned));
    run_stages<kBlockThreads, 2>(list, [&] { return tile; }, shared<Shared>().exchange);
  }
};

// `make_source(frame)` gives the source.
template <class MakeSource>
void schedule_staged(Epilogue epilogue, Index rows, Index channels, Schedule& schedule,
                     MakeSource make_source) {
  using Kernel = Staged<std::invoke_result_t<MakeSource, const Frame&>>;
  if (channels == 0) return;
  const int width = power_of_two(channels, 4, 128), least = 4 * kBlockThreads / width;
  const Index across = ceil_div(channels, width);
  const int height = power_of_two(rows * across / (2 * schedule.machine.multiprocessors), least,
                                  Kernel::kMostValues / width);
  const Index down = std::max<Index>(1, ceil_div(rows, height));
  epilogue.reserve(down, schedule);
  schedule.add([=](const Frame& frame) {
    return launch(Kernel{make_source(frame), static_cast<int>(rows), height, width, Divider(across),
                         epilogue.bind(frame)},
                  down * across);
  });
  epilogue.add_totals(schedule);
}

}  // namespace mlcore::cuda
