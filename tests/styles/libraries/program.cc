#include <cublas_v2.h>
#include <cudnn.h>

#include <cstdio>

int main() {
  int major = 0;
  if (cublasGetProperty(MAJOR_VERSION, &major) != CUBLAS_STATUS_SUCCESS) return 1;
  std::printf("built: cuBLAS %d, cuDNN %zu\n", major, cudnnGetVersion());
  return major != CUBLAS_VER_MAJOR || cudnnGetVersion() != CUDNN_VERSION;
}
