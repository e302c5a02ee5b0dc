// Each of two blocks copies 64 rows of x, in reverse, behind an mbarrier. The
// last block to finish adds the two halves.

#include <cuda/atomic>
#include <cuda/ptx>
#include <cuda_pipeline.h>

namespace ptx = cuda::ptx;

constexpr int kThreads = 128, kRows = 64, kColumns = 16;
constexpr int kHalf = kRows * kColumns;

__device__ unsigned tickets = 0, flag = 0;

extern "C" __global__ void arrivals(const float *x, float *y) {
  __shared__ alignas(16) float tile[kHalf];
  __shared__ uint64_t barrier;
  int thread = threadIdx.x;
  x += blockIdx.x * kHalf;
  if (thread == 0) {
    ptx::mbarrier_init(&barrier, 2 * kThreads);
    ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster);
    // NVIDIA's headers have no function for these.
    size_t address = __cvta_generic_to_global(x);
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], 1024;" ::"l"(address));
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
  }
  __syncthreads();

  // The four lanes of a row take its number from the last of them.
  int row = __shfl_sync(~0u, kRows - 1 - thread / 4 + 3 - thread % 4, 3, 4);
  const float *source = x + row * kColumns + thread % 4 * 4;
  __pipeline_memcpy_async(tile + thread * 4, source, 16);
  // The function of CUDA 13.0 leaves out the state space.
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(
      unsigned(__cvta_generic_to_shared(&barrier))));
  __pipeline_memcpy_async(tile + kHalf / 2 + thread * 4, source - kHalf / 2,
                          16);
  __pipeline_arrive_on(&barrier);
  ptx::mbarrier_arrive(&barrier);
  while (!ptx::mbarrier_try_wait_parity(&barrier, 0))
    ;
  for (int i = thread; i < kHalf; i += kThreads)
    y[blockIdx.x * kHalf + i] = tile[i];

  __syncthreads();
  bool isLast = false;
  if (thread == 0) {
    __threadfence();
    atomicExch(&flag, 1);
    isLast = atomicInc(&tickets, 1) == 1;
    cuda::atomic_thread_fence(cuda::memory_order_acq_rel,
                              cuda::thread_scope_device);
    isLast &= cuda::atomic_ref<unsigned, cuda::thread_scope_device>(flag).load(
        cuda::memory_order_relaxed);
  }
  if (__syncthreads_or(isLast))
    for (int i = thread; i < kHalf; i += kThreads)
      y[i] += y[kHalf + i];
}
