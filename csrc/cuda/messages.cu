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

  Mailbox* mailbox;
  int bytes;
  char* to;
  bool is_aligned;
  Fault* fault;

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

  const float* x;  // to check, or null
  Fault* fault;
  Note* note;
  bool gives_value, is_last;

  MLCORE_DEVICE void operator()() const {
    const float value = x ? *x : 0;
    if (!(fabsf(value) < INFINITY)) raise(fault, Fault::not_finite);
    if (gives_value) note->value = value;
    if (is_last) note->fault = *fault;
    __threadfence_system();
    if (is_last) *static_cast<volatile int*>(&note->is_ready) = true;
  }
};

void add_check_and_report(const Operand& x, bool gives_value, Schedule& schedule) {
  schedule.add_check([=, note = schedule.note(), is_last = schedule.is_last_check()](const Frame& frame) {
    return launch(CheckAndReport{frame.read(x), frame.fault(), frame.write<Note>(note), gives_value, is_last}, 1);
  });
}

}  // namespace

Launch fetch_mail(Mailbox* mailbox, Index bytes, char* to, Fault* fault) {
  return launch(FetchMail{mailbox, static_cast<int>(bytes), to, is_aligned(to), fault},
                std::max<Index>(1, ceil_div(bytes, Mailbox::kBlockBytes)));
}

// The first output to be checked is a step's loss. It goes with the report, so the host needn't fetch it.
void check_finite(const Instruction& instruction, Schedule& schedule) {
  const Operand& x = instruction.operands[0];
  const bool is_output = x.slot >= schedule.settings.inputs && x.slot < schedule.settings.slots - 1;
  const bool gives_value = is_output && schedule.reported_slot < 0;
  if (gives_value) schedule.reported_slot = x.slot;
  add_check_and_report(x, gives_value, schedule);
}

void schedule_report(Schedule& schedule) { add_check_and_report({}, false, schedule); }

}  // namespace mlcore::cuda
