# docker build -t queuewatch .
#
# To use a static binary that is already built, replace the first stage with a folder that holds
# out/ARCH/queuewatch and out/ca-certificates.crt: --build-context build=FOLDER

FROM rust:1.95-alpine AS build
ARG TARGETARCH
RUN apk add --no-cache build-base ca-certificates
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo build --release --locked --package queuewatch \
    && install -D target/release/queuewatch "/out/${TARGETARCH}/queuewatch" \
    && cp /etc/ssl/certs/ca-certificates.crt /out/

FROM scratch
ARG TARGETARCH
LABEL org.opencontainers.image.title="queuewatch" \
      org.opencontainers.image.description="Prometheus exporter for Azure Service Bus, Amazon SQS and SQL outbox tables" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /out/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/${TARGETARCH}/queuewatch /usr/local/bin/queuewatch
COPY LICENSE /LICENSE
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENV PATH=/usr/local/bin \
    QUEUEWATCH_WEB_LISTEN_ADDRESS=:9742
EXPOSE 9742
ENTRYPOINT ["/usr/local/bin/queuewatch"]
