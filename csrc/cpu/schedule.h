// What a CPU kernel is: a function that turns an instruction into phases. A phase is cut into parts when
// the plan is made, so its result doesn't depend on how many threads turn up to run them.
#pragma once

#include <algorithm>
#include <functional>

#include "plan.h"

namespace mlcore::cpu {

struct Range {
  Index begin, end;
  Index size() const { return end - begin; }
};

struct Part {
  Index index, count;
  // This part's even share of [0, total), cut at multiples of `step`.
  Range of(Index total, Index step = 1) const {
    if (count == 1) return {0, total};  // spares small kernels the divisions
    const Index units = ceil_div(total, step);
    return {std::min(total, units * index / count * step),
            std::min(total, units * (index + 1) / count * step)};
  }
  Range of(Range range, Index step = 1) const {
    const Range share = of(range.size(), step);
    return {range.begin + share.begin, range.begin + share.end};
  }
};

// Room in a frame's scratch memory, which lasts for one instruction.
template <class T>
struct Scratch {
  Index offset = 0;
  bool shared = false;
};

// The memory of one run, as one thread sees it.
struct Frame {
  char* const* slots;
  char *shared, *local;
  Fault* fault;  // set it only from a phase of one part

  template <class T = float>
  T* at(const Operand& operand) const {
    return operand ? reinterpret_cast<T*>(slots[operand.slot] + operand.offset) : nullptr;
  }
  template <class T>
  T* at(Scratch<T> scratch) const {
    return reinterpret_cast<T*>((scratch.shared ? shared : local) + scratch.offset);
  }
};

struct Phase {
  Index instruction, parts;
  std::function<void(const Frame&, Part)> run;
};

class Schedule {
 public:
  explicit Schedule(int threads, bool allows_winograd = true)
      : threads(threads), allows_winograd(allows_winograd) {}

  // How many parts, up to `most`, a phase of about this many cycles is worth.
  Index split(double phase_cycles, Index most) {
    constexpr double kCyclesPerPart = 7000;  // below this, the barrier and the moved cache lines cost more
    cycles += phase_cycles;
    const double worthwhile = std::min<double>(threads, phase_cycles / kCyclesPerPart);
    return std::max<Index>(1, std::min(most, static_cast<Index>(worthwhile)));
  }

  static constexpr Index kMostTurns = 8;  // parts for each thread

  // Cores differ in speed, by design or because they are shared, so a long phase gets spare parts: a thread
  // that is done takes some from the others. This is about how long such a phase lasts.
  static double duration(Index parts, Index team, double part_cycles) {
    constexpr double kSlowerBy = 0.15, kCyclesToStart = 5000;  // a part begins with nothing prefetched
    return (ceil_div(parts, team) + (team > 1 ? kSlowerBy : 0)) * (part_cycles + kCyclesToStart);
  }

  // `split`, with spare parts, for work that costs the same however it is cut.
  Index split_finely(double phase_cycles, Index most) {
    const Index team = split(phase_cycles, most);
    Index parts = team;
    while (2 * parts <= std::min(most, kMostTurns * team) &&
           duration(2 * parts, team, phase_cycles / (2 * parts)) <
               duration(parts, team, phase_cycles / parts))
      parts *= 2;
    return parts;
  }

  // Every part of a phase ends before any part of the next one starts.
  void add(Index parts, std::function<void(const Frame&, Part)> run) {
    phases.push_back({instruction_, parts, std::move(run)});
  }

  // Scratch that all parts see, and scratch that is a part's own while it runs.
  template <class T = float>
  Scratch<T> shared(Index count) {
    return {reserve(shared_used_, shared_bytes, count * sizeof(T)), true};
  }
  template <class T = float>
  Scratch<T> local(Index count) {
    return {reserve(local_used_, local_bytes, count * sizeof(T)), false};
  }

  void next_instruction() { ++instruction_, shared_used_ = local_used_ = 0; }

  int threads;
  bool allows_winograd;
  std::vector<Phase> phases;
  double cycles = 0;
  Index shared_bytes = 0, local_bytes = 0;

 private:
  static Index reserve(Index& used, Index& most, Index bytes) {
    const Index offset = used;
    used += round_up(bytes, 64);
    most = std::max(most, used);
    return offset;
  }

  Index instruction_ = -1, shared_used_ = 0, local_used_ = 0;
};

// All that an instruction set's library exports.
struct KernelTable {
  void (*schedule)(const Instruction&, Schedule&);
  double (*multiply_adds)(Index rounds);  // keeps the arithmetic units full; returns the FLOPs done
};

}  // namespace mlcore::cpu
