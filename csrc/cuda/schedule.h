// What a CUDA kernel's host side is: a function that turns an instruction into tasks, each of one launch.
#pragma once

#include <functional>

#include "backend.h"
#include "cuda/runtime.h"

namespace mlcore::cuda {

// Where kernels leave word for the host, in pinned memory.
struct Note {
  Fault fault;
  float value;
  int is_ready;
};

// What a check owes the note.
struct Duties {
  bool checks_value = false, gives_value = false;
  bool is_last = false;  // of the run's checks, so it says that the note is ready
};

// The bytes of a slot that a task touches.
struct Access {
  int slot;
  Index begin, end;
  bool writes;
};
using Accesses = std::vector<Access>;

bool conflict(const Accesses& a, const Accesses& b);

// The memory of one run. A task gets all its addresses here, which tells the schedule what it must wait for.
struct Frame {
  template <class T = float>
  const T* read(const Operand& operand) const {
    return reinterpret_cast<const T*>(address(operand, false));
  }
  template <class T = float>
  T* write(const Operand& operand) const {
    return reinterpret_cast<T*>(address(operand, true));
  }
  Fault* fault() const { return write<Fault>(whole(faults)); }
  Note* note() const { return write<Note>(whole(notes)); }
  // The fault that must be clear for a write to this operand to go ahead, or null.
  const Fault* guard(const Operand& written) const {
    return follows_check && written && written.slot < settings.inputs ? read<Fault>(whole(faults)) : nullptr;
  }

  // The slots that follow a plan's own.
  enum Extra { scratch, constants, faults, notes, extra_count };

  const Settings& settings;
  bool follows_check;
  char* const* slots;
  Accesses* accesses = nullptr;  // if not null, they are noted here and the addresses mean nothing

  char* address(const Operand& operand, bool writes) const;
  Operand whole(Extra slot) const { return {settings.slots + slot, 0, DType::boolean, {}, {}}; }
};

using Binder = std::function<Launch(const Frame&)>;

struct Task {
  Binder bind;
  Index instruction;
  bool follows_check;
  Accesses accesses;
};

// Stages that run over dense tensors of one size, and may share a launch with others: see flat.cu.
struct FlatJob {
  std::vector<Instruction> stages;
  Index size;
};

struct Machine {
  int multiprocessors, shared_bytes;
  bool has_tensor_cores;
};

class Schedule {
 public:
  Schedule(const std::vector<Instruction>& instructions, const Settings& settings, const Machine& machine);

  void add(Binder bind);
  void add_flat(FlatJob job);
  // For a task that may set the fault.
  void add_check(Binder bind);
  // For the task that ends this instruction's check, which also checks the value if there is one.
  Duties take_duties(const Operand& value = {});
  // Skips the next instruction if that only checks this value, which is then the caller's to do.
  bool take_over_check(const Operand& value);
  bool is_last_check() const { return instruction_ + skips_next_ == last_check_; }

  // Memory that lasts for one instruction.
  template <class T = float>
  Operand scratch(Index count) {
    return reserve_scratch(count * sizeof(T) / sizeof(float));
  }
  Operand constant(const std::vector<int32_t>& values);

  // What `use` takes from a frame, if it were added now.
  Accesses accesses_of(const std::function<void(const Frame&)>& use) const;
  // For each task, the fewest earlier ones that it must wait for.
  std::vector<std::vector<int>> predecessors() const;

  const Settings settings;
  const Machine machine;
  std::vector<Task> tasks;
  std::vector<int32_t> constants;
  Index scratch_bytes = 0;
  bool has_check = false;
  int reported_slot = -1;

 private:
  Operand reserve_scratch(Index floats);
  void flush_flat_jobs();

  const Instruction* next_ = nullptr;  // while it is being made
  bool skips_next_ = false;
  std::vector<FlatJob> flat_jobs_;
  Index instruction_ = 0, first_flat_instruction_ = 0, last_check_ = -1, scratch_used_ = 0;
};

}  // namespace mlcore::cuda
