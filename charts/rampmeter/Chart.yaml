apiVersion: v2
name: rampmeter
description: Paces pod starts so that what pods call while starting stays inside AWS API quotas
type: application
version: 0.1.0
appVersion: 0.1.0
# Scheduling gates are stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [aws, ssm, rds, throttling, rate-limit, admission-webhook]
