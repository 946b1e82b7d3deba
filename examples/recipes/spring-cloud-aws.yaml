# Two `aws-parameterstore:` imports, of one and two pages, read 5 to 15 s into the JVM's boot.
apiVersion: rampmeter.dev/v1alpha1
kind: ThrottlePolicy
metadata: {name: catalog, namespace: shop}
spec:
  selector: {matchLabels: {app: catalog}}
  container: app
  callWindowSeconds: 15
  startupCalls:
    ssm:GetParametersByPath: 3
