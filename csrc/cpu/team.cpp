#include "cpu/team.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <thread>
#include <utility>

#include "cpu/crowding.h"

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
[[maybe_unused]] bool has_lost_pool = false;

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

// Counts the parts that are done. A thread waits only before a phase that it has a part in, so a small phase
// costs no more on many threads than on few.
class Progress {
 public:
  void add(Index parts) { done_.fetch_add(parts, std::memory_order_release); }

  // Spins briefly and then yields, so that a thread that has no core of its own still gets to work. Returns
  // how long it yielded for.
  Clock::duration wait(Index goal) const {
    for (int spins = 0; spins < 1000; ++spins, relax())
      if (has_reached(goal)) return {};
    const Clock::time_point start = Clock::now();
    while (!has_reached(goal)) std::this_thread::yield();
    return Clock::now() - start;
  }

 private:
  bool has_reached(Index goal) const { return done_.load(std::memory_order_acquire) >= goal; }

  alignas(64) std::atomic<Index> done_ = 0;
};

// A thread's share of a phase's parts. It takes them from the front, and threads that are done take from the
// back.
class alignas(64) Queue {
 public:
  // The state needs no reset between phases: what an earlier phase left counts as nothing taken. A thread
  // that comes late finds a later phase's.
  bool take(uint32_t phase, Range share, bool from_front, Index& part) {
    State seen = state_.load(std::memory_order_relaxed), next;
    do {
      next = seen.phase == phase ? seen : State{phase, 0, 0};
      if (seen.phase > phase || next.front + next.back >= share.size()) return false;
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
  Progress progress = {};
  std::vector<Queue> queues = std::vector<Queue>(schedule.threads > 1 ? schedule.threads : 0);

  // Returns how many this thread took.
  Index run_parts(const Phase& phase, const Frame& frame, int thread, int team) {
    Index count = 0;
    const auto run = [&](Index part) {
      if (fault.kind == Fault::none) phase.run(frame, {part, phase.parts});
      ++count;
    };
    if (team == 1 || phase.parts <= team) {
      for (Index part = thread; part < phase.parts; part += team) run(part);
      return count;
    }
    const auto number = static_cast<uint32_t>(&phase - schedule.phases.data());
    for (int i = 0; i < team; ++i) {
      const int owner = (thread + i) % team;
      for (Index part; queues[owner].take(number, Part{owner, team}.of(phase.parts), i == 0, part);)
        run(part);
    }
    return count;
  }

  // Returns how long this thread had to wait for others.
  Clock::duration work(int thread, int team) {
    const uint64_t mode = float_mode();
    set_float_mode(mode | kFlushBits);
    const Frame frame{slots, scratch, scratch + schedule.shared_bytes + thread * schedule.local_bytes,
                      &fault};
    Clock::duration waited{};
    Clock::time_point start = seconds ? Clock::now() : Clock::time_point{};
    Index earlier_parts = 0, uncounted = 0;
    for (const Phase& phase : schedule.phases) {
      const Index goal = std::exchange(earlier_parts, earlier_parts + phase.parts);
      if (thread >= phase.parts) continue;
      if (!uncounted) waited += progress.wait(goal);
      uncounted += run_parts(phase, frame, thread, team);
      // Phases of one part all fall to thread 0, which needn't tell the others until the last of them.
      const bool goes_on_alone =
          team == 1 || (phase.parts == 1 && &phase != &schedule.phases.back() && (&phase)[1].parts == 1);
      if (uncounted && !goes_on_alone) progress.add(std::exchange(uncounted, 0));
      if (!seconds || thread > 0) continue;
      if (!uncounted) progress.wait(earlier_parts);
      seconds[phase.instruction] += std::chrono::duration<double>(lap(start)).count();
    }
    if (thread == 0 && team > 1) waited += progress.wait(earlier_parts);
    set_float_mode(mode);
    return waited;
  }
};

// A forked child has none of the pool's threads, and would wait for them for ever.
#if defined(KMP_VERSION_MAJOR)
// LLVM's library starts afresh by itself, unless this variable tells it not to. Importing scikit-learn sets
// it.
[[maybe_unused]] const int fork_handler = pthread_atfork(
    nullptr, nullptr, [] { has_lost_pool = has_lost_pool || std::getenv("KMP_INIT_AT_FORK"); });
#elif defined(_OPENMP)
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
  thread_local Crowding crowding;
  if (Clock::time_point start;
      schedule.threads > 1 && !has_lost_pool && crowding.allows_team(start = Clock::now())) {
    Clock::duration busy;
#pragma omp parallel num_threads(schedule.threads)
    if (const int thread = omp_get_thread_num(), team = omp_get_num_threads(); thread > 0) {
      run.work(thread, team);
    } else {
      const Clock::time_point began = Clock::now();
      const Clock::duration waited = run.work(thread, team);
      busy = Clock::now() - began - waited;
    }
    crowding.note(start, Clock::now(), busy, schedule.threads);
    return run.fault;
  }
#endif
  run.work(0, 1);
  return run.fault;
}

}  // namespace mlcore::cpu
