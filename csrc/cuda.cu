// The stages on a GPU. A team is 4 to 32 neighbouring threads of a warp, as few as cover the
// classes: its loads are coalesced, and its sums are shuffles in a fixed order, with no atomics.
#include <cuda_runtime.h>

#include <algorithm>
#include <stdexcept>
#include <string>

#include "gumbel_peer_loss.h"

namespace labelquorum {
namespace {

template <int Width>
struct Warp {
  static constexpr int width = Width;
  using F = float;
  using U = uint32_t;
  using I = int32_t;

  float* shared;  // each thread has its own part, so no barrier is needed
  int classes;

  __device__ int lane() const { return threadIdx.x % width; }
  __device__ U column(int c) const { return c + lane(); }
  __device__ F& at(Scratch row, int c) {
    return shared[(c / width * kScratchRows + row) * blockDim.x + threadIdx.x];
  }

  __device__ void prefetch_linked(const float*, I, const int32_t*, int) const {}
  __device__ void read(Scratch row, const float* matrix, I i, float fill) {
    const float* from = matrix + int64_t(i) * classes + lane();
    for (int c = 0; c < classes; c += width) at(row, c) = c + lane() < classes ? from[c] : fill;
  }
  __device__ void write(Scratch row, float* matrix, I i) {
    float* to = matrix + int64_t(i) * classes + lane();
    for (int c = 0; c + lane() < classes; c += width) to[c] = at(row, c);
  }

  // A team with nothing to do has left the kernel, so no index is -1 here.
  template <class Value, class T>
  __device__ Value get(const T* array, I index) const {
    return Value(array[index]);
  }
  template <class T>
  __device__ void set(T* array, I index, T value) const {
    if (lane() == 0) array[index] = value;
  }
  __device__ bool any(bool condition) const { return condition; }

  // Teams of one warp may branch apart, so a shuffle names only its own team.
  __device__ F across(F x, int distance) const {
    const unsigned members = (0xffffffffu >> (32 - width)) << (threadIdx.x % 32 - lane());
    return __shfl_xor_sync(members, x, distance);
  }
  __device__ float sum(F x) const {
    for (int distance = width / 2; distance; distance /= 2) x += across(x, distance);
    return x;
  }
  __device__ float max(F x) const {
    for (int distance = width / 2; distance; distance /= 2) x = fmaxf(x, across(x, distance));
    return x;
  }
};

template <class Team, Stage stage>
__global__ void stage_kernel(const Call call, int n) {
  extern __shared__ float shared[];
  const int64_t index = (int64_t(blockIdx.x) * blockDim.x + threadIdx.x) / Team::width;
  if (index < n) Stages<Team>{call, {shared, call.classes}}.template step<stage>(index);
}

constexpr int kAverageThreads = 1024;

// One block per source.
__global__ void __launch_bounds__(kAverageThreads) average_kernel(const Call call) {
  __shared__ float totals[32], counts[32];
  const Warp<32> warp{};
  const int m = blockIdx.x, end = source_start(call, m + 1);
  float total = 0, count = 0;
  for (int k = source_start(call, m) + threadIdx.x; k < end; k += kAverageThreads) {
    total += call.terms[k];
    count += call.cast[k];
  }
  warp.set(totals, threadIdx.x / 32, warp.sum(total));
  warp.set(counts, threadIdx.x / 32, warp.sum(count));
  __syncthreads();
  if (threadIdx.x >= 32) return;
  count = warp.sum(counts[threadIdx.x]);
  warp.set(call.counts, m, count);
  warp.set(call.output, m, warp.sum(totals[threadIdx.x]) / fmaxf(count, 1));
}

void check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
  }
}

template <class Team>
struct Grid {
  const Call& call;

  template <Stage stage>
  void each(int n) {
    if (n == 0) return;
    const int bytes_per_thread = kScratchRows * sizeof(float) * ((call.classes - 1) / Team::width + 1);
    const int threads = std::min(256, 48 * 1024 / bytes_per_thread / 32 * 32);
    if (threads == 0) throw std::invalid_argument("the CUDA kernel takes at most 3,072 classes");
    const unsigned blocks = (int64_t(n) * Team::width + threads - 1) / threads;
    stage_kernel<Team, stage>
        <<<blocks, threads, threads * bytes_per_thread, cudaStream_t(call.stream)>>>(call, n);
    check(cudaGetLastError());
  }

  void average_terms() {
    if (call.sources == 0) return;
    average_kernel<<<call.sources, kAverageThreads, 0, cudaStream_t(call.stream)>>>(call);
    check(cudaGetLastError());
  }
};

// Makes the tensors' device current for one call.
struct OnDevice {
  int previous;
  explicit OnDevice(int device) {
    check(cudaGetDevice(&previous));
    check(cudaSetDevice(device));
  }
  ~OnDevice() { cudaSetDevice(previous); }
};

}  // namespace

void run_cuda(Op op, const Call& call) {
  const OnDevice guard(call.device);
  if (call.classes <= 4) return run(op, call, Grid<Warp<4>>{call});
  if (call.classes <= 8) return run(op, call, Grid<Warp<8>>{call});
  if (call.classes <= 16) return run(op, call, Grid<Warp<16>>{call});
  run(op, call, Grid<Warp<32>>{call});
}

}  // namespace labelquorum
