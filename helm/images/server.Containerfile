# From the repository's root:  buildah build -f helm/images/server.Containerfile -t workspaces-server:0.1.0 .
# For WSD_OCR, add:            --build-arg PACKAGES="poppler-utils tesseract-ocr"

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package ws-daemon

FROM docker.io/library/debian:bookworm-slim
ARG PACKAGES=""
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git tini $PACKAGES \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 65532 --group 65532 /data
COPY --from=build /source/target/release/wsd /usr/local/bin/
ENV WSD_DATA=/data WSD_LISTEN=0.0.0.0:7420 HOME=/tmp
USER 65532:65532
EXPOSE 7420
# A Git that is ended early leaves children, which process 1 has to reap.
ENTRYPOINT ["tini", "--", "wsd"]
CMD ["serve"]
