#include "cuda/runtime.h"

#include <cuda_runtime_api.h>
#include <unistd.h>

#include <cstdlib>
#include <stdexcept>
#include <unordered_set>

#include "backend.h"

namespace mlcore::cuda::runtime {
namespace {

constexpr int kDefaultSharedBytes = 48 << 10;  // a kernel has to ask for more

#if CUDART_VERSION >= 13000
constexpr auto kAddEdges = cudaGraphAddDependencies;
#else
constexpr auto kAddEdges = cudaGraphAddDependencies_v2;
#endif

cudaStream_t stream, copy_stream;
cudaEvent_t copied;
pid_t opener = 0;

std::string explanation(cudaError_t error) {
  if (opener && opener != getpid())
    return "a forked process can't use the GPU that its parent opened: start it with multiprocessing's "
           "\"spawn\" method, or set MLCORE_DEVICE=cpu";
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (error == cudaErrorInsufficientDriver || error == cudaErrorUnsupportedPtxVersion)
    return driver == 0 ? "no NVIDIA driver was found"
                       : "the NVIDIA driver supports CUDA " + std::to_string(driver / 1000) + "." +
                             std::to_string(driver % 1000 / 10) + ", and is too old for this build's CUDA " +
                             std::to_string(CUDART_VERSION / 1000) + "." +
                             std::to_string(CUDART_VERSION % 1000 / 10) +
                             ": update it, or install mlcore again with an older nvcc";
  if (error == cudaErrorNoDevice) return "no NVIDIA GPU was found";
  if (error == cudaErrorMemoryAllocation) return "the GPU is out of memory";
  if (error == cudaErrorNoKernelImageForDevice || error == cudaErrorInvalidDeviceFunction)
    return "this build has no code for the GPU: install mlcore again on this machine";
  return std::string("CUDA failed with ") + cudaGetErrorName(error) + ": " + cudaGetErrorString(error);
}

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(explanation(error));
}

char* allocated(cudaError_t error, void* memory) {
  if (error == cudaErrorMemoryAllocation) return nullptr;
  check(error);
  return static_cast<char*>(memory);
}

struct NodeParameters : cudaKernelNodeParams {
  explicit NodeParameters(const Launch& launch) : argument(const_cast<char*>(launch.arguments.data())) {
    static std::unordered_set<const void*> raised;
    if (launch.shared_bytes > kDefaultSharedBytes && raised.insert(launch.function).second)
      check(cudaFuncSetAttribute(launch.function, cudaFuncAttributeMaxDynamicSharedMemorySize, launch.shared_bytes));
    if (launch.blocks > INT32_MAX) throw std::length_error("the tensors are too large for one launch on the GPU");
    func = const_cast<void*>(launch.function);
    gridDim = dim3(launch.blocks), blockDim = dim3(launch.threads);
    sharedMemBytes = launch.shared_bytes;
    kernelParams = &argument, extra = nullptr;
  }
  NodeParameters(const NodeParameters&) = delete;

  void* argument;
};

}  // namespace

Hardware open() {
  int count;
  check(cudaGetDeviceCount(&count));
  const Scope scope;
  cudaDeviceProp properties;
  check(cudaGetDeviceProperties(&properties, 0));
  for (cudaStream_t* one : {&stream, &copy_stream}) check(cudaStreamCreateWithFlags(one, cudaStreamNonBlocking));
  check(cudaEventCreateWithFlags(&copied, cudaEventDisableTiming));
  opener = getpid();
  return {properties.name, 10 * properties.major + properties.minor, properties.multiProcessorCount,
          static_cast<int>(properties.sharedMemPerBlockOptin)};
}

Index free_bytes() {
  size_t free, total;
  check(cudaMemGetInfo(&free, &total));
  return free;
}

int code_capability(const void* function) {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, function));
  return attributes.ptxVersion;
}

Scope::Scope() {
  check(cudaGetDevice(&earlier_));
  if (earlier_ != 0) check(cudaSetDevice(0));
}

Scope::~Scope() {
  if (earlier_ != 0) cudaSetDevice(earlier_);
}

char* allocate(Index bytes) {
  void* memory = nullptr;
  const cudaError_t error = cudaMalloc(&memory, std::max<Index>(bytes, 1));
  return allocated(error, memory);
}

char* allocate_pinned(Index bytes) {
  void* memory = nullptr;
  const cudaError_t error = cudaHostAlloc(&memory, bytes, cudaHostAllocMapped);
  return allocated(error, memory);
}

// Both wait for the work that may still use the memory. A failure shows in the next call that can throw.
void release(char* memory) noexcept {
  cudaStreamSynchronize(stream);
  cudaFree(memory);
}

void release_pinned(char* memory) noexcept {
  cudaStreamSynchronize(stream);
  cudaFreeHost(memory);
}

void copy(void* to, const void* from, Index bytes) {
  if (bytes) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
  check(cudaStreamSynchronize(stream));
}

void fill(char* memory, int byte, Index bytes) { check(cudaMemsetAsync(memory, byte, bytes, stream)); }

void launch(const Launch& launch) {
  const NodeParameters p(launch);
  check(cudaLaunchKernel(p.func, p.gridDim, p.blockDim, p.kernelParams, p.sharedMemBytes, stream));
}

bool is_idle() {
  const cudaError_t state = cudaStreamQuery(stream);
  if (state != cudaErrorNotReady) check(state);
  return state == cudaSuccess;
}

void synchronise() { check(cudaDeviceSynchronize()); }

void copy_aside(char* to, const char* from, Index bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, copy_stream));
}

void join_copies() {
  check(cudaEventRecord(copied, copy_stream));
  check(cudaStreamWaitEvent(stream, copied, 0));
}

Event::Event(bool is_timed) {
  cudaEvent_t event;
  check(cudaEventCreateWithFlags(&event, is_timed ? cudaEventDefault : cudaEventDisableTiming));
  handle_ = event;
}

Event::~Event() { cudaEventDestroy(static_cast<cudaEvent_t>(handle_)); }
void Event::record() { check(cudaEventRecord(static_cast<cudaEvent_t>(handle_), stream)); }
void Event::wait() const { check(cudaEventSynchronize(static_cast<cudaEvent_t>(handle_))); }

double Event::seconds_since(const Event& earlier) const {
  wait();
  float milliseconds;
  check(cudaEventElapsedTime(&milliseconds, static_cast<cudaEvent_t>(earlier.handle_), static_cast<cudaEvent_t>(handle_)));
  return milliseconds / 1e3;
}

struct Graph::State {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  std::vector<cudaGraphNode_t> nodes;

  ~State() {
    if (executable) cudaGraphExecDestroy(executable);
    if (graph) cudaGraphDestroy(graph);
  }
};

Graph::Graph(const std::vector<Launch>& launches, const std::vector<std::vector<int>>& predecessors)
    : state_(std::make_unique<State>()) {
  check(cudaGraphCreate(&state_->graph, 0));
  const int early = getenv("T_EARLY") ? atoi(getenv("T_EARLY")) : 0;  // TUNE
  for (size_t i = 0; i < launches.size(); ++i) {
    const NodeParameters parameters(launches[i]);
    cudaGraphNode_t& node = state_->nodes.emplace_back();
    check(cudaGraphAddKernelNode(&node, state_->graph, nullptr, 0, &parameters));
    for (int earlier : predecessors[i]) {
      cudaGraphEdgeData edge{};
      if (early == 1 || (early == 2 && predecessors[i].size() == 1))
        edge.from_port = cudaGraphKernelNodePortProgrammatic, edge.type = cudaGraphDependencyTypeProgrammatic;
      check(kAddEdges(state_->graph, &state_->nodes[earlier], &node, &edge, 1));
    }
  }
  const cudaError_t error = cudaGraphInstantiate(&state_->executable, state_->graph, 0);
  if (error == cudaErrorMemoryAllocation) throw OutOfMemory(explanation(error));
  check(error);
}

Graph::~Graph() = default;

void Graph::update(int node, const Launch& launch) {
  const NodeParameters parameters(launch);
  check(cudaGraphExecKernelNodeSetParams(state_->executable, state_->nodes[node], &parameters));
}

void Graph::launch() { check(cudaGraphLaunch(state_->executable, stream)); }

}  // namespace mlcore::cuda::runtime
