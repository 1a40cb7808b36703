rule_files: [../../deploy/monitoring/alerts.yml]
tests:
  - name: each alert fires on its own trouble, and none before
    interval: 5m
    input_series:
      - {series: 'up{job="creel", instance="leader"}', values: 1x5 0x80}
      - {series: 'up{job="creel", instance="standby"}', values: 0x85}
      - {series: 'creel_nodes{state="lost"}', values: 0x5 1x80}
      - {series: 'creel_queue_longest_wait_seconds{queue="root"}', values: 0+300x85}
      - {series: 'creel_memory_bytes{state="held"}', values: 0x5 3x80}
      - {series: 'creel_memory_bytes{state="unused"}', values: 0x5 6x80}
      - {series: 'creel_memory_bytes{state="free"}', values: 10x5 1x80}
      - {series: 'creel_findings_total{code="gc-thrash"}', values: 0x5 0+2x80}
      - {series: 'creel_jobs_in_trouble{code="stall"}', values: _x6 1x80}
      - {series: creel_webhook_dropped_total, values: 0x5 0+1x80}
    promql_expr_test:
      - expr: count(ALERTS)
        eval_time: 25m
        exp_samples: []
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 7h
        exp_samples: [{labels: "{}", value: 8}]
