#pragma once

#include <unistd.h>

namespace mlcore {

// Makes a call into Python that may wait for the GIL. Once the interpreter is exiting, that wait ends a
// daemon thread by unwinding it, which would destroy Python objects without the GIL. Such a thread sleeps
// here instead.
template <class Call>
auto call_or_sleep(Call call) {
  struct Guard {
    bool returned = false;
    ~Guard() {
      while (!returned) pause();
    }
  } guard;
  const auto result = call();
  guard.returned = true;
  return result;
}

}  // namespace mlcore
