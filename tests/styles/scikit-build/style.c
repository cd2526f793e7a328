#include <Python.h>
#include <cuda_runtime_api.h>

static PyObject *greet(PyObject *self, PyObject *arguments) {
  printf("built: %s\n", cudaGetErrorName(cudaSuccess));
  Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"greet", greet, METH_NOARGS}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "style", NULL, -1, methods};
PyMODINIT_FUNC PyInit_style(void) { return PyModule_Create(&module); }
