// The seam between plans and a device.
#pragma once

#include <memory>

#include "plan.h"

namespace mlcore {

// Instructions that are ready to run. Holds no tensor memory, so threads can share it.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual Index scratch_bytes() const = 0;
  // True when a run is over sooner than another Python thread could use the GIL.
  virtual bool is_brief() const = 0;
  // True until a setting that it was prepared for, such as the thread count, changes.
  virtual bool is_current() const = 0;
  // Returns once the results are in place. Unless `seconds` is null, each instruction's time is added to it.
  virtual Fault run(char* const* slots, char* scratch, double* seconds) const = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;
  virtual char* allocate(Index bytes) = 0;  // null when there is no room
  virtual void release(char* memory, Index bytes) = 0;
  virtual void copy(void* to, const void* from, Index bytes) = 0;  // either may be on the host
  virtual void poison(char* memory, Index bytes) = 0;              // fills with NaN
  virtual std::shared_ptr<const Executable> prepare(const std::vector<Instruction>& instructions) = 0;
};

}  // namespace mlcore
