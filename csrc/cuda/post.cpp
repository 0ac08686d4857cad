#include "cuda/post.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <thread>
#include <utility>

namespace mlcore::cuda {
namespace {

constexpr Index kFaultBytes = 256;
constexpr Index kPiece = 1 << 20;  // of a large input: the copy engine takes one while the next is pinned

template <class Memory>
Memory required(char* memory, const char* device, Index bytes) {
  if (!memory) throw OutOfMemory(device, bytes);
  return Memory(memory);
}

runtime::PinnedMemory new_pinned(Index bytes) {
  return required<runtime::PinnedMemory>(runtime::allocate_pinned(bytes), "the host's pinned memory", bytes);
}

bool is_set(int& flag) { return std::atomic_ref(flag).load(std::memory_order_acquire); }

// Watches pinned memory, where word arrives far sooner than through the driver. Asking the driver now and then
// turns a kernel's failure into an exception. Returns false if the GPU has nothing left to do.
template <class Condition>
bool wait_until(Condition holds) {
  using Clock = std::chrono::steady_clock;
  for (auto due = Clock::now() + std::chrono::microseconds(200); !holds();) {
    if (Clock::now() < due) continue;
    if (runtime::is_idle()) return holds();
    std::this_thread::yield();
    due = Clock::now() + std::chrono::microseconds(50);
  }
  return true;
}

}  // namespace

class Post::NoteReport : public Report {
 public:
  explicit NoteReport(Note& note) : note_(&note) {}

  Fault wait() override {
    if (!note_) return fault_;
    const Turn turn;
    if (Note* const note = note_) {
      if (!wait_until([&] { return is_set(note->is_ready); })) throw std::runtime_error("the GPU never reported");
      fault_ = note->fault, value = note->value;
      note_ = nullptr;
    }
    return fault_;
  }

 private:
  std::atomic<Note*> note_;  // null once it has been read
  Fault fault_;
};

Post::Post()
    : mailboxes_(new_pinned(std::size(blocks_sent_) * sizeof(Mailbox))),
      note_(new_pinned(sizeof(Note))),
      inbox_(required<runtime::Memory>(runtime::allocate(kFaultBytes + sizeof Mailbox::bytes), "the GPU", sizeof(Mailbox))) {}

// The first that is free, so that a loop that waits for each run always gets the same one.
Mailbox& Post::free_mailbox() {
  Mailbox* const all = reinterpret_cast<Mailbox*>(mailboxes_.get());
  size_t found = 0;
  const auto any_is_free = [&] {
    for (found = 0; found < std::size(blocks_sent_); ++found)
      if (std::none_of(all[found].is_unread, all[found].is_unread + blocks_sent_[found], is_set)) return true;
    return false;
  };
  return all[wait_until(any_is_free) ? found : 0];  // a run that failed to launch leaves its mail unread
}

std::optional<Launch> Post::send(char** slots, const Index* host_bytes, int inputs, bool has_check) {
  const Index most = getenv("T_MAIL") ? atoi(getenv("T_MAIL")) : 512 << 10;  // TUNE
  std::vector<int> small, large;
  Index bytes = 0;
  for (int i = 0; i < inputs; ++i) {
    if (!host_bytes[i]) continue;
    const bool fits = bytes + host_bytes[i] <= most;
    (fits ? small : large).push_back(i);
    if (fits) bytes += round_up(host_bytes[i], 16);
  }
  if ((uses_lane_ = !large.empty())) send_large(large, slots, host_bytes);
  if (has_check && last_report_) std::exchange(last_report_, nullptr)->wait();  // there is only one note
  // A run that failed halfway through its launches may still write to it.
  if (has_check && std::exchange(is_note_lent_, true)) runtime::synchronise();
  if (has_check) reinterpret_cast<Note*>(note())->is_ready = false;
  if (small.empty() && !has_check) return std::nullopt;

  Mailbox& mailbox = free_mailbox();
  char* const inbox = inbox_.get() + kFaultBytes;
  for (Index offset = 0; int i : small) {
    std::memcpy(mailbox.bytes + offset, slots[i], host_bytes[i]);
    slots[i] = inbox + offset;
    offset += round_up(host_bytes[i], 16);
  }
  return deliver(mailbox, bytes, inbox, has_check);
}

Launch Post::deliver(Mailbox& mailbox, Index bytes, char* to, bool clears_fault) {
  Launch launch = fetch_mail(&mailbox, bytes, to, clears_fault ? reinterpret_cast<Fault*>(fault()) : nullptr);
  blocks_sent_[&mailbox - reinterpret_cast<Mailbox*>(mailboxes_.get())] = launch.blocks;
  std::fill_n(mailbox.is_unread, launch.blocks, true);
  return launch;
}

void Post::send_large(const std::vector<int>& inputs, char** slots, const Index* host_bytes) {
  Index bytes = 0;
  for (int i : inputs) bytes += round_up(host_bytes[i], 256);
  Lane& lane = lanes_[lane_ ^= 1];
  lane.last_use.wait();
  if (lane.capacity < bytes) {
    lane.capacity = 0, lane.pinned = nullptr, lane.memory = nullptr;
    lane.pinned = new_pinned(bytes);
    lane.memory = required<runtime::Memory>(runtime::allocate(bytes), "the GPU", bytes);
    lane.capacity = bytes;
  }
  for (Index start = 0; int i : inputs) {
    for (Index done = 0; done < host_bytes[i]; done += kPiece) {
      const Index count = std::min(kPiece, host_bytes[i] - done);
      std::memcpy(lane.pinned.get() + start + done, slots[i] + done, count);
      runtime::copy_aside(lane.memory.get() + start + done, lane.pinned.get() + start + done, count);
    }
    slots[i] = lane.memory.get() + start;
    start += round_up(host_bytes[i], 256);
  }
  runtime::join_copies();
}

std::shared_ptr<Report> Post::end_run(bool has_check, int reported_slot) {
  if (uses_lane_) lanes_[lane_].last_use.record();
  if (!has_check) return nullptr;
  is_note_lent_ = false;
  last_report_ = std::make_shared<NoteReport>(*reinterpret_cast<Note*>(note()));
  last_report_->slot = reported_slot;
  return last_report_;
}

void Post::upload(char* to, const void* from, Index bytes) {
  if (bytes > 512 << 10) return runtime::copy(to, from, bytes);
  Mailbox& mailbox = free_mailbox();
  std::memcpy(mailbox.bytes, from, bytes);
  runtime::launch(deliver(mailbox, bytes, to, false));
}

}  // namespace mlcore::cuda
