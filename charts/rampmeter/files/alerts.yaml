groups:
  - name: rampmeter
    rules:
      - alert: RampmeterHasNoLeader
        expr: (max(rampmeter_leader) or vector(0)) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No rampmeter replica is releasing pods. Gated pods stay held until one does.
      - alert: RampmeterForcedStarts
        expr: sum(increase(rampmeter_forced_starts_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Pods reached maxWaitSeconds and started without their turn.
      - alert: RampmeterUnpacedStarts
        expr: sum(increase(rampmeter_unpaced_starts_total[10m])) > 20
        labels:
          severity: info
        annotations:
          summary: Many pods that a policy selects started without being paced.
      - alert: RampmeterBackingOff
        expr: min by (pool, bucket) (rampmeter_bucket_pace_ratio) < 0.8
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Something else is spending bucket {{ $labels.bucket }} of pool {{ $labels.pool }}.
      - alert: RampmeterLongWait
        expr: max by (pool) (rampmeter_longest_wait_seconds) > 600
        labels:
          severity: warning
        annotations:
          summary: A pod of pool {{ $labels.pool }} has waited for more than 10 minutes.
      - alert: RampmeterPolicyNotReady
        expr: max(rampmeter_policies_not_ready) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A ThrottlePolicy names an unknown action, or a pool that it cannot use.
      - alert: RampmeterWritesFail
        expr: sum(rate(rampmeter_failed_writes_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Patches that release pods are being refused or time out.
      - alert: RampmeterComponentFailed
        expr: sum(rampmeter_core_faults_total) > 0
        labels:
          severity: warning
        annotations:
          summary: The WebAssembly component failed, and was restarted or replaced.
      - alert: RampmeterCertificateExpires
        expr: min(rampmeter_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The webhook's certificate expires within a week. After that, pods start unpaced.
