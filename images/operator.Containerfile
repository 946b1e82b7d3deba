# The operator and its command line.
# The build context is target/images/operator, which `cargo xtask dist` fills.
FROM scratch
COPY . /
USER 65532:65532
ENTRYPOINT ["/rampmeter"]
