apiVersion: v1
kind: Service
metadata:
  {{- include "rampmeter.metadata" (list . "rampmeter") | nindent 2 }}
spec:
  selector:
    {{- include "rampmeter.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook, protocol: TCP}
    - {name: metrics, port: 8080, targetPort: metrics, protocol: TCP}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: rampmeter
  labels:
    {{- include "rampmeter.labels" . | nindent 4 }}
  {{- if .Values.certificates.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/rampmeter
  {{- end }}
webhooks:
  - name: pods.rampmeter.dev
    admissionReviewVersions: [v1]
    # caBundle is left out, not left empty: it is filled in later, and must not show as drift.
    clientConfig:
      service: {name: rampmeter, namespace: {{ .Release.Namespace | quote }}, path: /mutate, port: 443}
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    sideEffects: None
    # A later webhook may bind the pod to a node, which a gate would make invalid.
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
    namespaceSelector:
      {{- with .Values.namespaces.matchLabels }}
      matchLabels:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ concat (list "kube-system" .Release.Namespace) .Values.namespaces.exclude | uniq | toJson }}
        {{- with .Values.namespaces.include }}
        - key: kubernetes.io/metadata.name
          operator: In
          values: {{ toJson . }}
        {{- end }}
