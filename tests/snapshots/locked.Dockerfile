# top for linux/amd64, rendered by pinforge. Change pinforge.yaml, not this file.
# It installs exactly the locked files, and checks each one's hash.
ARG DEV_BASE=127.0.0.1:43157/base:1@sha256:a1fcbaf346607d995c4d5c96eb6cc94142e33a8980073cfabaa93c6c4da2f90e

FROM ${DEV_BASE} AS dev-base

FROM dev-base AS dev-packages-1
ARG PINFORGE_SOURCE_TOY
RUN --mount=type=bind,source=environments/dev/setup.packages.sh,target=/dev/pinforge/setup.packages.sh \
    --mount=type=bind,source=environments/dev/packages/1-packages,target=/dev/pinforge/packages/1-packages \
    PINFORGE_IN_IMAGE=1 sh /dev/pinforge/setup.packages.sh /dev/pinforge/packages/1-packages

FROM dev-packages-1 AS dev-packages-2
ARG PINFORGE_SOURCE_TOY
RUN --mount=type=bind,source=environments/dev/setup.packages.sh,target=/dev/pinforge/setup.packages.sh \
    --mount=type=bind,source=environments/dev/packages/2-python,target=/dev/pinforge/packages/2-python \
    PINFORGE_IN_IMAGE=1 sh /dev/pinforge/setup.packages.sh /dev/pinforge/packages/2-python

FROM dev-packages-2 AS dev-python-1
ARG PIP_INDEX_URL
RUN --mount=type=bind,source=environments/dev/setup.python.sh,target=/dev/pinforge/setup.python.sh \
    --mount=type=bind,source=environments/dev/python/1,target=/dev/pinforge/python/1 \
    PINFORGE_IN_IMAGE=1 sh /dev/pinforge/setup.python.sh python3.11 /opt/venv /dev/pinforge/python/1

FROM dev-python-1 AS dev-tools
RUN --mount=type=bind,source=environments/dev/setup.tools.sh,target=/dev/pinforge/setup.tools.sh \
    --mount=type=bind,source=environments/dev/tools,target=/dev/pinforge/tools \
    PINFORGE_IN_IMAGE=1 sh /dev/pinforge/setup.tools.sh /dev/pinforge/tools

FROM dev-tools AS dev-image
ARG PINFORGE_SOURCE_TOY
RUN --mount=type=bind,source=environments/dev/setup.sources.sh,target=/dev/pinforge/setup.sources.sh \
    --mount=type=bind,source=environments/dev/keys,target=/dev/pinforge/keys \
    --mount=type=bind,source=environments/dev/etc,target=/dev/pinforge/etc \
    install -D -m 644 -t /etc/pinforge /dev/pinforge/etc/* && \
    PINFORGE_IN_IMAGE=1 sh /dev/pinforge/setup.sources.sh
ENV VIRTUAL_ENV="/opt/venv"
ENV PATH="/opt/venv/bin:${PATH}"
COPY environments/dev/profile.d/ /etc/profile.d/

FROM dev-image AS base

FROM base AS packages-1
ARG PINFORGE_SOURCE_TOY
RUN --mount=type=bind,source=setup.packages.sh,target=/dev/pinforge/setup.packages.sh \
    --mount=type=bind,source=packages/1-packages,target=/dev/pinforge/packages/1-packages \
    PINFORGE_IN_IMAGE=1 sh /dev/pinforge/setup.packages.sh /dev/pinforge/packages/1-packages

FROM packages-1 AS step-1
RUN ["sh", "-ec", "make --version"]

FROM step-1 AS step-2
RUN --mount=type=bind,source=steps/2.sh,target=/dev/pinforge/steps/2.sh \
    ["sh", "-e", "/dev/pinforge/steps/2.sh"]

FROM step-2 AS image
COPY etc/ /etc/pinforge/
COPY profile.d/ /etc/profile.d/

# ---- steps/2.sh
cd /tmp
echo "$HOME" >home
