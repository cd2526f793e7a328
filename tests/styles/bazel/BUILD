load("@local_config_cuda//cuda:build_defs.bzl", "cuda_library")

cuda_library(
    name = "kernel",
    srcs = ["kernel.cu.cc"],
    copts = ["-std=c++17"],
    deps = ["@local_config_cuda//cuda:cuda_headers"],
)

cc_binary(
    name = "program",
    srcs = ["main.cc"],
    deps = [":kernel", "@local_config_cuda//cuda:cuda_headers", "@local_config_cuda//cuda:cudart_static"],
)
