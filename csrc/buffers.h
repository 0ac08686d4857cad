// Buffers as Python sees them.
#pragma once

#include <pybind11/numpy.h>

#include "memory.h"

namespace mlcore {

extern Index write_clock;
extern bool poisons_memory;

Buffer new_buffer(Pool& pool, Index bytes, bool is_guest = false);
const Buffer* as_buffer(pybind11::handle item);  // null for anything else
Index contiguous_bytes(const pybind11::array& array);

// Marks the storages that come more than once among the items, with the number that it returns.
Index mark_shared(const pybind11::list& items);

void raise_fault(const Fault& fault);  // unless there is none

}  // namespace mlcore
