# Example rules for Prometheus. They expect the managers under `job_name: creel`.
groups:
  - name: creel
    rules:
      - alert: CreelHasNoLeader
        # A standby refuses scrapes, so one target that is up is enough.
        expr: absent(up{job="creel"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Creel manager answers.
          description: Containers run on, but nothing new starts. See the manager's log.

      - alert: CreelNodesAreOut
        expr: creel_nodes{state=~"lost|unhealthy"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes are {{ $labels.state }}."
          description: "`creel nodes` names them and says why."

      - alert: CreelJobWaitsLong
        expr: creel_queue_longest_wait_seconds{queue="root"} > 3600
        labels: {severity: warning}
        annotations:
          summary: A job has waited {{ $value | humanizeDuration }}.
          description: "`creel top` shows which, and `creel why JOB` what would start it."

      - alert: CreelHoldsIdleMuchMemory
        expr: sum without (state) (creel_memory_bytes{state="held"}) / sum without (state) (creel_memory_bytes) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the memory is held empty for waiting jobs."
          description: Short jobs can use held room if they give a time limit or are preemptible.

      - alert: CreelGrantsGoUnused
        expr: sum without (state) (creel_memory_bytes{state="unused"}) / sum without (state) (creel_memory_bytes) > 0.5
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the memory is granted and not used."
          description: "`creel usage --since 1d` shows who asks for too much."

      - alert: CreelJobsRunOutOfMemory
        expr: sum without (code) (increase(creel_findings_total{code=~"out-of-memory|killed-for-memory|gc-thrash"}[30m])) > 5
        labels: {severity: warning}
        annotations:
          summary: Many jobs have run short of memory in the last half hour.
          description: "`creel why JOB` gives each one's fix."

      - alert: CreelJobIsStalled
        expr: creel_jobs_in_trouble{code="stall"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} running jobs have stalled."
          description: "`creel why JOB` shows the stuck threads."

      - alert: CreelWebhookMissesNotices
        expr: increase(creel_webhook_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The webhook's receiver is down or too slow.
          description: The manager's log has its answers.
