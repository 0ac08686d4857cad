// What passes between the host and a run: the run's inputs on the way in, and its report on the way out.
// Neither side waits for more of the other's work than it must.
#pragma once

#include <mutex>
#include <optional>

#include "cuda/schedule.h"

namespace mlcore::cuda {

// Held for every use of the GPU, since threads share its stream.
class Turn {
  static inline std::recursive_mutex mutex_;
  std::lock_guard<std::recursive_mutex> lock_{mutex_};
  runtime::Scope scope_;
};

// Pinned memory for small inputs. A kernel fetches them, which is quicker than the copy engine.
struct Mailbox {
  static constexpr Index kBlockBytes = 8 << 10, kMostBlocks = 256;

  alignas(64) char bytes[kMostBlocks * kBlockBytes];
  int is_unread[kMostBlocks];  // cleared by the block that has fetched its bytes
};

// Also clears the fault, unless that is null.
Launch fetch_mail(Mailbox* mailbox, Index bytes, char* to, Fault* fault);

class Post {
 public:
  Post();

  // Sends the inputs that are on the host, and points their slots to where they will be. The launch, if there
  // is one, must come before the run's own.
  std::optional<Launch> send(char** slots, const Index* host_bytes, int inputs, bool has_check);
  // Call it when the run has been launched.
  std::shared_ptr<Report> end_run(bool has_check, int reported_slot);

  void upload(char* to, const void* from, Index bytes);

  char* fault() const { return inbox_.get(); }
  char* note() const { return note_.get(); }

 private:
  // For large inputs. The copy engine fills one while the run before still reads the other.
  struct Lane {
    runtime::PinnedMemory pinned;
    runtime::Memory memory;
    Index capacity = 0;
    runtime::Event last_use;
  };
  class NoteReport;

  Mailbox& free_mailbox();
  Launch deliver(Mailbox& mailbox, Index bytes, char* to, bool clears_fault);
  void send_large(const std::vector<int>& inputs, char** slots, const Index* host_bytes);

  runtime::PinnedMemory mailboxes_, note_;
  runtime::Memory inbox_;  // the fault, and then the mail
  Index blocks_sent_[8] = {};  // by mailbox
  Lane lanes_[2];
  int lane_ = 0;
  bool uses_lane_ = false, is_note_lent_ = false;
  std::shared_ptr<Report> last_report_;
};

}  // namespace mlcore::cuda
