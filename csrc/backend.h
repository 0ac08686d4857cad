// The seam between plans and a device. A device does its work in the order in which it was given, but may
// still be at it when a call returns.
#pragma once

#include <memory>

#include "plan.h"

namespace mlcore {

// How far the operands of a product may be rounded.
enum class Precision { float32, tf32, bf16 };

// What an executable is prepared for, beside its instructions.
struct Settings {
  int inputs, slots;  // how many there are; the inputs come first
  Precision precision;
  bool has_aliases;  // an input that is written shares memory with another
  bool operator==(const Settings&) const = default;
};

struct Bindings {
  char* const* slots;
  const Index* host_bytes;  // for each input: its size if it is in the host's memory, and otherwise 0
  char* scratch;
};

// What a run that is still going on has to say, once it is past its last check.
class Report {
 public:
  virtual ~Report() = default;
  virtual Fault wait() = 0;

  int slot = -1;    // of an output that is one float and was checked
  float value = 0;  // that float, after the wait
};

struct Outcome {
  Fault fault;
  std::shared_ptr<Report> report;  // if the fault isn't known yet
};

// Instructions that are ready to run. Holds no tensor memory, so threads can share it.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual Index scratch_bytes() const = 0;
  // True when `run` returns sooner than another Python thread could use the GIL.
  virtual bool is_brief() const = 0;
  // True until one of the device's own settings, such as the thread count, changes.
  virtual bool is_current() const = 0;
  // The host's inputs are free again on return. Unless `seconds` is null, each instruction's time is added
  // to it.
  virtual Outcome run(const Bindings& bindings, double* seconds) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;
  virtual char* allocate(Index bytes) = 0;  // null when there is no room
  virtual void release(char* memory, Index bytes) = 0;
  virtual void upload(char* to, const void* from, Index bytes) = 0;  // from the host
  // Either side may be on the host. Waits for earlier work, and for the copy.
  virtual void copy(void* to, const void* from, Index bytes) = 0;
  virtual void poison(char* memory, Index bytes) = 0;  // fills with NaN
  virtual std::shared_ptr<Executable> prepare(const std::vector<Instruction>&, const Settings&) = 0;
  virtual double peak_gflops() = 0;
  virtual bool allows_recycling() const { return true; }
};

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(std::string message) : message_(std::move(message)) {}
  OutOfMemory(const std::string& device, Index bytes)
      : message_(device + " has no room for " + std::to_string(ceil_div(bytes, 1 << 20)) +
                 " MiB more: use smaller batches, or drop the tensors that you no longer need") {}
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  std::string message_;
};

struct GpuFacts {
  std::string name;
  int capability, multiprocessors;  // 90 for compute capability 9.0
  Index free_bytes;
  bool has_tensor_cores;  // that this build can use
};

class Gpu : public Backend {
 public:
  virtual GpuFacts facts() = 0;
  virtual void synchronise() = 0;  // also waits for other libraries' work
  // Makes plans cut their work as for this many multiprocessors; 0 is the real number. Returns the earlier
  // setting.
  virtual int assume_multiprocessors(int count) = 0;
};

// All that a GPU's library exports, as `mlcore_open_gpu`. Throws the reason if there is no usable GPU.
using OpenGpu = Gpu*();

}  // namespace mlcore
