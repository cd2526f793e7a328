// Half precision, whose header includes those of CCCL.
#include <cuda_fp16.h>

__global__ void twice(__half *values) {
  values[threadIdx.x] = __float2half(2 * __half2float(values[threadIdx.x]));
}
