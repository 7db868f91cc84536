# The agent and the libraries that it loads: no shell, no package manager.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY scripts/common.sh scripts/install-deps.sh scripts/
RUN scripts/install-deps.sh build
COPY . .
RUN cmake -S . -B build \
    && cmake --build build --parallel "$(nproc)" \
    && packaging/image-root.sh build/oomcast /image

FROM scratch
LABEL org.opencontainers.image.title="oomcast" \
      org.opencontainers.image.description="Forecasts OOM kills of PyTorch jobs"
COPY --from=build /image /
ENV PATH=/usr/bin
EXPOSE 9787
ENTRYPOINT ["oomcast"]
CMD ["agent", "--listen", ":9787"]
