# `chamber exec orders shared -- app`, with 25 parameters under orders and 8 under shared.
# A page holds at most 10, so that is 3 + 1 calls. Pages can come back short: check with `rampmeter analyze`.
apiVersion: rampmeter.dev/v1alpha1
kind: ThrottlePolicy
metadata: {name: orders, namespace: shop}
spec:
  selector: {matchLabels: {app: orders}}
  container: app
  startupCalls:
    ssm:GetParametersByPath: 4
