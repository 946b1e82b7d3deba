# Stops new holds, then waits until every held pod is free. The operator is removed only after that.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "rampmeter.metadata" (list . "rampmeter-uninstall") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rampmeter
        app.kubernetes.io/component: uninstall
        # A mesh sidecar would keep the Job from ever finishing.
        sidecar.istio.io/inject: "false"
      annotations:
        linkerd.io/inject: disabled
    spec:
      {{- include "rampmeter.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{ include "rampmeter.container" . | indent 10 | trim }}
          args:
            - release
            - --stop-webhook
            - --pace-for={{ .Values.uninstall.paceSeconds }}
            - --operator-namespace={{ .Release.Namespace }}
