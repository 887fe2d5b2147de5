rule_files: [alerts.yaml]
tests:
  - name: an outage pages, and a worker's own limits do not
    interval: 1m
    input_series:
      - {series: 'firehose_held_up{app="a", cause="endpoint"}', values: 0 1x20}
      - {series: 'firehose_held_up{app="b", cause="rate_limit"}', values: 1x21}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: count by (alertname, app, cause) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{alertname="FirehoseStuck", app="a", cause="endpoint"}', value: 1}]

  - name: each other alert fires for its own fault, and none for a healthy worker
    interval: 1m
    input_series:
      - {series: 'up{app="crashing", container="firehose"}', values: 0x22 1 0x10}
      - {series: 'up{app="healthy", container="firehose"}', values: 1x25 0 1x10}
      # The worker finds a gap when it starts, so the counter is already above 0 at the first scrape.
      - {series: 'firehose_offsets_expired_total{app="late"}', values: _x20 500x15}
      - {series: 'firehose_offsets_expired_total{app="healthy"}', values: 500x35}
      - {series: 'firehose_partition_lag{app="behind"}', values: 200000+1000x35}
      - {series: 'firehose_partition_lag{app="healthy"}', values: 900000-1000x35}
      - {series: 'firehose_records_finished_total{app="dropping", outcome="dropped"}', values: 0+1x35}
      - {series: 'firehose_records_finished_total{app="healthy", outcome="delivered"}', values: 0+1x35}
      - {series: 'firehose_commits_total{app="refused", result="failure"}', values: 0+1x35}
      - {series: 'firehose_schema_refreshes_total{app="stale", result="failure"}', values: 0+1x35}
    promql_expr_test:
      - expr: count by (alertname, app) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="FirehoseDown", app="crashing"}', value: 1}
          - {labels: '{alertname="FirehoseRecordsExpired", app="late"}', value: 1}
          - {labels: '{alertname="FirehoseLagGrowing", app="behind"}', value: 1}
          - {labels: '{alertname="FirehoseRecordsNotDelivered", app="dropping"}', value: 1}
          - {labels: '{alertname="FirehoseCommitsFailing", app="refused"}', value: 1}
          - {labels: '{alertname="FirehoseSchemaStale", app="stale"}', value: 1}
