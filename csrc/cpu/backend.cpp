#include "cpu/backend.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "cpu/team.h"

namespace mlcore::cpu {
namespace {

constexpr double kCyclesForTeam = 20'000;  // less work than this doesn't pay for waking a second thread
constexpr Index kHugePage = 2 << 20, kStagger = 4096 + 1280;

const KernelTable* kernels = nullptr;
bool allows_winograd = true;

const KernelTable* loaded_kernels() {
  if (kernels) return kernels;
  std::string names;
  for (const std::string& name : instruction_sets()) names += (names.empty() ? "" : ", ") + name;
  throw std::invalid_argument("MLCORE_ISA must name an instruction set that this processor runs: " + names);
}

Schedule make_schedule(const std::vector<Instruction>& instructions, int threads) {
  Schedule schedule(threads, allows_winograd);
  for (const Instruction& instruction : instructions) {
    schedule.next_instruction();
    kernels->schedule(instruction, schedule);
  }
  const bool splits = std::any_of(schedule.phases.begin(), schedule.phases.end(),
                                  [](const Phase& phase) { return phase.parts > 1; });
  if (threads > 1 && (schedule.cycles < kCyclesForTeam * std::log2(threads) || !splits))
    return make_schedule(instructions, 1);
  return schedule;
}

class CpuExecutable : public Executable {
 public:
  explicit CpuExecutable(const std::vector<Instruction>& instructions)
      : kernels_(loaded_kernels()),
        threads_(thread_count()),
        schedule_(make_schedule(instructions, threads_)) {}

  Index scratch_bytes() const override {
    return schedule_.shared_bytes + schedule_.threads * schedule_.local_bytes;
  }
  bool is_brief() const override { return schedule_.cycles < kCyclesForTeam; }
  bool is_current() const override {
    return kernels_ == kernels && threads_ == thread_count() && allowed_winograd_ == allows_winograd;
  }
  Outcome run(const Bindings& bindings, double* seconds) override {
    return {run_phases(schedule_, bindings.slots, bindings.scratch, seconds), nullptr};
  }

 private:
  const KernelTable* kernels_;
  int threads_;
  bool allowed_winograd_ = allows_winograd;
  Schedule schedule_;
};

class CpuBackend : public Backend {
 public:
  // Huge pages spare the TLB. Such blocks start at staggered offsets, or tensors that are read side by side
  // would compete for the same cache sets.
  char* allocate(Index bytes) override {
    const bool huge = bytes >= kHugePage;
    const Index offset = huge ? huge_blocks_++ % 16 * kStagger : 0;
    void* memory = nullptr;
    if (posix_memalign(&memory, huge ? kHugePage : 64, std::max<Index>(bytes + offset, 1)) != 0)
      return nullptr;
#ifdef MADV_HUGEPAGE
    if (huge) madvise(memory, bytes + offset, MADV_HUGEPAGE);
#endif
    return static_cast<char*>(memory) + offset;
  }
  void release(char* memory, Index bytes) override {
    std::free(bytes >= kHugePage ? memory - reinterpret_cast<uintptr_t>(memory) % kHugePage : memory);
  }
  void upload(char* to, const void* from, Index bytes) override { copy(to, from, bytes); }
  void copy(void* to, const void* from, Index bytes) override { std::memcpy(to, from, bytes); }
  void poison(char* memory, Index bytes) override { std::memset(memory, 0xff, bytes); }
  std::shared_ptr<Executable> prepare(const std::vector<Instruction>& instructions,
                                      const Settings&) override {
    return std::make_shared<CpuExecutable>(instructions);
  }
  double peak_gflops() override {
    const auto multiply_adds = loaded_kernels()->multiply_adds;
    Schedule schedule(thread_count());
    std::vector<double> flops(schedule.threads);
    schedule.add(schedule.threads,
                 [&](const Frame&, Part part) { flops[part.index] = multiply_adds(1'000'000); });
    double best = 0;
    for (int attempt = 0; attempt < 30; ++attempt) {
      const auto start = std::chrono::steady_clock::now();
      run_phases(schedule, nullptr, nullptr);
      const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
      best = std::max(best, flops[0] * schedule.threads / time.count());
    }
    return best;
  }

#ifdef MLCORE_SANITIZE
  bool allows_recycling() const override { return false; }  // exact, fresh blocks show every overrun
#endif

 private:
  Index huge_blocks_ = 0;
};

}  // namespace

Backend& backend() {
  static Backend* backend = new CpuBackend;
  return *backend;
}

std::vector<std::string> instruction_sets() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return {"baseline"};
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    return {"avx512", "avx2", "baseline"};
  return {"avx2", "baseline"};
#elif defined(__aarch64__)
  return {"neon"};
#else
  return {"baseline"};
#endif
}

void load_kernels(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);  // stays open: plans point into it
  void* table = library ? dlsym(library, "mlcore_kernels") : nullptr;
  if (!table) throw std::runtime_error(dlerror());
  kernels = static_cast<const KernelTable*>(table);
}

bool allow_winograd(bool allowed) { return std::exchange(allows_winograd, allowed); }

}  // namespace mlcore::cpu
