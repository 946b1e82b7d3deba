# Many CronJobs fire on the hour. One policy covers all whose pods have this label.
apiVersion: rampmeter.dev/v1alpha1
kind: ThrottlePolicy
metadata: {name: reports, namespace: shop}
spec:
  selector: {matchLabels: {schedule: hourly}}
  jitterSeconds: 30
  # The wait counts against a Job's activeDeadlineSeconds.
  maxWaitSeconds: 600
  startupCalls:
    ssm:GetParameter: 2
