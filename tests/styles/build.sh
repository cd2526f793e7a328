#!/bin/sh
# Builds one style with its usual command, in a copy of this folder, and runs what needs no GPU.
# Usage: build.sh STYLE
set -eu
work=$(mktemp -d)
cp -R . "$work"
cd "$work/$1"
case $1 in
  make | libraries) make && ./program ;;
  cmake) cmake -B build -DCMAKE_CUDA_ARCHITECTURES=90 && cmake --build build && build/program ;;
  torch)
    TORCH_CUDA_ARCH_LIST=9.0 pip install --no-build-isolation --no-deps --no-index .
    cd / && python -c 'import torch, twice; assert torch.ops.style.twice; print("built")'
    ;;
  scikit-build)
    CUDAARCHS=90 pip install --no-build-isolation --no-deps --no-index .
    cd / && python -c 'import style; style.greet()'
    ;;
esac
