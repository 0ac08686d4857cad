// The GPU as a back end.
#include <algorithm>
#include <deque>
#include <utility>

#include "cuda/kernels.h"
#include "cuda/post.h"

namespace mlcore::cuda {
namespace {

constexpr size_t kFewestInGraph = 3;  // fewer launches are quicker one by one
constexpr size_t kMostInBriefRun = 8;

// Launches hold addresses, but a plan is bound anew on every run. So each run compares its slots with the
// last one's, and binds again only the tasks that touch one that has moved. In a steady loop few do, or none.
class CudaExecutable : public Executable {
 public:
  CudaExecutable(const std::vector<Instruction>& instructions, const Settings& settings,
                 const Machine& machine, Post& post)
      : machine_(machine),
        post_(post),
        schedule_(instructions, settings, machine),
        slots_(settings.slots + Frame::extra_count),
        users_(slots_.size()),
        launches_(schedule_.tasks.size()),
        is_bound_(launches_.size()),
        is_in_graph_(launches_.size()) {
    for (size_t task = 0; task < launches_.size(); ++task)
      for (const Access& access : schedule_.tasks[task].accesses)
        if (access.slot >= 0) users_[access.slot].push_back(task);
    if (const Index bytes = schedule_.constants.size() * sizeof(int32_t)) {
      constants_.reset(runtime::allocate(bytes));
      if (!constants_) throw OutOfMemory("the GPU", bytes);
      post.upload(constants_.get(), schedule_.constants.data(), bytes);
    }
  }

  Index scratch_bytes() const override { return schedule_.scratch_bytes; }
  bool is_brief() const override { return !schedule_.has_check && launches_.size() <= kMostInBriefRun; }
  bool is_current() const override { return schedule_.machine.multiprocessors == machine_.multiprocessors; }

  Outcome run(const Bindings& bindings, double* seconds) override {
    const Turn turn;
    std::vector<char*> slots(bindings.slots, bindings.slots + schedule_.settings.slots);
    slots.insert(slots.end(), {bindings.scratch, constants_.get(), post_.fault(), post_.note()});
    const std::optional<Launch> delivery =
        post_.send(slots.data(), bindings.host_bytes, schedule_.settings.inputs, schedule_.has_check);
    const size_t rebound = bind(std::move(slots));
    // A graph pays once a plan has run before, and unless most of it would have to be changed.
    if (!seconds && launches_.size() >= kFewestInGraph && 2 * rebound <= launches_.size()) {
      replay(delivery);
    } else {
      if (delivery) runtime::launch(*delivery);
      launch_in_turn(seconds);
    }
    return {{}, post_.end_run(schedule_.has_check, schedule_.reported_slot)};
  }

 private:
  size_t bind(std::vector<char*> slots) {
    for (size_t slot = 0; slot < slots.size(); ++slot)
      if (slots[slot] != slots_[slot])
        for (size_t task : users_[slot]) is_bound_[task] = is_in_graph_[task] = false;
    slots_ = std::move(slots);
    size_t count = 0;
    for (size_t i = 0; i < launches_.size(); ++i) {
      if (is_bound_[i]) continue;
      const Task& task = schedule_.tasks[i];
      launches_[i] = task.bind(Frame{schedule_.settings, task.follows_check, slots_.data()});
      is_bound_[i] = true, ++count;
    }
    return count;
  }

  void launch_in_turn(double* seconds) const {
    std::deque<runtime::Event> marks;
    if (seconds) marks.emplace_back(true).record();
    for (const Launch& launch : launches_) {
      runtime::launch(launch);
      if (seconds) marks.emplace_back(true).record();
    }
    for (size_t i = 1; i < marks.size(); ++i)
      seconds[schedule_.tasks[i - 1].instruction] += marks[i].seconds_since(marks[i - 1]);
  }

  // The delivery is the graph's first node.
  void replay(const std::optional<Launch>& delivery) {
    const int first = delivery.has_value();
    if (!graph_ || delivery.has_value() != delivery_.has_value()) {
      std::vector<Launch> nodes = launches_;
      std::vector<std::vector<int>> predecessors = schedule_.predecessors();
      if (delivery) {
        for (std::vector<int>& earlier : predecessors) {
          for (int& node : earlier) ++node;
          if (earlier.empty()) earlier.push_back(0);
        }
        nodes.insert(nodes.begin(), *delivery);
        predecessors.emplace(predecessors.begin());
      }
      graph_ = std::make_unique<runtime::Graph>(nodes, predecessors);
    } else {
      if (delivery && delivery->arguments != delivery_->arguments) graph_->update(0, *delivery);
      for (size_t i = 0; i < launches_.size(); ++i)
        if (!is_in_graph_[i]) graph_->update(first + i, launches_[i]);
    }
    delivery_ = delivery;
    is_in_graph_.assign(launches_.size(), true);
    graph_->launch();
  }

  const Machine& machine_;
  Post& post_;
  const Schedule schedule_;
  runtime::Memory constants_;
  std::vector<char*> slots_;                // as last bound
  std::vector<std::vector<size_t>> users_;  // the tasks that touch each slot
  std::vector<Launch> launches_;
  std::vector<bool> is_bound_, is_in_graph_;
  std::unique_ptr<runtime::Graph> graph_;
  std::optional<Launch> delivery_;  // the graph's
};

class CudaGpu : public Gpu {
 public:
  explicit CudaGpu(runtime::Hardware hardware)
      : hardware_(std::move(hardware)),
        machine_{hardware_.multiprocessors, hardware_.shared_bytes,
                 runtime::code_capability(fetch_mail(nullptr, 0, nullptr, nullptr).function) >= 80} {}

  char* allocate(Index bytes) override { return Turn(), runtime::allocate(bytes); }
  void release(char* memory, Index) override { runtime::release(memory); }
  void upload(char* to, const void* from, Index bytes) override { Turn(), post_.upload(to, from, bytes); }
  void copy(void* to, const void* from, Index bytes) override {
    runtime::Scope(), runtime::copy(to, from, bytes);
  }
  void poison(char* memory, Index bytes) override { Turn(), runtime::fill(memory, 0xff, bytes); }
  void synchronise() override { runtime::Scope(), runtime::synchronise(); }
  double peak_gflops() override { return Turn(), measure_peak_gflops(hardware_.multiprocessors); }
  bool allows_recycling() const override { return hardware_.allows_recycling; }

  std::shared_ptr<Executable> prepare(const std::vector<Instruction>& instructions,
                                      const Settings& settings) override {
    const Turn turn;
    return std::make_shared<CudaExecutable>(instructions, settings, machine_, post_);
  }

  GpuFacts facts() override {
    const Turn turn;
    return {hardware_.name, hardware_.capability, hardware_.multiprocessors, runtime::free_bytes(),
            machine_.has_tensor_cores};
  }

  int assume_multiprocessors(int count) override {
    return std::exchange(machine_.multiprocessors, count ? count : hardware_.multiprocessors);
  }

 private:
  const runtime::Hardware hardware_;
  Machine machine_;
  Post post_;
};

}  // namespace
}  // namespace mlcore::cuda

extern "C" __attribute__((visibility("default"))) mlcore::Gpu* mlcore_open_gpu() {
  using namespace mlcore::cuda;
  runtime::Hardware hardware = runtime::open();
  const Turn turn;
  return new CudaGpu(std::move(hardware));
}
