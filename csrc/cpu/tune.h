#pragma once
#include <cstdlib>
inline long tune(const char* name, long value) {
  const char* s = getenv(name);
  return s ? atol(s) : value;
}
