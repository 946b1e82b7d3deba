# A SecretProviderClass with 14 SSM parameters, which the AWS provider fetches 10 at a time.
# Volumes mount before any init container, so Auto holds these pods with a scheduling gate.
apiVersion: rampmeter.dev/v1alpha1
kind: ThrottlePolicy
metadata: {name: payments, namespace: shop}
spec:
  selector: {matchLabels: {app: payments}}
  startupCalls:
    ssm:GetParameters: 2
