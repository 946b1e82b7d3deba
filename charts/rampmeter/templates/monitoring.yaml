{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "rampmeter.metadata" (list . "rampmeter" .Values.metrics.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rampmeter
  endpoints:
    - {port: metrics, interval: 15s}
{{- end }}
{{- if .Values.metrics.rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "rampmeter.metadata" (list . "rampmeter" .Values.metrics.rules.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "rampmeter.metadata" (list . "rampmeter-dashboard" .Values.metrics.dashboard.labels) | nindent 2 }}
data:
  rampmeter.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
