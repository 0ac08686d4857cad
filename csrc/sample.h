// Linear interpolation along one side of an image.
#pragma once

#include <algorithm>

#include "plan.h"
#include "portable.h"

namespace mlcore {

// A position between two pixels. Outside the image both weights are 0.
struct Sample {
  int32_t low, high;
  float low_weight, high_weight;

  MLCORE_PORTABLE static Sample at(float position, Index size) {
    if (!(position >= -0.5f && position <= size - 0.5f)) return {0, 0, 0, 0};
    const float inside = position < 0 ? 0 : std::min<float>(position, size - 1);
    const auto low = std::min<Index>(inside, size - 1);
    return {static_cast<int32_t>(low), static_cast<int32_t>(std::min(low + 1, size - 1)), 1 - (inside - low),
            inside - low};
  }
};

}  // namespace mlcore
