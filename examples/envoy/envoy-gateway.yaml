# Paces Parameter Store calls in an Envoy Gateway. Each replica of its Envoy has its own budget.
# Checked against Envoy Gateway's and Gateway API's CRD schemas, but not tried there or against AWS.
#
# Envoy Gateway needs `config.envoyGateway.extensionApis.enableBackend=true`. Applications need
#   HTTP_PROXY=http://<the Gateway's Service>, and a NO_PROXY as in sidecar.yaml
#   AWS_ENDPOINT_URL_SSM=http://ssm.us-east-1.amazonaws.com
# Requests and answers, secrets included, cross the network to the Gateway unencrypted.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata: {name: aws, namespace: egress}
spec:
  provider:
    type: Kubernetes
    kubernetes:
      # The default is a load balancer, which would expose it outside the cluster.
      envoyService: {type: ClusterIP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: aws, namespace: egress}
spec:
  gatewayClassName: eg
  infrastructure:
    parametersRef: {group: gateway.envoyproxy.io, kind: EnvoyProxy, name: aws}
  listeners:
    - {name: http, protocol: HTTP, port: 80}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: Backend
metadata: {name: aws-ssm, namespace: egress}
spec:
  endpoints:
    - fqdn: {hostname: ssm.us-east-1.amazonaws.com, port: 443}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: aws-ssm, namespace: egress}
spec:
  targetRefs:
    - {group: gateway.envoyproxy.io, kind: Backend, name: aws-ssm}
  validation:
    wellKnownCACertificates: System
    hostname: ssm.us-east-1.amazonaws.com
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: aws-ssm, namespace: egress}
spec:
  parentRefs: [{name: aws}]
  hostnames: [ssm.us-east-1.amazonaws.com]
  rules:
    - backendRefs:
        - {group: gateway.envoyproxy.io, kind: Backend, name: aws-ssm}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata: {name: rampmeter, namespace: egress}
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: Gateway, name: aws}
  wasm:
    - name: rampmeter
      code:
        type: Image
        image: {url: "registry.example.com/platform/rampmeter-envoy:0.1.0"}
      config:
        sharePercent: 80
        maxWaitSeconds: 30
