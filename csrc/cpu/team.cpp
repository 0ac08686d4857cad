#include "cpu/team.h"

#include <pthread.h>

#include <atomic>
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

struct Run {
  const Schedule& schedule;
  char* const* slots;
  char* scratch;
  Fault fault = {};
  Barrier barrier = {};

  void work(int thread, int team) {
    const uint64_t mode = float_mode();
    set_float_mode(mode | kFlushBits);
    const Frame frame{slots, scratch, scratch + schedule.shared_bytes + thread * schedule.local_bytes,
                      &fault};
    Index earlier_parts = 0, goal = 0;
    for (const Phase& phase : schedule.phases) {
      // Phases of one part all fall to thread 0, which needs no barrier between them.
      if (team > 1 && earlier_parts > 0 && earlier_parts + phase.parts > 2) barrier.wait(goal += team);
      earlier_parts = phase.parts;
      for (Index part = thread; part < phase.parts && fault.kind == Fault::none; part += team)
        phase.run(frame, {part, phase.parts});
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

Fault run_phases(const Schedule& schedule, char* const* slots, char* scratch) {
  Run run{schedule, slots, scratch};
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
