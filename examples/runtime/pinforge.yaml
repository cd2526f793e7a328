# A devel image that compiles a CUDA program, and a small image that only runs it.
version: 1
environments:
  devel:
    base: {bootstrap: debian/bookworm}
    apt: {packages: [cmake, g++, gdb, git, make]}
    conda: {packages: [cuda-nvcc-impl=12.9, cuda-cudart-dev, libcublas-dev, libcurand-dev]}
    cuda: {archs: [sm_80, sm_90], runs-on: [A100, H100]}
  builder:
    internal: true
    base: {environment: devel}
    steps:
      - copy: {src: pi.cu, dest: /src/}
      - run: nvcc -O2 -cudart shared -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 /src/pi.cu -o /src/pi
  runtime:
    base: {bootstrap: debian/bookworm}
    # With no version, it gets the builder's major. Without it, `pinforge build` says that it is missing.
    conda: {packages: [cuda-cudart]}
    cuda: {runs-on: [A100, H100]}
    steps:
      - copy: {environment: builder, src: /src/pi, dest: /usr/local/bin/pi}
    cmd: [pi]
    tests:
      - {run: pi, stdout: "pi is about 3.14", gpu: true}
