# cuda-wheels for linux/amd64, rendered by pinforge. Change pinforge.yaml, not this file.
# It has no lock: apt and pip choose whatever the lists leave open.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS base

FROM base AS packages-1
RUN --mount=type=bind,source=setup.packages.sh,target=/dev/pinforge/setup.packages.sh \
    --mount=type=bind,source=packages/1-cuda-host.packages.txt,target=/dev/pinforge/packages/1-cuda-host.packages.txt \
    PINFORGE_IN_IMAGE=1 sh /dev/pinforge/setup.packages.sh /dev/pinforge/packages/1-cuda-host.packages.txt

FROM packages-1 AS packages-2
RUN --mount=type=bind,source=setup.packages.sh,target=/dev/pinforge/setup.packages.sh \
    --mount=type=bind,source=packages/2-python.packages.txt,target=/dev/pinforge/packages/2-python.packages.txt \
    PINFORGE_IN_IMAGE=1 sh /dev/pinforge/setup.packages.sh /dev/pinforge/packages/2-python.packages.txt

FROM packages-2 AS python-1
ARG PIP_INDEX_URL
RUN --mount=type=bind,source=setup.python.sh,target=/dev/pinforge/setup.python.sh \
    --mount=type=bind,source=python/1,target=/dev/pinforge/python/1 \
    PINFORGE_IN_IMAGE=1 sh /dev/pinforge/setup.python.sh python3 /opt/venv /dev/pinforge/python/1

FROM python-1 AS cuda
RUN --mount=type=bind,source=steps/gather-cuda.sh,target=/dev/pinforge/steps/gather-cuda.sh \
    ["sh", "-e", "/dev/pinforge/steps/gather-cuda.sh"]

FROM cuda AS image
ENV CUDA_HOME="/usr/local/cuda"
ENV PATH="/usr/local/cuda/bin:${PATH}"
ENV LD_LIBRARY_PATH="/opt/venv/lib/python3.11/site-packages/nvidia/cu13/lib:/opt/venv/lib/python3.11/site-packages/nvidia/cudnn/lib${LD_LIBRARY_PATH:+:${LD_LIBRARY_PATH}}"
ENV LIBRARY_PATH="/usr/local/cuda/lib64:/usr/local/cuda/lib64/stubs${LIBRARY_PATH:+:${LIBRARY_PATH}}"
ENV CPATH="/opt/venv/lib/python3.11/site-packages/nvidia/cudnn/include${CPATH:+:${CPATH}}"
ENV NVIDIA_VISIBLE_DEVICES="${NVIDIA_VISIBLE_DEVICES:-all}"
ENV NVIDIA_DRIVER_CAPABILITIES="${NVIDIA_DRIVER_CAPABILITIES:-compute,utility}"
ENV VIRTUAL_ENV="/opt/venv"
ENV PATH="/opt/venv/bin:${PATH}"
