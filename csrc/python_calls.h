#pragma once

#include <pybind11/pybind11.h>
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

// Lets other Python threads run while this one waits, unless the wait is brief.
class Waiting {
 public:
  explicit Waiting(bool is_brief = false) : thread_(is_brief ? nullptr : PyEval_SaveThread()) {}
  Waiting(const Waiting&) = delete;
  ~Waiting() noexcept(false) {
    if (thread_) call_or_sleep([&] { return PyEval_RestoreThread(thread_), true; });
  }

 private:
  PyThreadState* thread_;
};

inline void require(bool condition, const char* message) {
  if (!condition) throw pybind11::value_error(message);
}

}  // namespace mlcore
