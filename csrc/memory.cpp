#include "memory.h"

#include <algorithm>
#include <bit>
#include <new>

namespace mlcore {
namespace {

#ifdef MLCORE_SANITIZE
constexpr Index kLargestRecycled = -1;  // exact, fresh blocks let the sanitizer see every overrun
#else
constexpr Index kLargestRecycled = Index{1} << 30;
#endif
constexpr Index kIdleAllowance = 32 << 20;

// Eight sizes to each doubling, so that at most an eighth of a block is wasted.
Index size_class(Index bytes) {
  if (bytes > kLargestRecycled) return bytes;
  const Index step = std::max<Index>(64, std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return std::max(step, (bytes + step - 1) / step * step);
}

}  // namespace

Block Pool::allocate(Index bytes) {
  char* data = backend.allocate(bytes);
  if (!data) {
    release_idle();
    data = backend.allocate(bytes);
  }
  if (!data) throw std::bad_alloc();
  return {data, bytes};
}

void Pool::release_idle() {
  for (const auto& [capacity, blocks] : idle_)
    for (char* data : blocks) backend.release(data, capacity);
  idle_.clear();
  idle_bytes_ = 0;
  peak_bytes_ = live_bytes_;
}

Block Pool::take(Index bytes) {
  Block block{nullptr, size_class(bytes)};
  if (auto found = idle_.find(block.capacity); found != idle_.end() && !found->second.empty()) {
    block.data = found->second.back();
    found->second.pop_back();
    idle_bytes_ -= block.capacity;
  } else {
    // Far more idle memory than was ever in use at once means that sizes have moved on.
    if (idle_bytes_ > kIdleAllowance + 2 * peak_bytes_) release_idle();
    block = allocate(block.capacity);
  }
  live_bytes_ += block.capacity;
  peak_bytes_ = std::max(peak_bytes_, live_bytes_);
  return block;
}

void Pool::give_back(Block block) {
  live_bytes_ -= block.capacity;
  if (block.capacity > kLargestRecycled) return backend.release(block.data, block.capacity);
  idle_[block.capacity].push_back(block.data);
  idle_bytes_ += block.capacity;
}

Block Pool::take_arena(Index bytes) {
  if (!arenas_.empty()) {
    const Block arena = arenas_.back();
    arenas_.pop_back();
    if (arena.capacity >= bytes) return arena;
    backend.release(arena.data, arena.capacity);
  }
  return allocate(size_class(bytes));
}

void Pool::give_back_arena(Block arena) {
  if (arena.capacity > kLargestRecycled) return backend.release(arena.data, arena.capacity);
  arenas_.push_back(arena);
}

}  // namespace mlcore
