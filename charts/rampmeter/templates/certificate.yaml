{{- if not .Values.certificates.certManager.enabled }}
# The operator fills it. It is rendered so that an uninstall removes it.
apiVersion: v1
kind: Secret
metadata:
  {{- include "rampmeter.metadata" (list . "rampmeter-tls") | nindent 2 }}
type: Opaque
{{- else }}
{{- if not .Values.certificates.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "rampmeter.metadata" (list . "rampmeter-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
# The CA outlives the certificates that it signs, so renewing one leaves the caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "rampmeter.metadata" (list . "rampmeter-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: rampmeter-ca
  secretName: rampmeter-ca
  duration: 87600h0m0s
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: rampmeter-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "rampmeter.metadata" (list . "rampmeter-ca") | nindent 2 }}
spec:
  ca: {secretName: rampmeter-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "rampmeter.metadata" (list . "rampmeter") | nindent 2 }}
spec:
  secretName: rampmeter-tls
  dnsNames: [rampmeter.{{ .Release.Namespace }}.svc]
  issuerRef: {{ default (dict "name" "rampmeter-ca") .Values.certificates.certManager.issuerRef | toJson }}
{{- end }}
