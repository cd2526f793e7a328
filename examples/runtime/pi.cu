// Estimates pi from the share of random points that fall into a circle.
#include <curand_kernel.h>

#include <cstdio>

constexpr int BLOCKS = 1024, THREADS = 256, POINTS = 4096;

__global__ void count_hits(unsigned long long *hits) {
  curandStatePhilox4_32_10_t random;
  curand_init(1, blockIdx.x * blockDim.x + threadIdx.x, 0, &random);
  unsigned own = 0;
  for (int i = 0; i < POINTS; i++) {
    float x = curand_uniform(&random), y = curand_uniform(&random);
    own += x * x + y * y <= 1;
  }
  atomicAdd(hits, own);
}

int main() {
  unsigned long long *hits, total = 0;
  cudaMalloc(&hits, sizeof total);
  cudaMemset(hits, 0, sizeof total);
  count_hits<<<BLOCKS, THREADS>>>(hits);
  cudaMemcpy(&total, hits, sizeof total, cudaMemcpyDeviceToHost);
  if (cudaError_t error = cudaGetLastError()) {
    std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
    return 1;
  }
  std::printf("pi is about %.5f\n", 4.0 * total / BLOCKS / THREADS / POINTS);
}
