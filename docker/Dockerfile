# Build from the top of the checkout: docker build -f docker/Dockerfile -t weir .
FROM node:20-bookworm-slim AS node

FROM rust:1.95-bookworm AS build
COPY --from=node /usr/local /opt/node
ENV PATH=$PATH:/opt/node/bin
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked -p weir && cp target/release/weir /weir

FROM debian:bookworm-slim
# Postgres is here so that the image also runs alone, without WEIR_DATABASE_URL.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl libssl3 postgresql tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /var/lib/weir --create-home weir
COPY --from=build /weir /usr/local/bin/weir
USER 10001
ENV WEIR_DATA_DIR=/var/lib/weir WEIR_LISTEN=0.0.0.0:7470
VOLUME /var/lib/weir
EXPOSE 7470
HEALTHCHECK --interval=10s --start-period=30s CMD ["curl", "-fsS", "http://127.0.0.1:7470/healthz"]
ENTRYPOINT ["tini", "--", "weir"]
CMD ["serve"]
