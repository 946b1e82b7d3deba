# Envoy beside one application: plain HTTP in on loopback, AWS's host name kept, TLS out.
# The tests run this file against a stand-in for AWS. It has not been tried against AWS itself.
#
# The application needs:
#   HTTP_PROXY=http://127.0.0.1:10000
#   NO_PROXY=169.254.169.254,169.254.170.2,169.254.170.23   (credential endpoints, and your own hosts)
#   AWS_ENDPOINT_URL_SSM=http://ssm.us-east-1.amazonaws.com
#   AWS_ENDPOINT_URL_RDS=http://rds.us-east-1.amazonaws.com
#   AWS_ENDPOINT_URL_SECRETS_MANAGER=http://secretsmanager.us-east-1.amazonaws.com
admin:
  address:
    socket_address: {address: 127.0.0.1, port_value: 9901}

static_resources:
  listeners:
    - name: aws
      address:
        socket_address: {address: 127.0.0.1, port_value: 10000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: aws
                route_config:
                  virtual_hosts:
                    # The signature covers the host, so no route may rewrite it.
                    - name: ssm
                      domains: [ssm.us-east-1.amazonaws.com]
                      routes: [{match: {prefix: /}, route: {cluster: ssm, timeout: 60s}}]
                    - name: rds
                      domains: [rds.us-east-1.amazonaws.com]
                      routes: [{match: {prefix: /}, route: {cluster: rds, timeout: 60s}}]
                    - name: secretsmanager
                      domains: [secretsmanager.us-east-1.amazonaws.com]
                      routes: [{match: {prefix: /}, route: {cluster: secretsmanager, timeout: 60s}}]
                http_filters:
                  - name: rampmeter
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
                      config:
                        name: rampmeter
                        vm_config:
                          # Filters with the same vm_id share one budget, also across reloads.
                          vm_id: rampmeter
                          runtime: envoy.wasm.runtime.v8
                          code: {local: {filename: /etc/envoy/rampmeter-envoy.wasm}}
                        configuration:
                          "@type": type.googleapis.com/google.protobuf.StringValue
                          value: '{"sharePercent": 80, "maxWaitSeconds": 30}'
                  # Keeps a request off the upstream connection while its body is held.
                  - name: envoy.filters.http.buffer
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.buffer.v3.Buffer
                      max_request_bytes: 1048576
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: ssm
      type: LOGICAL_DNS
      dns_lookup_family: V4_PREFERRED
      load_assignment:
        cluster_name: ssm
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: ssm.us-east-1.amazonaws.com, port_value: 443}
      # Asks for the request's host by SNI, and accepts only a certificate for that name.
      typed_extension_protocol_options: &http
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          upstream_http_protocol_options: {auto_sni: true, auto_san_validation: true}
          explicit_http_config: {http_protocol_options: {}}
      transport_socket: &tls
        name: envoy.transport_sockets.tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          common_tls_context:
            tls_params: {tls_maximum_protocol_version: TLSv1_3}
            validation_context:
              trusted_ca: {filename: /etc/ssl/certs/ca-certificates.crt}
    - name: rds
      type: LOGICAL_DNS
      dns_lookup_family: V4_PREFERRED
      load_assignment:
        cluster_name: rds
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: rds.us-east-1.amazonaws.com, port_value: 443}
      typed_extension_protocol_options: *http
      transport_socket: *tls
    - name: secretsmanager
      type: LOGICAL_DNS
      dns_lookup_family: V4_PREFERRED
      load_assignment:
        cluster_name: secretsmanager
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: secretsmanager.us-east-1.amazonaws.com, port_value: 443}
      typed_extension_protocol_options: *http
      transport_socket: *tls
