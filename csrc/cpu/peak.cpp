// The most arithmetic that a core can do: independent multiply-adds that never touch memory.
#include "cpu/kernels.h"
#include "cpu/simd.h"

namespace mlcore::cpu {

double multiply_adds(Index rounds) {
  constexpr int kChains = kRegisters * 3 / 4;
  volatile float opaque = 0.5f;  // keeps the compiler from working the loop out, or dropping it
  const Vec factor = splat(opaque);
  Vec chains[kChains];
  MLCORE_UNROLL
  for (Vec& chain : chains) chain = splat(opaque);
  for (Index round = 0; round < rounds; ++round) {
    MLCORE_UNROLL
    for (Vec& chain : chains) chain = chain * factor + factor;
  }
  MLCORE_UNROLL
  for (Vec chain : chains) opaque = lane_sum(chain)[0];
  return 2.0 * kChains * kLanes * rounds;
}

}  // namespace mlcore::cpu
