# cuda-debian for linux/amd64, rendered by pinforge. Change pinforge.yaml, not this file.
# It has no lock: apt and pip choose whatever the lists leave open.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS base

FROM base AS sources
ARG PINFORGE_SOURCE_DEBIAN
RUN --mount=type=bind,source=setup.sources.sh,target=/dev/pinforge/setup.sources.sh \
    PINFORGE_IN_IMAGE=1 sh /dev/pinforge/setup.sources.sh

FROM sources AS packages-1
RUN --mount=type=bind,source=setup.packages.sh,target=/dev/pinforge/setup.packages.sh \
    --mount=type=bind,source=packages/1-cuda-debian.packages.txt,target=/dev/pinforge/packages/1-cuda-debian.packages.txt \
    PINFORGE_IN_IMAGE=1 sh /dev/pinforge/setup.packages.sh /dev/pinforge/packages/1-cuda-debian.packages.txt

FROM packages-1 AS cuda
RUN --mount=type=bind,source=steps/gather-cuda.sh,target=/dev/pinforge/steps/gather-cuda.sh \
    ["sh", "-e", "/dev/pinforge/steps/gather-cuda.sh"]

FROM cuda AS image
ENV CUDA_HOME="/usr/local/cuda"
ENV PATH="/usr/local/cuda/bin:${PATH}"
ENV LIBRARY_PATH="/usr/local/cuda/lib64:/usr/local/cuda/lib64/stubs${LIBRARY_PATH:+:${LIBRARY_PATH}}"
ENV C_INCLUDE_PATH="/usr/local/cuda/include${C_INCLUDE_PATH:+:${C_INCLUDE_PATH}}"
ENV CPLUS_INCLUDE_PATH="/usr/local/cuda/include${CPLUS_INCLUDE_PATH:+:${CPLUS_INCLUDE_PATH}}"
ENV NVIDIA_VISIBLE_DEVICES="${NVIDIA_VISIBLE_DEVICES:-all}"
ENV NVIDIA_DRIVER_CAPABILITIES="${NVIDIA_DRIVER_CAPABILITIES:-compute,utility}"
