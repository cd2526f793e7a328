program: program.cc
	$(CXX) -I$(CUDA_HOME)/include $< -L$(CUDA_HOME)/lib64 -lcublas -lcudnn -lcudart -o $@
