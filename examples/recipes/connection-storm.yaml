# A database that copes with 50 new connections at once, and 10 a second after that.
apiVersion: rampmeter.dev/v1alpha1
kind: QuotaPool
metadata: {name: default}
spec:
  buckets:
    - {name: orders-db, burst: 50, refill: 10, actions: ["orders-db:Connect"]}
---
# Each pod opens a pool of 5.
apiVersion: rampmeter.dev/v1alpha1
kind: ThrottlePolicy
metadata: {name: orders-api, namespace: shop}
spec:
  selector: {matchLabels: {app: orders-api}}
  startupCalls:
    orders-db:Connect: 5
