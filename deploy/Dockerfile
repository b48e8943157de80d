# Build from the repository's root:
#   docker build -f deploy/Dockerfile --target router -t fusewright-router .
#   docker build -f deploy/Dockerfile --target worker -t fusewright-worker .

FROM debian:12-slim AS build
WORKDIR /source
COPY scripts/install-system-packages scripts/system-packages.txt scripts/
RUN scripts/install-system-packages
COPY . .
RUN cmake --preset release && cmake --build --preset release --target fusewright && strip build/release/bin/fusewright

FROM debian:12-slim AS base
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates libpq5 \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home fusewright \
 && install -d -o fusewright -g fusewright -m 0700 /data
ENTRYPOINT ["fusewright"]

FROM base AS router
COPY --from=build /source/build/release/bin/fusewright /usr/local/bin/
USER 10001
ENV FUSEWRIGHT_DATA_DIR=/data FUSEWRIGHT_LISTEN=0.0.0.0:8470
EXPOSE 8470
CMD ["serve", "--no-worker"]

# PyTorch's wheel brings the CUDA libraries, and NVIDIA's container runtime brings the driver.
FROM base AS worker
ARG TORCH=torch
RUN apt-get update \
 && apt-get install -y --no-install-recommends bubblewrap g++ ninja-build python3-dev python3-venv \
 && rm -rf /var/lib/apt/lists/* \
 && python3 -m venv /opt/venv \
 && /opt/venv/bin/pip install --no-cache-dir "${TORCH}" numpy
COPY --from=build /source/build/release/bin/fusewright /usr/local/bin/
USER 10001
ENV PATH=/opt/venv/bin:$PATH XDG_DATA_HOME=/data NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["worker"]
