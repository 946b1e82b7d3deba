# The waiter, which copies itself into the pods that it holds.
# The build context is target/images/wait, which `cargo xtask dist` fills.
FROM scratch
COPY . /
USER 65532:65532
ENTRYPOINT ["/rampmeter-wait"]
