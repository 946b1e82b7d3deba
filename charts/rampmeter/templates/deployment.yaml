apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "rampmeter.metadata" (list . "rampmeter") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # A replica is of use only once the Service routes to it.
  minReadySeconds: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- /* On the host's network, a new pod may need the ports of an old one. */}}
      maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}
      maxSurge: 1
  selector:
    matchLabels:
      {{- include "rampmeter.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "rampmeter.selector" . | fromYaml) (include "rampmeter.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "rampmeter.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      terminationGracePeriodSeconds: 15
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "rampmeter.selector" . | nindent 14 }}
      containers:
        - {{ include "rampmeter.container" . | indent 10 | trim }}
          args:
            - run
            - --namespace={{ .Release.Namespace }}
            - {{ include "rampmeter.image" (list . .Values.image.waiterRepository) | printf "--waiter-image=%s" | quote }}
            - --webhook-port={{ .Values.webhook.port }}
            - --metrics-port={{ .Values.metrics.port }}
            {{- if .Values.certificates.certManager.enabled }}
            - --external-certificate
            {{- else }}
            - --certificate-lifetime={{ int64 .Values.certificates.lifetimeSeconds }}
            {{- end }}
            {{- if .Values.component.configMap }}
            - --component=/component/{{ .Values.component.key }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: metadata.name}
            - name: POD_IP
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: status.podIP}
            - name: RUST_LOG
              value: rampmeter={{ .Values.logLevel }}
          ports:
            - {name: webhook, containerPort: {{ .Values.webhook.port }}, protocol: TCP}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}, protocol: TCP}
          # A herd of starting pods can starve a node, just when the operator is needed most.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          {{- with .Values.component.configMap }}
          volumeMounts:
            - {name: component, mountPath: /component, readOnly: true}
      volumes:
        - name: component
          # Without it the operator reports the fault and uses the built-in component.
          configMap: {name: {{ quote . }}, optional: true}
          {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "rampmeter.metadata" (list . "rampmeter") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "rampmeter.selector" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: rampmeter
  labels:
    {{- include "rampmeter.labels" . | nindent 4 }}
description: The pods that rampmeter holds must not crowd out the operator that frees them.
value: 1000000000
{{- end }}
