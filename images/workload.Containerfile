# For tests only: a workload that calls the AWS stand-in, and the pods' sandbox image.
# The build context is target/images/workload, which `cargo xtask test` fills.
FROM scratch
COPY . /
USER 65532:65532
ENTRYPOINT ["/caller"]
