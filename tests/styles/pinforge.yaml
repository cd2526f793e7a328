# Each toolkit within reach, with what the styles in this folder need.
version: 1
environments:
  common:
    internal: true
    base: {bootstrap: debian/bookworm}
    apt: {packages: [cmake, g++, make, python3-dev]}
    python: {packages: [ninja, numpy, scikit-build-core, setuptools]}
    labels: {pinforge.test: styles}
  conda:
    extends: common
    conda: {packages: [cuda-nvcc-impl=12.8, cuda-cudart-dev, cuda-driver-dev]}
    python: {packages: [torch==2.8.0]}
    cuda: {archs: [sm_90], runs-on: [H100]}
  wheels:
    extends: common
    python: {packages: [torch==2.11.0, nvidia-cuda-nvcc]}
    cuda: {archs: [sm_90], runs-on: [H100]}
  debian:
    extends: common
    base: {bootstrap: debian/trixie}
    apt:
      sources: [{preset: debian-non-free}]
      packages: [bazel-bootstrap, bazel-rules-cc, bazel-rules-java, bazel-skylib, nvidia-cuda-toolkit]
    python: {packages: [torch==2.8.0]}
    cuda: {archs: [sm_90], runs-on: [H100], host-compiler: gcc-13}
