#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>

#ifdef NDEBUG
#error "the image has turned assert off"
#endif

extern "C" void launch(const void *values, float *total);

int main(int count, char **) {
  if (count > 1) launch(nullptr, nullptr);
  std::printf("built: %s\n", cudaGetErrorName(cudaSuccess));
}
