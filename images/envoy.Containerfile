# The Envoy filter, as Istio and Envoy Gateway load it: one layer that holds plugin.wasm.
# The build context is target/images/envoy, which `cargo xtask dist` fills.
FROM scratch
COPY rampmeter_envoy.wasm /plugin.wasm
