# From the top of the checkout: docker build -f deploy/Dockerfile -t a2a-gate:0.2.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package a2a-gate && mkdir /state

# The C library and the public certificate authorities, with no shell or package manager.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/a2a-gate /usr/local/bin/a2a-gate
COPY --from=build --chown=65532:65532 /state /var/lib/a2a-gate
USER 65532:65532
EXPOSE 8443 9901
ENTRYPOINT ["/usr/local/bin/a2a-gate"]
CMD ["run", "/etc/a2a-gate/policy.yaml"]
