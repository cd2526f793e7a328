// This header includes those of cuBLAS, cuSPARSE and cuSOLVER.
#include <ATen/cuda/CUDAContextLight.h>
#include <Python.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

void launch(float *values, int count, cudaStream_t stream);

TORCH_LIBRARY(style, library) {
  library.def("twice", [](at::Tensor values) { launch(values.data_ptr<float>(), values.numel(), c10::cuda::getCurrentCUDAStream()); });
}

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "twice"};
PyMODINIT_FUNC PyInit_twice() { return PyModule_Create(&module); }
