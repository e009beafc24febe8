# From the repository's root:  buildah build -f helm/images/sidecar.Containerfile -t workspaces-sidecar:0.1.0 .
# In a sandbox's own recipe:   COPY --from=workspaces-sidecar:0.1.0 /usr/local/bin/ /usr/local/bin/

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN programs=$(scripts/build-static) && mkdir /programs /empty && cp "$programs/ws-sidecar" "$programs/wsctl" /programs

FROM scratch
COPY --from=build /programs/ /usr/local/bin/
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /empty/ /workspace/
COPY --from=build --chown=65532:65532 /empty/ /tmp/
ENV PATH=/usr/local/bin HOME=/tmp
USER 65532:65532
WORKDIR /workspace
ENTRYPOINT ["/usr/local/bin/ws-sidecar"]
