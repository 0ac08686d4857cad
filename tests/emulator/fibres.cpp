// A fibre starts through ucontext, and then switches by longjmp, which makes no system call.
#undef _FORTIFY_SOURCE  // it refuses a jump to another stack
#include "fibres.h"

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <string>

namespace emulator {
namespace {

constexpr int kWarp = 32, kStackBytes = (64 << 10) + 320;  // the odd size spreads the stacks over the cache

enum class State { ready, in_shuffle, at_barrier, done };

struct Fibre {
  jmp_buf place;
  std::unique_ptr<char[]> stack;
  State state;
  int shuffles;
  uint32_t offered[2];  // by the parity of the shuffle
};

Fibre fibres[kMostThreads];
jmp_buf scheduler;
Entry* current_entry;
const void* current_arguments;
const char* broken_rule;

__attribute__((noinline)) void yield(State state) {
  Fibre& fibre = fibres[threadIdx.x];
  fibre.state = state;
  if (!_setjmp(fibre.place)) _longjmp(scheduler, 1);
}

void serve() {
  for (;;) current_entry(current_arguments), yield(State::done);
}

__attribute__((noinline)) void resume(int thread) {
  threadIdx.x = thread;
  if (_setjmp(scheduler)) return;
  Fibre& fibre = fibres[threadIdx.x];
  if (fibre.stack) _longjmp(fibre.place, 1);
  static ucontext_t start;
  fibre.stack.reset(new char[kStackBytes]);
  getcontext(&start);
  start.uc_stack = {.ss_sp = fibre.stack.get(), .ss_flags = 0, .ss_size = kStackBytes};
  makecontext(&start, serve, 0);
  setcontext(&start);
}

int count_in(State state, int first, int end) {
  return std::count_if(fibres + first, fibres + end,
                       [&](const Fibre& fibre) { return fibre.state == state; });
}

void run_warp(int first, int end, bool backwards) {
  for (int shuffling = 1; shuffling && !broken_rule;) {
    for (int i = 0; i < end - first; ++i)
      if (const int thread = backwards ? end - 1 - i : first + i; fibres[thread].state != State::done)
        resume(thread);
    shuffling = count_in(State::in_shuffle, first, end);
    if (shuffling % kWarp) break_rule("only part of a warp came to a shuffle");
  }
}

}  // namespace

void run_block(Entry* entry, const void* arguments, int threads, bool backwards) {
  current_entry = entry, current_arguments = arguments, broken_rule = nullptr;
  for (int i = 0; i < threads; ++i) fibres[i].state = State::ready, fibres[i].shuffles = 0;
  const int warps = (threads + kWarp - 1) / kWarp;
  for (int waiting = 1; waiting && !broken_rule;) {
    for (int i = 0; i < warps; ++i) {
      const int first = (backwards ? warps - 1 - i : i) * kWarp;
      run_warp(first, std::min(threads, first + kWarp), backwards);
    }
    waiting = count_in(State::at_barrier, 0, threads);
    if (waiting % threads) break_rule("only part of a block came to a barrier");
  }
  if (!broken_rule) return;
  for (Fibre& fibre : fibres) fibre.stack = nullptr;
  throw std::runtime_error(std::string("CUDA failed: ") + broken_rule);
}

void wait_for_block() { yield(State::at_barrier); }

uint32_t swap_within_warp(uint32_t value, int flipped_bits) {
  const int thread = threadIdx.x, parity = fibres[thread].shuffles++ % 2;
  fibres[thread].offered[parity] = value;
  yield(State::in_shuffle);
  return fibres[thread ^ flipped_bits].offered[parity];
}

void break_rule(const char* which) { broken_rule = broken_rule ? broken_rule : which; }

}  // namespace emulator
