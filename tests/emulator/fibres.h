// A block of CUDA threads, as fibres on the calling thread.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

constexpr int kMostThreads = 1024, kMostSharedBytes = 100 << 10;

struct Coordinate {
  uint32_t x;
};

inline Coordinate threadIdx, blockIdx;
inline char* shared_memory;

using Entry = void(const void* arguments);

// Each warp runs as far as it can before the next one starts, so a missing barrier shows in one order or the
// other. Throws if the threads break one of CUDA's rules.
void run_block(Entry* entry, const void* arguments, int threads, bool backwards);

void wait_for_block();
uint32_t swap_within_warp(uint32_t value, int flipped_bits);
void break_rule(const char* which);

inline void check_alignment(const void* address, size_t bytes) {
  const volatile uintptr_t bits = reinterpret_cast<uintptr_t>(address);  // or its type would vouch for it
  if (bits % bytes) break_rule("misaligned address");
}

}  // namespace emulator
