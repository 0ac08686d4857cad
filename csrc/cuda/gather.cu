// Picking rows by index, and its gradient.
#include "cuda/fault.h"
#include "cuda/kernels.h"
#include "cuda/launch.h"
#include "cuda/quad.h"
#include "cuda/walk.h"

namespace mlcore::cuda {
namespace {

// The table's leading dimensions have one index operand each, all of one shape.
struct Lookup {
  Lookup(const Instruction& instruction, const Operand& table)
      : dims(instruction.operands.size() - 2),
        count(instruction.operands[2].size()),
        from_end(instruction.parameters[0]) {
    if (dims > Walk::kMostLoops) throw std::length_error("on the GPU, at most 12 arrays can index a tensor");
    for (int dim = 0; dim < table.rank(); ++dim) (dim < dims ? limits[dim] = 1 : width) *= table.shape[dim];
  }

  Lookup bound(const Instruction& instruction, const Frame& frame) const {
    Lookup lookup = *this;
    for (int dim = 0; dim < dims; ++dim)
      lookup.indices[dim] = frame.read<Index>(instruction.operands[2 + dim]);
    return lookup;
  }

  // Negative if an index is out of range, which is raised unless `fault` is null.
  MLCORE_DEVICE int row(uint32_t position, Fault* fault) const {
    int row = 0;
    for (int dim = 0; dim < dims; ++dim) {
      const Index index = indices[dim][position], limit = limits[dim],
                  at = index < 0 && from_end ? index + limit : index;
      if (at < 0 || at >= limit) {
        if (fault) raise(fault, Fault::index, index, limit);
        return -1;
      }
      row = row * limit + at;
    }
    return row;
  }

  int dims;
  uint32_t count;
  bool from_end;
  Index width = 1;  // of a row
  const Index* indices[Walk::kMostLoops] = {};
  Index limits[Walk::kMostLoops] = {};
};

// A thread moves a piece of 1, 4, 8 or 16 bytes.
struct Gather {
  Lookup lookup;
  const char* table;
  char* out;
  Fault* fault;
  int piece_bytes;  // 0 for empty rows, whose indices are still checked
  Divider pieces;

  template <class T>
  MLCORE_DEVICE void move(uint32_t from) const {
    reinterpret_cast<T*>(out)[item_number()] = reinterpret_cast<const T*>(table)[from];
  }

  MLCORE_DEVICE void operator()() const {
    uint32_t position = item_number();
    const uint32_t piece = pieces.split(position);
    const int row = position < lookup.count ? lookup.row(position, piece ? nullptr : fault) : -1;
    if (row < 0) return;
    const uint32_t from = row * pieces.divisor + piece;
    if (piece_bytes == 16) move<float4>(from);
    if (piece_bytes == 8) move<uint64_t>(from);
    if (piece_bytes == 4) move<uint32_t>(from);
    if (piece_bytes == 1) move<uint8_t>(from);
  }
};

// The gradient adds up each row's values in a fixed order, without atomics. So it first sorts keys that hold
// a row above a position.

MLCORE_DEVICE uint32_t count_below(const uint64_t* sorted, uint32_t count, uint64_t key) {
  uint32_t low = 0;
  while (low < count) {
    const uint32_t middle = low + (count - low) / 2;
    if (sorted[middle] < key)
      low = middle + 1;
    else
      count = middle;
  }
  return low;
}

struct SortWithinBlocks {
  struct Shared {
    uint64_t keys[kBlockThreads];
  };

  Lookup lookup;
  uint64_t* sorted;

  MLCORE_DEVICE void operator()() const {
    const uint32_t position = item_number();
    const bool is_inside = position < lookup.count;
    const uint64_t key =
        static_cast<uint64_t>(is_inside ? lookup.row(position, nullptr) : -1) << 32 | position;
    auto& keys = shared<Shared>().keys;
    keys[threadIdx.x] = key;
    __syncthreads();
    uint32_t rank = 0;
    for (uint64_t other : keys) rank += other < key;
    if (is_inside) sorted[blockIdx.x * kBlockThreads + rank] = key;
  }
};

// Each key finds its place among those of the neighbouring run.
struct MergeRuns {
  const uint64_t* from;
  uint64_t* to;
  uint32_t count, run;

  MLCORE_DEVICE void operator()() const {
    const uint32_t position = item_number();
    if (position >= count) return;
    const uint32_t own = position & ~(run - 1), other = own ^ run;
    const uint32_t below =
        other < count ? count_below(from + other, min(run, count - other), from[position]) : 0;
    to[min(own, other) + (position - own) + below] = from[position];
  }
};

struct AddRows {
  const uint64_t* sorted;
  const float* values;
  float* table;
  uint32_t count, size;
  Divider width;

  MLCORE_DEVICE void operator()() const {
    if (item_number() >= size) return;
    uint32_t row = item_number();
    const uint32_t column = width.split(row);
    float sum = 0;
    for (uint32_t i = count_below(sorted, count, uint64_t{row} << 32); i < count && sorted[i] >> 32 == row;
         ++i)
      sum += values[static_cast<uint32_t>(sorted[i]) * width.divisor + column];
    table[item_number()] = sum;
  }
};

}  // namespace

void gather(const Instruction& instruction, Schedule& schedule) {
  const Lookup lookup(instruction, instruction.operands[1]);
  if (lookup.count)
    schedule.add_check([=](const Frame& frame) {
      const Operand& table = instruction.operands[1];
      const char* const from = frame.read<char>(table);
      char* const to = frame.write<char>(instruction.operands[0]);
      const Index bytes = lookup.width * item_size(table.dtype);
      const int piece = !bytes                                                  ? 0
                        : bytes % 16 == 0 && is_aligned(from) && is_aligned(to) ? 16
                                                                                : item_size(table.dtype);
      const Divider pieces(piece ? bytes / piece : 1);
      return launch_each(Gather{lookup.bound(instruction, frame), from, to, frame.fault(), piece, pieces},
                         Index{lookup.count} * pieces.divisor);
    });
  if (schedule.is_last_check()) schedule_report({}, schedule);
}

void scatter_add(const Instruction& instruction, Schedule& schedule) {
  const Operand &table = instruction.operands[0], &values = instruction.operands[1];
  if (table.size() == 0) return;
  const Lookup lookup(instruction, table);
  const uint32_t count = lookup.count;
  Operand sorted = schedule.scratch<uint64_t>(count), spare = schedule.scratch<uint64_t>(count);
  if (count)
    schedule.add([=](const Frame& frame) {
      return launch_each(SortWithinBlocks{lookup.bound(instruction, frame), frame.write<uint64_t>(sorted)},
                         count);
    });
  for (uint32_t run = kBlockThreads; run < count; run *= 2, std::swap(sorted, spare))
    schedule.add([=](const Frame& frame) {
      return launch_each(MergeRuns{frame.read<uint64_t>(sorted), frame.write<uint64_t>(spare), count, run},
                         count);
    });
  schedule.add([=](const Frame& frame) {
    const uint32_t size = table.size();
    return launch_each(AddRows{frame.read<uint64_t>(sorted), frame.read(values), frame.write(table), count,
                               size, Divider(lookup.width)},
                       size);
  });
}

}  // namespace mlcore::cuda
