#include "cpu/team.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <thread>
#include <utility>

#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace mlcore::cpu {
namespace {

int chosen_threads = 0;
int cpu_quota = INT_MAX;

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // subnormal results and operands
uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
void relax() { _mm_pause(); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24;
uint64_t float_mode() {
  uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void relax() { asm volatile("yield"); }
#else
constexpr uint64_t kFlushBits = 0;
uint64_t float_mode() { return 0; }
void set_float_mode(uint64_t) {}
void relax() {}
#endif

// Spins briefly and then yields, so that a thread that has no core of its own still gets to arrive.
class Barrier {
 public:
  // `goal` is the number of arrivals since the start that opens this barrier.
  void wait(Index goal) {
    arrivals_.fetch_add(1, std::memory_order_acq_rel);
    for (int spins = 0; arrivals_.load(std::memory_order_acquire) < goal;)
      spins < 1000 ? (++spins, relax()) : std::this_thread::yield();
  }

 private:
  alignas(64) std::atomic<Index> arrivals_ = 0;
};

// A thread's share of a phase's parts. It takes them from the front, and threads that are done take from the
// back.
class alignas(64) Queue {
 public:
  // The state needs no reset between phases: what an earlier phase left counts as nothing taken.
  bool take(uint32_t phase, Range share, bool from_front, Index& part) {
    State seen = state_.load(std::memory_order_relaxed), next;
    do {
      next = seen.phase == phase ? seen : State{phase, 0, 0};
      if (next.front + next.back >= share.size()) return false;
      part = from_front ? share.begin + next.front++ : share.end - ++next.back;
    } while (!state_.compare_exchange_weak(seen, next, std::memory_order_relaxed));
    return true;
  }

 private:
  struct alignas(8) State {
    uint32_t phase;
    uint16_t front, back;
  };
  std::atomic<State> state_{};
};

using Clock = std::chrono::steady_clock;

Clock::duration lap(Clock::time_point& start) {
  const Clock::time_point now = Clock::now();
  return now - std::exchange(start, now);
}

struct Run {
  const Schedule& schedule;
  char* const* slots;
  char* scratch;
  double* seconds;
  Fault fault = {};
  Barrier barrier = {};
  std::vector<Queue> queues = std::vector<Queue>(schedule.threads > 1 ? schedule.threads : 0);

  void run_parts(const Phase& phase, const Frame& frame, int thread, int team) {
    if (team == 1 || phase.parts <= team) {
      for (Index part = thread; part < phase.parts; part += team) phase.run(frame, {part, phase.parts});
      return;
    }
    const auto number = static_cast<uint32_t>(&phase - schedule.phases.data());
    for (int i = 0; i < team; ++i) {
      const int owner = (thread + i) % team;
      for (Index part; queues[owner].take(number, Part{owner, team}.of(phase.parts), i == 0, part);)
        phase.run(frame, {part, phase.parts});
    }
  }

  void work(int thread, int team) {
    const uint64_t mode = float_mode();
    set_float_mode(mode | kFlushBits);
    const Frame frame{slots, scratch, scratch + schedule.shared_bytes + thread * schedule.local_bytes,
                      &fault};
    Index earlier_parts = 0, goal = 0;
    Clock::time_point start = seconds ? Clock::now() : Clock::time_point{};
    for (const Phase& phase : schedule.phases) {
      // Phases of one part all fall to thread 0, which needs no barrier between them.
      if (team > 1 && earlier_parts > 0 && earlier_parts + phase.parts > 2) barrier.wait(goal += team);
      earlier_parts = phase.parts;
      if (thread < phase.parts && fault.kind == Fault::none) run_parts(phase, frame, thread, team);
      if (!seconds) continue;
      if (team > 1) barrier.wait(goal += team);
      if (thread == 0) seconds[phase.instruction] += std::chrono::duration<double>(lap(start)).count();
    }
    set_float_mode(mode);
  }
};

#ifdef _OPENMP
// A forked child has none of the pool's threads, and libgomp would wait for them for ever.
[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif

}  // namespace

int set_thread_count(int count) { return std::exchange(chosen_threads, count); }
void set_cpu_quota(int cores) { cpu_quota = cores; }

#ifdef _OPENMP
bool has_openmp() { return true; }
int thread_count() { return chosen_threads ? chosen_threads : std::min(omp_get_max_threads(), cpu_quota); }
#else
bool has_openmp() { return false; }
int thread_count() { return 1; }
#endif

Fault run_phases(const Schedule& schedule, char* const* slots, char* scratch, double* seconds) {
  Run run{schedule, slots, scratch, seconds};
#ifdef _OPENMP
  if (schedule.threads > 1) {
#pragma omp parallel num_threads(schedule.threads)
    run.work(omp_get_thread_num(), omp_get_num_threads());
    return run.fault;
  }
#endif
  run.work(0, 1);
  return run.fault;
}

}  // namespace mlcore::cpu
