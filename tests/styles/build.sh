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
  bazel)
    cp ../kernel.cu kernel.cu.cc && cp ../main.cc . && cp -R /usr/share/bazel/rules/cc rules_cc
    # Debian's rules_cc is newer than its Bazel, and TensorFlow 2.14 older than its Python.
    sed -i 's/, "use_cpp_toolchain"//; s/use_cpp_toolchain()/[]/' rules_cc/cc/private/rules_impl/*.bzl
    sed -i 's/^import pipes/import shlex as pipes/' third_party/gpus/crosstool/clang/bin/*not_gcc.tpl
    PYTHONWARNINGS=ignore bazel --batch --output_user_root="$work/out" --bazelrc=/etc/pinforge/bazelrc build --experimental_repo_remote_exec \
      --crosstool_top=@local_config_cuda//crosstool:toolchain --@local_config_cuda//:enable_cuda --config=pinforge //:program
    bazel-bin/program
    ;;
esac
