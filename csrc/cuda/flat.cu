// Element-wise work on dense tensors, many jobs to a launch: all of a step's updates, or the dozen small
// formulas around a batch norm. A chain is a run of stages that the same blocks do in order.
#include <algorithm>

#include "cuda/kernels.h"
#include "cuda/stages.h"

namespace mlcore::cuda {
namespace {

constexpr int kFlatWidth = 4 * kBlockThreads, kFlatRows = 4, kFlatValues = kFlatRows * kFlatWidth;
constexpr int kFewStages = 12, kManyStages = 250;  // a kernel's arguments must fit in 32 KiB

MLCORE_DEVICE void run_adam(const Stage& stage, const Tile& tile) {
  if (stage.guard && stage.guard->kind != Fault::none) return;
  const auto step = formula::AdamStep::from([&](int i) { return *stage.constants[i]; });
  for (int row = 0; row < tile.rows; ++row) {
    const Spot spot(tile, stage, row, threadIdx.x * 4);
    Quad x[Stage::kInputs];
#pragma unroll
    for (int i = 0; i < Stage::kInputs; ++i) x[i] = spot.read(stage.inputs[i], stage.input_reach[i]);
#pragma unroll
    for (int lane = 0; lane < 4; ++lane) formula::adam(x[0][lane], x[1][lane], x[2][lane], x[3][lane], step);
    spot.write(stage.inputs[0], x[0]), spot.write(stage.inputs[2], x[2]), spot.write(stage.inputs[3], x[3]);
  }
}

template <int Capacity>
struct Flat {
  static constexpr int kResident = 3;
  struct Shared {
    alignas(16) float values[kFlatValues];
  };

  int chain_count;
  struct {
    int first_block, first_stage;
  } chains[Capacity + 1];
  Stage stages[Capacity];

  MLCORE_DEVICE void operator()() const {
    int chain = 0;
    for (int end = chain_count; end - chain > 1;) {
      const int middle = (chain + end) / 2;
      (chains[middle].first_block <= static_cast<int>(blockIdx.x) ? chain : end) = middle;
    }
    const int first = (blockIdx.x - chains[chain].first_block) * kFlatValues, end_stage = chains[chain + 1].first_stage;
    for (int i = chains[chain].first_stage; i < end_stage; ++i) {
      const Stage& stage = stages[i];
      const Tile tile{.values = shared<Shared>().values,
                      .step = kFlatWidth,
                      .width = kFlatWidth,
                      .rows = min(kFlatRows, (stage.size - first + kFlatWidth - 1) / kFlatWidth),
                      .columns = kFlatWidth,
                      .positions = nullptr,
                      .first_position = first,
                      .position_step = kFlatWidth,
                      .end_position = stage.size,
                      .first_channel = 0,
                      .part = 0,
                      .is_aligned = true};
      if (stage.formula == Formula::adam) {
        run_adam(stage, tile);
      } else if (stage.formula != Formula::add_integers) {
        run_formula<kBlockThreads, 2, false>(stage, tile);
      } else if (threadIdx.x == 0) {  // of single values, such as a batch norm's count
        const auto integer = [&](float* address) -> uint64_t& { return *reinterpret_cast<uint64_t*>(address); };
        integer(stage.out) = integer(stage.inputs[0]) + integer(stage.inputs[1]);
      }
      if (stage.out && i + 1 < end_stage) __syncthreads();  // the next job may read any of it
    }
  }
};

struct Chain {
  std::vector<FlatJob> jobs;
  Accesses accesses;
  size_t stage_count;
  Index blocks;

  void append(const Chain& other) {
    jobs.insert(jobs.end(), other.jobs.begin(), other.jobs.end());
    accesses.insert(accesses.end(), other.accesses.begin(), other.accesses.end());
    stage_count += other.stage_count;
  }
};
using Level = std::vector<Chain>;  // chains that don't touch one another's memory

template <int Capacity>
Launch launch_chains(const Level& chains, const Frame& frame) {
  Flat<Capacity> kernel{};
  int blocks = 0, count = 0;
  for (const Chain& chain : chains) {
    for (const FlatJob& job : chain.jobs)
      for (const Instruction& instruction : job.stages)
        (kernel.stages[count++] = bind_stage(instruction, frame)).size = job.size;
    kernel.chains[++kernel.chain_count] = {blocks += chain.blocks, count};
  }
  return launch(kernel, blocks);
}

// A job goes to the level after the last that it must wait for. But where it and all that it waits for there
// take one block each, they become one chain.
void place(Chain chain, std::vector<Level>& levels) {
  const auto is_free = [&](const Chain& other) { return !conflict(other.accesses, chain.accesses); };
  size_t level = levels.size();
  while (level > 0 && std::all_of(levels[level - 1].begin(), levels[level - 1].end(), is_free)) --level;
  if (level > 0) {
    Level& before = levels[level - 1];
    const auto awaited = std::stable_partition(before.begin(), before.end(), is_free);
    Chain joined{{}, {}, 0, chain.blocks};
    for (auto other = awaited; other != before.end(); ++other) joined.append(*other), joined.blocks = std::max(joined.blocks, other->blocks);
    joined.append(chain);
    if (joined.blocks == 1 && joined.stage_count <= kFewStages) {
      before.erase(awaited, before.end());
      return before.push_back(std::move(joined));
    }
  }
  if (level == levels.size()) levels.emplace_back();
  levels[level].push_back(std::move(chain));
}

}  // namespace

void schedule_flat_jobs(const std::vector<FlatJob>& jobs, Schedule& schedule) {
  std::vector<Level> levels;
  for (const FlatJob& job : jobs) {
    Accesses accesses = schedule.accesses_of([&](const Frame& frame) {
      for (const Instruction& stage : job.stages) bind_stage(stage, frame);
    });
    place({{job}, std::move(accesses), job.stages.size(), ceil_div(job.size, kFlatValues)}, levels);
  }
  for (const Level& level : levels)
    for (auto first = level.begin(), last = first; first != level.end(); first = last) {
      size_t count = 0;
      while (last != level.end() && count + last->stage_count <= kManyStages) count += last++->stage_count;
      const auto launcher = count <= kFewStages ? launch_chains<kFewStages> : launch_chains<kManyStages>;
      schedule.add([launcher, chains = Level(first, last)](const Frame& frame) { return launcher(chains, frame); });
    }
}

}  // namespace mlcore::cuda
