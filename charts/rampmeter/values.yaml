image:
  # -- Where both images are. Every node must be able to pull the waiter for pods of any namespace.
  registry: rampmeter.dev
  # -- The operator's repository in that registry.
  repository: rampmeter
  # -- The waiter's repository in that registry.
  waiterRepository: rampmeter-wait
  # -- The tag of both. If empty, the chart's appVersion.
  tag: ""
  # -- For the operator. The waiter is always pulled IfNotPresent.
  pullPolicy: IfNotPresent
  # -- Names of Secrets for pulling the operator. A paced pod pulls the waiter with its own.
  pullSecrets: []

# -- Every replica admits pods. One of them, the leader, releases them.
replicas: 2

# -- Use the node's network, where the API server cannot reach pod addresses (such as Calico on EKS).
hostNetwork: false

webhook:
  # -- The port that the API server calls. EKS's default security groups allow 9443.
  port: 9443
  # -- After this long the API server admits the pod unpaced.
  timeoutSeconds: 3

namespaces:
  # -- Hold pods only in these namespaces. If empty, in all.
  include: []
  # -- Never hold pods in these. kube-system and the operator's own are always left alone.
  exclude: []
  # -- Hold pods only in namespaces that have these labels.
  matchLabels: {}

certificates:
  # -- How long the operator's own certificates are valid. They are replaced halfway.
  lifetimeSeconds: 31536000
  certManager:
    # -- Have cert-manager issue the certificate and fill in the webhook's caBundle.
    enabled: false
    # -- The issuer to use. If empty, the chart makes a CA of its own.
    issuerRef: {}

component:
  # -- A ConfigMap in the operator's namespace with a WebAssembly component to pace with.
  configMap: ""
  # -- Its key in that ConfigMap.
  key: rampmeter.wasm

metrics:
  # -- The port for /metrics and the probes.
  port: 8080
  serviceMonitor:
    # -- Needs the Prometheus Operator's CRDs.
    enabled: false
    # -- Labels by which your Prometheus selects it.
    labels: {}
  rules:
    # -- Alerts, as a PrometheusRule.
    enabled: false
    # -- Labels by which your Prometheus selects it.
    labels: {}
  dashboard:
    # -- A Grafana dashboard, as a ConfigMap.
    enabled: false
    # -- Labels by which Grafana's sidecar finds it.
    labels:
      grafana_dashboard: "1"

uninstall:
  # -- How long an uninstall frees pods at pace, before it frees the rest at once. Keep it under Helm's --timeout.
  paceSeconds: 240

# -- An existing PriorityClass. If empty, the chart makes one that outranks ordinary workloads.
priorityClassName: ""

# -- error, warn, info or debug.
logLevel: info

# -- For each replica.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 256Mi

# -- For the operator's pods. Remove runAsUser and runAsGroup on OpenShift.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

# -- For the operator's pods.
podLabels: {}
# -- For the operator's pods.
podAnnotations: {}
# -- For the operator's pods.
nodeSelector:
  kubernetes.io/os: linux
# -- For the operator's pods.
tolerations: []
# -- For the operator's pods, which spread over nodes without it.
affinity: {}
