- name: neuroserve-gateway
  rules:
    - alert: NeuroserveGatewayDown
      expr: absent(neuroserve_gateway_spool_bytes{RELEASE})
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: The gateway is not running, so the PACS cannot send.
    - alert: NeuroserveGatewayFull
      expr: increase(neuroserve_gateway_instances_total{RELEASE, outcome="no_room"}[10m]) > 0
      labels: {severity: critical}
      annotations:
        summary: The spool is full, and instances are refused.
    - alert: NeuroserveGatewayStuck
      expr: rate(neuroserve_gateway_failures_total{RELEASE}[5m]) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: "The gateway keeps failing to {{ $labels.step }}. See `neuroserve gateway status`."
