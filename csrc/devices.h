// The devices that this process has opened, each as its pool of memory.
#pragma once

#include "memory.h"

namespace mlcore {

Pool& host_pool();
Pool& default_pool();
Pool& pool_named(const std::string& device);
Gpu& gpu();

void release_idle_memory();

}  // namespace mlcore
