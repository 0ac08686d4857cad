// Every call to CUDA's runtime. Work goes to one stream, and a failure is thrown. The emulator has its own
// version of runtime.cpp.
#pragma once

#include <memory>

#include "plan.h"

namespace mlcore::cuda {

struct Launch {
  const void* function;
  Index blocks;  // all along x, which alone has room for any count
  int threads, shared_bytes;
  std::vector<char> arguments;
};

namespace runtime {

struct Hardware {
  std::string name;
  int capability, multiprocessors, shared_bytes;  // the last is the most for one block
  bool allows_recycling = true;
};

Hardware open();
Index free_bytes();
// The compute capability that the kernel's code was written for. Throws if the GPU can run none of it.
int code_capability(const void* function);

// Makes our GPU the thread's current one for a while, in case another library has chosen a different one.
class Scope {
 public:
  Scope();
  Scope(const Scope&) = delete;
  ~Scope();

 private:
  int earlier_ = 0;
};

// Null when there is no room. Kernels can reach pinned memory, which is on the host.
char* allocate(Index bytes);
char* allocate_pinned(Index bytes);
void release(char* memory) noexcept;
void release_pinned(char* memory) noexcept;

struct Release {
  void operator()(char* memory) const { release(memory); }
};
struct ReleasePinned {
  void operator()(char* memory) const { release_pinned(memory); }
};
using Memory = std::unique_ptr<char, Release>;
using PinnedMemory = std::unique_ptr<char, ReleasePinned>;

void copy(void* to, const void* from, Index bytes);  // waits for the copy
void fill(char* memory, int byte, Index bytes);
void launch(const Launch& launch);
bool is_idle();
void synchronise();

// A copy from pinned memory that doesn't wait for the stream's work. After the join, that work waits for it.
void copy_aside(char* to, const char* from, Index bytes);
void join_copies();

class Event {
 public:
  explicit Event(bool is_timed = false);
  Event(const Event&) = delete;
  ~Event();

  void record();
  void wait() const;
  double seconds_since(const Event& earlier) const;

 private:
  void* handle_ = nullptr;
};

// Launches that are replayed by one call. Those that don't wait for one another may run side by side.
class Graph {
 public:
  Graph(const std::vector<Launch>& launches, const std::vector<std::vector<int>>& predecessors);
  ~Graph();

  void update(int node, const Launch& launch);
  void launch();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace runtime
}  // namespace mlcore::cuda
