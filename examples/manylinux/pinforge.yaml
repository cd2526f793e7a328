# The image in which CUDA wheels for manylinux_2_28 are built: AlmaLinux 8, for its old glibc.
version: 1
environments:
  wheels:
    base: quay.io/pypa/manylinux_2_28_x86_64
    rpm:
      sources: [{preset: nvidia-cuda}]
      manifests: [cuda.rpms.txt]
      packages: [gcc-toolset-13]
    cuda: {version: "12.8", archs: [sm_80, sm_90]}
jobs:
  wheel:
    environment: wheels
    run: |
      /opt/python/cp312-cp312/bin/python -m pip wheel --no-deps --wheel-dir /tmp/wheels .
      auditwheel repair --exclude 'libcuda*' --exclude 'libnccl*' --wheel-dir dist /tmp/wheels/*.whl
