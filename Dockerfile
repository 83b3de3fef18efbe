FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags="-s -X github.com/quorumgate/quorumgate/internal/version.release=$VERSION" \
    -o /out/quorumgate ./cmd/quorumgate \
 && mkdir /out/data \
 && mkdir -p -m 1777 /out/root/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/quorumgate /usr/local/bin/quorumgate
# `evidence reconcile` sorts in /tmp. COPY keeps the mode only of directories inside its source.
COPY --from=build /out/root/ /
# A new volume inherits its owner from this directory.
COPY --from=build --chown=65532:65532 /out/data /var/lib/quorumgate
USER 65532:65532
ENV QUORUMGATE_CONFIG=/etc/quorumgate/config.yaml \
    QUORUMGATE_DATA_DIR=/var/lib/quorumgate
VOLUME /var/lib/quorumgate
EXPOSE 7410 7411 7412/udp
ENTRYPOINT ["/usr/local/bin/quorumgate"]
CMD ["serve"]
