#include <cuda_fp16.h>

#include <cub/block/block_reduce.cuh>

__global__ void sum(const __half *values, float *total) {
  using Reduce = cub::BlockReduce<float, 32>;
  __shared__ Reduce::TempStorage storage;
  float own = Reduce(storage).Sum(__half2float(values[threadIdx.x]));
  if (threadIdx.x == 0) *total = own;
}

extern "C" void launch(const void *values, float *total) { sum<<<1, 32>>>(static_cast<const __half *>(values), total); }
