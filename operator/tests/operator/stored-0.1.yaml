apiVersion: rampmeter.dev/v1alpha1
kind: ThrottlePolicy
metadata: {name: checkout, namespace: shop}
spec:
  selector:
    matchLabels: {app: checkout}
    matchExpressions: [{key: tier, operator: In, values: [web]}]
  startupCalls: {"ssm:GetParametersByPath": 3, "rds:DescribeDBClusters": 1}
  pool: prod
  hold: InitContainer
  container: app
  callWindowSeconds: 2
  mode: Observe
  jitterSeconds: 5
  maxWaitSeconds: 600
---
apiVersion: rampmeter.dev/v1alpha1
kind: QuotaPool
metadata: {name: prod}
spec:
  ssmThroughput: Higher
  sharePercent: 50
  namespaceSelector: {matchLabels: {env: prod}}
  backoff: {baseSeconds: 2, maxSeconds: 30}
  buckets:
    - {name: rds, burst: 600, refill: 24, periodSeconds: 1}
    - {name: orders-db, burst: 50, refill: 10, periodSeconds: 2, actions: ["orders-db:Connect"]}
---
# Its waiter runs for the second time, after a reboot, and the grant is for the first.
apiVersion: v1
kind: Pod
metadata:
  name: checkout-0
  namespace: shop
  uid: "7c1e"
  labels: {rampmeter.dev/hold: waiter}
  annotations:
    rampmeter.dev/stamp: '{"policy":"checkout","pool":"default","calls":{"ssm:GetParametersByPath":3},"container":"app","callWindowSeconds":2,"jitterSeconds":5,"maxWaitSeconds":600}'
    rampmeter.dev/deadline-ms: "75000"
    rampmeter.dev/grant: 7c1e/1798761000000/42
spec:
  initContainers:
    - {name: rampmeter-install, args: [install, /.rampmeter/bin]}
    - {name: rampmeter-wait, args: [wait, /.rampmeter/pod]}
status:
  initContainerStatuses:
    - {name: rampmeter-wait, restartCount: 1, state: {running: {startedAt: "2027-01-01T00:00:00Z"}}}
