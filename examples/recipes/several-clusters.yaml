# Clusters do not talk to each other, so give each a part. With two at 40%, 20% is left for CI and people.
apiVersion: rampmeter.dev/v1alpha1
kind: QuotaPool
metadata: {name: default}
spec:
  sharePercent: 40
---
# Pods that use another account or Region draw on a pool of their own, through `pool: eu-west-1`.
apiVersion: rampmeter.dev/v1alpha1
kind: QuotaPool
metadata: {name: eu-west-1}
spec:
  ssmThroughput: Higher
  namespaceSelector: {matchLabels: {region: eu-west-1}}
