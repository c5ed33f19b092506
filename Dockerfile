FROM rust:1.95-bookworm AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock build.rs ./
COPY migrations migrations
COPY console console
COPY src src
# The caches spare a rebuild its dependencies. They are not in the image, hence the copy.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/build/target \
    cargo build --release --locked --bin ratelimitd \
    && cp target/release/ratelimitd /usr/local/bin/

FROM debian:bookworm-slim
# The certificates are for TLS to Redis and Postgres.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 ratelimitd \
    && useradd --uid 10001 --gid 10001 --no-create-home --shell /usr/sbin/nologin ratelimitd \
    && install --directory --owner 10001 --group 10001 --mode 700 /data
COPY --from=build /usr/local/bin/ratelimitd /usr/local/bin/
# By number, so that Kubernetes can tell that this is not root.
USER 10001:10001
ENV RATELIMITD_LISTEN=0.0.0.0:8080 RATELIMITD_DATA_DIR=/data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["ratelimitd", "health"]
ENTRYPOINT ["ratelimitd"]
