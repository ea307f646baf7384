- name: neuroserve
  rules:
    - alert: NeuroserveDown
      expr: absent(neuroserve_model_info{RELEASE})
      for: 2m
      labels: {severity: critical}
      annotations:
        summary: No neuroserve pod is serving.
    - alert: NeuroserveFailing
      expr: sum by (namespace, job) (increase(neuroserve_calls_total{RELEASE, status="INTERNAL"}[10m])) > 0
      labels: {severity: warning}
      annotations:
        summary: Calls end in INTERNAL. The log has a traceback for each.
    - alert: NeuroserveOverloaded
      expr: >-
        sum by (namespace, job) (rate(neuroserve_calls_total{RELEASE, status="UNAVAILABLE"}[5m]))
        / sum by (namespace, job) (rate(neuroserve_calls_total{RELEASE}[5m])) > 0.05
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: Over 5% of calls are turned away. Add pods, cores or memory.
    - alert: NeuroserveQueueing
      expr: >-
        histogram_quantile(0.99, sum by (namespace, job, le)
        (rate(neuroserve_stage_duration_seconds_bucket{RELEASE, rpc="Classify", stage="queue"}[5m]))) > 1
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: Classify calls wait over a second for a core. Add pods or cores.
    - alert: NeuroserveRefusingTokens
      expr: sum by (namespace, job) (rate(neuroserve_calls_total{RELEASE, status="UNAUTHENTICATED"}[5m])) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: Calls keep coming without a valid token. A caller may have missed a rotation.
