# Finds the toolkit as many projects do: by the nvcc on PATH.
CUDA := $(patsubst %/bin/nvcc,%,$(shell which nvcc))

program: ../main.cc libkernel.a
	$(CXX) $(CPPFLAGS) -I$(CUDA)/include $^ -L/usr/local/cuda/lib64 -lcudart -o $@

libkernel.a: ../kernel.cu
	$(CUDA_HOME)/bin/nvcc -arch=sm_90 -c $< -o kernel.o
	ar rcs $@ kernel.o
