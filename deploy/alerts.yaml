# Prometheus alerting rules. They need the labels namespace, app and container, which the chart's PodMonitor adds.
groups:
  - name: firehose
    rules:
      - alert: FirehoseStuck
        expr: max by (namespace, app, cause) (firehose_held_up{cause!~"concurrency|rate_limit"}) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.app }} has waited for the {{ $labels.cause }} for 10 minutes. Its /status says more."

      - alert: FirehoseDown
        expr: avg_over_time(up{container="firehose"}[5m]) < 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A pod of {{ $labels.app }} is not running. If a record or a setting stopped it, the end of its log names that."

      - alert: FirehoseRecordsExpired
        expr: sum by (namespace, app) (increase(firehose_offsets_expired_total[15m]) > 0 or (firehose_offsets_expired_total unless firehose_offsets_expired_total offset 15m)) > 0
        labels: {severity: critical}
        annotations:
          summary: "Kafka deleted records before {{ $labels.app }} had read them."

      - alert: FirehoseLagGrowing
        expr: sum by (namespace, app) (firehose_partition_lag) > 100000 and sum by (namespace, app) (deriv(firehose_partition_lag[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.app }} is falling behind. Raise SINK_HTTP_MAX_CONNECTIONS, or add pods."

      - alert: FirehoseRecordsNotDelivered
        expr: sum by (namespace, app, outcome) (increase(firehose_records_finished_total{outcome=~"dropped|dead_lettered"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records of {{ $labels.app }} were {{ $labels.outcome }}. The log names them."

      - alert: FirehoseCommitsFailing
        expr: sum by (namespace, app) (rate(firehose_commits_total{result="failure"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.app }} fails to commit, so a restart would send records again."

      - alert: FirehoseSchemaStale
        expr: sum by (namespace, app) (increase(firehose_schema_refreshes_total{result="failure"}[1h])) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.app }} cannot refresh its schema, and keeps the old one."
