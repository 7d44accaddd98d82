// The stages on a GPU. A team is 4 to 32 neighbouring threads of a warp, as few as cover the
// classes: its loads are coalesced, and its sums are shuffles in a fixed order, with no atomics.
#include <cuda_runtime.h>

#include <algorithm>
#include <initializer_list>
#include <stdexcept>
#include <string>

#include "gumbel_peer_loss.h"

namespace labelquorum {
namespace {

// A thread loads and stores `Run` neighbouring classes at once.
template <int Width, int Run = 1>
struct Warp {
  static constexpr int width = Width, span = Width * Run;
  struct alignas(Run * sizeof(float)) Floats {
    float each[Run];
  };
  using F = float;
  using U = uint32_t;
  using I = int32_t;

  float* shared;  // each thread has its own part, so no barrier is needed
  int classes;

  __device__ int lane() const { return threadIdx.x % width; }
  __host__ __device__ int columns() const { return (classes + span - 1) / span * span; }
  __device__ U column(int c) const { return c / span * span + lane() * Run + c % span / width; }
  __device__ F& at(Scratch row, int c) {
    return shared[(c / width * kScratchRows + row) * blockDim.x + threadIdx.x];
  }

  __device__ void prefetch_linked(const float*, I, const int32_t*, int) const {}
  __device__ void read(Scratch row, const float* matrix, I i, float fill) {
    const Floats* from = reinterpret_cast<const Floats*>(matrix + int64_t(i) * classes);
    for (int c = 0; c < classes; c += span) {
      const bool inside = int(column(c)) < classes;
      const Floats loaded = inside ? from[column(c) / Run] : Floats{};
      for (int k = 0; k < Run; ++k) at(row, c + k * width) = inside ? loaded.each[k] : fill;
    }
  }
  __device__ void write(Scratch row, float* matrix, I i) {
    Floats* to = reinterpret_cast<Floats*>(matrix + int64_t(i) * classes);
    for (int c = 0; int(column(c)) < classes; c += span) {
      Floats stored;
      for (int k = 0; k < Run; ++k) stored.each[k] = at(row, c + k * width);
      to[column(c) / Run] = stored;
    }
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

template <class Kernel, class... More>
void launch(Kernel kernel, unsigned blocks, unsigned threads, size_t shared_bytes, const Call& call,
            More... more) {
  const cudaLaunchConfig_t config{blocks, threads, shared_bytes, cudaStream_t(call.stream)};
  const cudaError_t status = cudaLaunchKernelEx(&config, kernel, call, more...);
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
    const int columns = Team{nullptr, call.classes}.columns();
    const int bytes_per_thread = kScratchRows * sizeof(float) * columns / Team::width;
    const int threads = std::min(256, 48 * 1024 / bytes_per_thread / 32 * 32);
    if (threads == 0) throw std::invalid_argument("the CUDA kernel takes at most 3,072 classes");
    const unsigned blocks = (int64_t(n) * Team::width + threads - 1) / threads;
    launch(stage_kernel<Team, stage>, blocks, threads, threads * bytes_per_thread, call, n);
  }

  void average_terms() {
    if (call.sources > 0) launch(average_kernel, call.sources, kAverageThreads, 0, call);
  }
};

// Whether every row starts at a multiple of 16 bytes.
bool has_aligned_rows(const Call& call) {
  uintptr_t bits = call.classes * sizeof(float);
  for (const float* matrix : std::initializer_list<const float*>{
           call.logits, call.source_logits, call.tangent, call.grad_output, call.output,
           call.grad_logits, call.grad_source_logits, call.costs, call.mass}) {
    bits |= uintptr_t(matrix);
  }
  return bits % 16 == 0;
}

}  // namespace

// The caller has made the tensors' device current.
void run_cuda(Op op, const Call& call) {
  if (call.classes <= 4) return run(op, call, Grid<Warp<4>>{call});
  if (call.classes <= 8) return run(op, call, Grid<Warp<8>>{call});
  if (call.classes <= 16) return run(op, call, Grid<Warp<16>>{call});
  if (!has_aligned_rows(call)) return run(op, call, Grid<Warp<32>>{call});
  if (call.classes <= 32) return run(op, call, Grid<Warp<8, 4>>{call});
  if (call.classes <= 64) return run(op, call, Grid<Warp<16, 4>>{call});
  run(op, call, Grid<Warp<32, 4>>{call});
}

}  // namespace labelquorum
