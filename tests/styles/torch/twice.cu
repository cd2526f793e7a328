#include <cuda_runtime.h>

__global__ void twice(float *values) { values[blockIdx.x] *= 2; }

void launch(float *values, int count, cudaStream_t stream) { twice<<<count, 1, 0, stream>>>(values); }
