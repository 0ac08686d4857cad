// CUDA's runtime on the host, in place of csrc/cuda/runtime.cpp. Every call is over when it returns.
#include "cuda/runtime.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <mutex>
#include <stdexcept>
#include <unordered_map>

#include "fibres.h"

namespace mlcore::cuda::runtime {
namespace {

constexpr Index kMemoryBytes = Index{4} << 30, kMostArgumentBytes = 32764;

std::mutex& allocations_mutex = *new std::mutex;
auto& allocations = *new std::unordered_map<char*, Index>;
Index used_bytes = 0;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Memory that starts as NaN and ends at a page that faults, so that an index past the end stops the process.
char* allocate_guarded(Index bytes) {
  const Index page = getpagesize(), usable = round_up(bytes, page);
  void* const mapped =
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  char* const end = static_cast<char*>(std::memset(mapped, 0xff, usable)) + usable;
  mprotect(end, page, PROT_NONE);
  return end - round_up(bytes, 16);
}

}  // namespace

Hardware open() { return {"emulator", 80, 16, emulator::kMostSharedBytes, false}; }
Index free_bytes() { return kMemoryBytes - used_bytes; }
int code_capability(const void*) { return 80; }

Scope::Scope() { (void)earlier_; }
Scope::~Scope() {}

char* allocate(Index bytes) {
  const std::lock_guard lock(allocations_mutex);
  char* const memory = bytes <= free_bytes() ? allocate_guarded(bytes) : nullptr;
  if (memory) used_bytes += allocations[memory] = bytes;
  return memory;
}

void release(char* memory) noexcept {
  const std::lock_guard lock(allocations_mutex);
  const Index bytes = allocations.extract(memory).mapped(), page = getpagesize(),
              usable = round_up(bytes, page);
  munmap(memory + round_up(bytes, 16) - usable, usable + page);
  used_bytes -= bytes;
}

char* allocate_pinned(Index bytes) { return allocate(round_up(bytes, 64)); }
void release_pinned(char* memory) noexcept { release(memory); }

void copy(void* to, const void* from, Index bytes) { std::memcpy(to, from, bytes); }
void fill(char* memory, int byte, Index bytes) { std::memset(memory, byte, bytes); }
bool is_idle() { return true; }
void synchronise() {}
void copy_aside(char* to, const char* from, Index bytes) { copy(to, from, bytes); }
void join_copies() {}

// Blocks take turns in running their warps backwards, and launches in running their blocks so.
void launch(const Launch& launch) {
  static char* const shared_end = allocate_guarded(emulator::kMostSharedBytes) + emulator::kMostSharedBytes;
  static uint32_t turn = 0;
  if (launch.blocks < 1 || launch.blocks > INT32_MAX || launch.threads < 1 ||
      launch.threads > emulator::kMostThreads || launch.shared_bytes > emulator::kMostSharedBytes ||
      std::ssize(launch.arguments) > kMostArgumentBytes)
    throw std::runtime_error("CUDA failed: the launch is outside the limits");
  turn = turn * 1664525 + 1013904223;  // plain alternation would keep in step with a loop of launches
  emulator::shared_memory = shared_end - round_up(launch.shared_bytes, 128);
  for (Index i = 0; i < launch.blocks; ++i) {
    emulator::blockIdx.x = turn >> 31 ? launch.blocks - 1 - i : i;
    std::memset(emulator::shared_memory, 0xff, launch.shared_bytes);
    emulator::run_block(reinterpret_cast<emulator::Entry*>(launch.function), launch.arguments.data(),
                        launch.threads, (i + (turn >> 30)) % 2);
  }
}

Event::Event(bool) : handle_(new double(0)) {}
Event::~Event() { delete static_cast<double*>(handle_); }
void Event::record() { *static_cast<double*>(handle_) = now(); }
void Event::wait() const {}
double Event::seconds_since(const Event& earlier) const {
  return *static_cast<double*>(handle_) - *static_cast<double*>(earlier.handle_);
}

struct Graph::State {
  std::vector<Launch> launches;
  std::vector<int> order;
};

// It always runs the latest node that is ready, so a missing edge changes the order.
Graph::Graph(const std::vector<Launch>& launches, const std::vector<std::vector<int>>& predecessors)
    : state_(new State{launches, {}}) {
  std::vector<bool> is_done(launches.size());
  const auto is_ready = [&](int node) {
    return !is_done[node] && std::all_of(predecessors[node].begin(), predecessors[node].end(),
                                         [&](int i) { return is_done[i]; });
  };
  while (state_->order.size() < launches.size()) {
    int node = launches.size() - 1;
    while (!is_ready(node)) --node;
    is_done[node] = true;
    state_->order.push_back(node);
  }
}

Graph::~Graph() = default;
void Graph::update(int node, const Launch& launch) { state_->launches[node] = launch; }

void Graph::launch() {
  for (int node : state_->order) runtime::launch(state_->launches[node]);
}

}  // namespace mlcore::cuda::runtime
