// The GPU's side of post.h: the kernels that fetch a run's mail and write its report.
#include "cuda/fault.h"
#include "cuda/kernels.h"
#include "cuda/launch.h"
#include "cuda/post.h"
#include "cuda/quad.h"
#include "cuda/walk.h"

namespace mlcore::cuda {
namespace {

struct FetchMail {
  static constexpr int kThreads = Mailbox::kBlockBytes / sizeof(Quad);

  // Without padding, so that equal launches have equal bytes.
  Mailbox* mailbox;
  char* to;
  Fault* fault;
  int bytes, is_aligned;

  MLCORE_DEVICE void operator()() const {
    const int first = (blockIdx.x * kThreads + threadIdx.x) * sizeof(Quad);
    if (is_aligned && first + 16 <= bytes) {
      store(reinterpret_cast<float*>(to + first), load(reinterpret_cast<const float*>(mailbox->bytes + first)));
    } else {
      for (int i = first; i < bytes && i < first + 16; ++i) to[i] = mailbox->bytes[i];
    }
    if (fault && first == 0) *fault = {};
    __syncthreads();
    if (threadIdx.x == 0) *static_cast<volatile int*>(mailbox->is_unread + blockIdx.x) = false;
  }
};

struct CheckAndReport {
  static constexpr int kThreads = 1;

  const float* x;  // optional
  Reporter report;

  MLCORE_DEVICE void operator()() const { report(x ? *x : 0); }
};

}  // namespace

Launch fetch_mail(Mailbox* mailbox, Index bytes, char* to, Fault* fault) {
  return launch(FetchMail{mailbox, to, fault, static_cast<int>(bytes), is_aligned(to)},
                std::max<Index>(1, ceil_div(bytes, Mailbox::kBlockBytes)));
}

void schedule_report(const Operand& x, Schedule& schedule) {
  schedule.add_check([x, duties = schedule.take_duties(x)](const Frame& frame) {
    return launch(CheckAndReport{frame.read(x), {duties, frame}}, 1);
  });
}

void check_finite(const Instruction& instruction, Schedule& schedule) { schedule_report(instruction.operands[0], schedule); }

}  // namespace mlcore::cuda
