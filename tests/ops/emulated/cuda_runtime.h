// As much of CUDA as csrc/cuda.cu uses, on a CPU. Blocks run one after another. A block's threads
// are coroutines, and each runs until it waits at a shuffle or a barrier.
//
// What a GPU would leave undefined throws here: a shuffle with a thread that is outside its mask or
// has ended, and a launch past the limits. Shared memory starts as NaN, and must not be overrun.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <stdexcept>
#include <vector>

#define __device__
#define __host__
#define __global__
#define __launch_bounds__(threads)
#define __shared__ thread_local

using cudaStream_t = void*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };
inline const char* cudaGetErrorString(cudaError_t) { return "invalid configuration"; }

struct dim3 {
  unsigned x;
  dim3(unsigned x = 0) : x(x) {}
};
inline dim3 threadIdx, blockIdx, blockDim;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

namespace labelquorum {
namespace {
thread_local float shared[48 * 1024 / sizeof(float)];
}
}  // namespace labelquorum

namespace emulated {

struct Thread {
  ucontext_t context;
  std::vector<char> stack = std::vector<char>(64 * 1024);
  std::deque<float> inbox[32];  // by the sender's lane
  bool ended;
};

inline std::vector<Thread> threads(1024);
inline ucontext_t scheduler;
inline std::function<void()> kernel;
inline unsigned at_barrier;
inline size_t events;  // stops growing once no thread can go on
inline const char* fault;

inline void wait() { swapcontext(&threads[threadIdx.x].context, &scheduler); }

inline void run_thread() {
  kernel();
  threads[threadIdx.x].ended = true;
  ++events;
}

inline void run_block() {
  at_barrier = 0;
  for (unsigned t = 0; t < blockDim.x; ++t) {
    Thread& thread = threads[t];
    getcontext(&thread.context);
    thread.context.uc_stack = {thread.stack.data(), 0, thread.stack.size()};
    thread.context.uc_link = &scheduler;
    makecontext(&thread.context, run_thread, 0);
    thread.ended = false;
  }
  const auto has_ended = [](const Thread& thread) { return thread.ended; };
  while (!std::all_of(threads.begin(), threads.begin() + blockDim.x, has_ended)) {
    const size_t before = events;
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
      if (!threads[threadIdx.x].ended) swapcontext(&scheduler, &threads[threadIdx.x].context);
    }
    if (events == before) throw std::logic_error("threads wait for one that never comes");
  }
}

}  // namespace emulated

inline float __shfl_xor_sync(unsigned members, float value, int distance) {
  using namespace emulated;
  const unsigned lane = threadIdx.x % 32, other = lane ^ distance;
  if (!(members >> lane & members >> other & 1)) fault = "a shuffle leaves its mask";
  threads[threadIdx.x ^ distance].inbox[lane].push_back(value);
  ++events;
  std::deque<float>& inbox = threads[threadIdx.x].inbox[other];
  while (inbox.empty()) wait();
  value = inbox.front();
  inbox.pop_front();
  return value;
}

inline void __syncthreads() {
  using namespace emulated;
  const unsigned all_arrived = (at_barrier++ / blockDim.x + 1) * blockDim.x;
  ++events;
  while (at_barrier < all_arrived) wait();
}

template <class Kernel, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel kernel,
                               Arguments... arguments) {
  using labelquorum::shared;
  blockDim = config->blockDim;
  const bool empty = config->gridDim.x == 0 || blockDim.x == 0;
  if (empty || blockDim.x > 1024 || config->dynamicSmemBytes > sizeof shared) {
    return cudaErrorInvalidConfiguration;
  }
  emulated::kernel = [&] { kernel(arguments...); };
  emulated::fault = nullptr;
  float* const unowned = shared + config->dynamicSmemBytes / sizeof(float);
  for (blockIdx.x = 0; blockIdx.x < config->gridDim.x; ++blockIdx.x) {
    std::fill(shared, std::end(shared), NAN);
    emulated::run_block();
    if (!std::all_of(unowned, std::end(shared), [](float x) { return std::isnan(x); })) {
      emulated::fault = "a block writes past its shared memory";
    }
  }
  if (emulated::fault) throw std::logic_error(emulated::fault);
  return cudaSuccess;
}
