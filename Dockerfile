FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package ml-pulsar \
    && install -D --strip target/release/ml-pulsar /image/usr/bin/ml-pulsar \
    && install -D -m 644 LICENSE /image/usr/share/doc/ml-pulsar/LICENSE \
    && python3 integration/licences.py --notices >/image/usr/share/doc/ml-pulsar/THIRD-PARTY-NOTICES

# The C library, certificate authorities and time zones, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /image /
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 6750
ENTRYPOINT ["/usr/bin/ml-pulsar"]
CMD ["serve"]
