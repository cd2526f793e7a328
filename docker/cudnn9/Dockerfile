# cudnn9 for linux/amd64, rendered by pinforge. Change pinforge.yaml, not this file.
# It has no lock: apt and pip choose whatever the lists leave open.
ARG BASE=nvidia/cuda:12.3.1-devel-ubuntu22.04

FROM ${BASE} AS base
USER root

FROM base AS sources
ARG PINFORGE_SOURCE_NVIDIA_CUDA
RUN --mount=type=bind,source=setup.sources.sh,target=/dev/pinforge/setup.sources.sh \
    PINFORGE_IN_IMAGE=1 sh /dev/pinforge/setup.sources.sh

FROM sources AS packages-1
RUN --mount=type=bind,source=setup.packages.sh,target=/dev/pinforge/setup.packages.sh \
    --mount=type=bind,source=packages/1-cuda.packages.txt,target=/dev/pinforge/packages/1-cuda.packages.txt \
    PINFORGE_IN_IMAGE=1 sh /dev/pinforge/setup.packages.sh /dev/pinforge/packages/1-cuda.packages.txt

FROM packages-1 AS image
ENV CUDA_HOME="/usr/local/cuda-12.3"
ENV PATH="/usr/local/cuda-12.3/bin:${PATH}"
ENV LD_LIBRARY_PATH="/usr/local/cuda-12.3/lib64:/usr/local/cuda-12.3/extras/CUPTI/lib64${LD_LIBRARY_PATH:+:${LD_LIBRARY_PATH}}"
ENV LIBRARY_PATH="/usr/local/cuda-12.3/lib64:/usr/local/cuda-12.3/lib64/stubs${LIBRARY_PATH:+:${LIBRARY_PATH}}"
ENV NVIDIA_VISIBLE_DEVICES="${NVIDIA_VISIBLE_DEVICES:-all}"
ENV NVIDIA_DRIVER_CAPABILITIES="${NVIDIA_DRIVER_CAPABILITIES:-compute,utility}"
