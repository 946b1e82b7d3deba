# A service whose pods each read nine pages from SSM and describe an Aurora cluster while starting.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: rampmeter.dev/v1alpha1
kind: ThrottlePolicy
metadata:
  name: checkout
  namespace: shop
spec:
  selector:
    matchLabels:
      app: checkout
  startupCalls:
    ssm:GetParametersByPath: 9
    rds:DescribeDBClusters: 1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
  namespace: shop
spec:
  replicas: 100
  selector:
    matchLabels:
      app: checkout
  template:
    metadata:
      labels:
        app: checkout
        # Holds the first pods even if they are created before the policy, as under Helm.
        rampmeter.dev/policy: checkout
    spec:
      containers:
        - name: app
          image: example.com/shop/checkout:1.0
