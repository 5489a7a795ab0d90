# The images of `cargo xtask image`, for amd64 and arm64:
#   docker buildx build --platform linux/amd64,linux/arm64 --target agent --tag REGISTRY/pinnace-agent:VERSION --push .
# The other targets are agent-slim and upstream.

FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS tools
ARG HELM_VERSION=4.2.0
ARG KUSTOMIZE_VERSION=5.8.1
ARG TARGETARCH
ENV CGO_ENABLED=0 GOARCH=$TARGETARCH GOFLAGS=-trimpath
RUN go install -ldflags "-s -w -X helm.sh/helm/v4/internal/version.version=v$HELM_VERSION" "helm.sh/helm/v4/cmd/helm@v$HELM_VERSION" \
    && go install -ldflags "-s -w" "sigs.k8s.io/kustomize/kustomize/v5@v$KUSTOMIZE_VERSION" \
    && mkdir /tools \
    && find "$(go env GOPATH)/bin" -type f -exec mv {} /tools/ \;

# It has git and ssh, which go into the upstream's image with their libraries.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY --from=tools /tools/ /tools/
COPY . .
RUN cargo xtask image --tools /tools --unpacked --out /roots

FROM scratch AS agent-slim
COPY --from=build /roots/agent-slim/ /
ENV PATH=/usr/local/bin:/usr/bin:/bin HOME=/tmp PINNACE_SLIM_IMAGE=1
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/pinnace-agent"]

FROM scratch AS upstream
COPY --from=build /roots/upstream/ /
ENV PATH=/usr/local/bin:/usr/bin:/bin HOME=/tmp
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/pinnace"]

FROM scratch AS agent
COPY --from=build /roots/agent/ /
ENV PATH=/usr/local/bin:/usr/bin:/bin HOME=/tmp
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/pinnace-agent"]
