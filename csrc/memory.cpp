#include "memory.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace mlcore {
namespace {

constexpr Index kIdleAllowance = 32 << 20;

}  // namespace

Pool::Pool(Backend& backend, std::string device)
    : backend(backend),
      device(std::move(device)),
      largest_recycled_(backend.allows_recycling() ? Index{1} << (is_host() ? 30 : 40) : -1) {}

// Eight sizes to each doubling, so that at most an eighth of a block is wasted.
Index Pool::size_class(Index bytes) const {
  if (bytes > largest_recycled_) return bytes;
  const Index step = std::max<Index>(64, std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return std::max(step, round_up(bytes, step));
}

Block Pool::allocate(Index bytes) {
  char* data = backend.allocate(bytes);
  if (!data) {
    release_idle();
    data = backend.allocate(bytes);
  }
  if (!data) throw OutOfMemory(device, bytes);
  return {data, bytes};
}

void Pool::release_idle() {
  for (const auto& [capacity, blocks] : idle_)
    for (char* data : blocks) backend.release(data, capacity);
  for (Block arena : arenas_) backend.release(arena.data, arena.capacity);
  idle_.clear();
  arenas_.clear();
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
  if (block.capacity > largest_recycled_) return backend.release(block.data, block.capacity);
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
  if (arena.capacity > largest_recycled_) return backend.release(arena.data, arena.capacity);
  arenas_.push_back(arena);
}

void Storage::move_to(Pool& other) {
  if (&other == pool) return;
  Storage moved(other, bytes);
  if (pool->is_host()) {
    other.backend.upload(moved.block.data, block.data, bytes);
  } else {
    pool->backend.copy(moved.block.data, block.data, bytes);
  }
  std::swap(pool, moved.pool);
  std::swap(block, moved.block);
}

}  // namespace mlcore
