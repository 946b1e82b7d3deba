# Paces one workload's Parameter Store calls in its Istio sidecar. Each pod has its own budget.
# Checked against Istio's CRD schemas, but not tried in a mesh or against AWS.
#
# The application needs AWS_ENDPOINT_URL_SSM=http://ssm.us-east-1.amazonaws.com
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: aws-ssm, namespace: external-secrets}
spec:
  hosts: [ssm.us-east-1.amazonaws.com]
  exportTo: [.]
  location: MESH_EXTERNAL
  resolution: DNS
  ports:
    - {name: http, number: 80, protocol: HTTP, targetPort: 443}
    - {name: tls, number: 443, protocol: TLS}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata: {name: aws-ssm, namespace: external-secrets}
spec:
  host: ssm.us-east-1.amazonaws.com
  exportTo: [.]
  trafficPolicy:
    portLevelSettings:
      - port: {number: 80}
        tls:
          mode: SIMPLE
          sni: ssm.us-east-1.amazonaws.com
          subjectAltNames: [ssm.us-east-1.amazonaws.com]
---
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata: {name: rampmeter, namespace: external-secrets}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: external-secrets}
  # Outbound traffic, in plain HTTP.
  match:
    - mode: CLIENT
      ports: [{number: 80}]
  url: oci://registry.example.com/platform/rampmeter-envoy:0.1.0
  pluginConfig:
    sharePercent: 20
    maxWaitSeconds: 30
