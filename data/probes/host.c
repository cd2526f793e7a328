// A program for the host's own compiler, linked to CUDA's runtime as Makefiles do it.
#include <cuda_runtime_api.h>

int main(void) {
  return cudaGetErrorName(cudaSuccess) == 0;
}
