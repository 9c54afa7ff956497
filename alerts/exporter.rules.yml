# Blindness: whatever keeps queuewatch from seeing. Each cause alerts once, at its own level.
groups:
  - name: queuewatch-exporter
    rules:
      - record: queuewatch:job:alive
        expr: group by (cluster, namespace, job) (queuewatch_build_info or queuewatch_source_up)

      # A job is ours if it has served our metrics. Its other targets may be an application's.
      - record: queuewatch:job:down
        expr: |
          group by (cluster, namespace, job) (up == 0)
          and (last_over_time(queuewatch:job:alive[6h]) or last_over_time(queuewatch:job:down[1h]))
          unless queuewatch:job:alive

      - record: queuewatch:job:source
        expr: group by (cluster, namespace, job, system, source) (queuewatch_source_up)

      - record: queuewatch:source:up
        expr: max by (cluster, namespace, system, source) (queuewatch_source_up)

      - record: queuewatch:queue:unreadable
        labels:
          reading: counts
        expr: |
          max by (cluster, namespace, system, source, queue) (queuewatch_queue_up == 0 and ignoring (queue) queuewatch_source_up == 1)

      - record: queuewatch:queue:unreadable
        labels:
          reading: age
        expr: max by (cluster, namespace, system, source, queue) (queuewatch_detail_up{detail="age"} == 0)

      # A healthy queue whose age cannot be read is often empty, and then its age is known.
      - record: queuewatch:queue:blind
        expr: |
          queuewatch:queue:unreadable
          and count_over_time(queuewatch:queue:unreadable[15m])
            > on (cluster, namespace, system, source) group_left () 0.6 * count_over_time(queuewatch:source:up[15m])
          and last_over_time(queuewatch:queue:unreadable[5m] offset 10m)

      - record: queuewatch:queue:flagged
        labels:
          area: exporter
        expr: |
          group by (cluster, namespace, system, source, queue) (queuewatch:queue:blind)

      - alert: QueuewatchExporterDown
        expr: queuewatch:job:down
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: queuewatch cannot be scraped, so no queue alert can fire.
          description: No queuewatch target of the job {{ $labels.job }} has answered for 5 minutes.
          first_step: Read the scrape error on Prometheus's targets page, then the exporter's log.
          runbook_url: docs/runbooks/QueuewatchExporterDown.md

      # Its sources are watched by no other job, or there has never been an exporter at all.
      - alert: QueuewatchExporterGone
        expr: |
          (
            group by (cluster, namespace, job) (
              last_over_time(queuewatch:job:source[6h]) unless on (cluster, system, source) queuewatch:source:up
            )
            unless queuewatch:job:alive
            unless queuewatch:job:down
          )
          or (absent(last_over_time(queuewatch:job:alive[6h])) unless on () queuewatch:job:down)
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: Prometheus has no queuewatch target, so no queue alert can fire.
          description: '{{ with $labels.job }}The targets of the job {{ . }} have vanished.{{ else }}No queuewatch has been scraped in the last 6 hours.{{ end }}'
          first_step: Check that the exporter is deployed and that service discovery selects it.
          runbook_url: docs/runbooks/QueuewatchExporterGone.md

      # The least N, so that the time in which a change of N is rolled out does not count.
      - alert: QueuewatchShardMissing
        expr: |
          min by (cluster, namespace, job) (last_over_time(queuewatch_shards[150s]))
          - count by (cluster, namespace, job) (group by (cluster, namespace, job, shard) (last_over_time(queuewatch_shards[150s]))) > 0
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: A shard is missing, so its sources are not watched.
          description: The job {{ $labels.job }} lacks {{ $value }} of its shards.
          first_step: Find the shard that is not running, and read its events and log.
          runbook_url: docs/runbooks/QueuewatchShardMissing.md

      - alert: QueuewatchSourceDown
        expr: last_over_time(queuewatch:source:up[150s]) == 0
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: A source cannot be read, so none of its queues can alert.
          description: Every read of {{ $labels.source }} ({{ $labels.system }}) has failed for 5 minutes.
          first_step: &status-page Open the exporter's status page, which shows the error and its fix.
          runbook_url: docs/runbooks/QueuewatchSourceDown.md

      - alert: QueuewatchQueueUnreadable
        expr: |
          max without (reading) (queuewatch:queue:blind{reading="counts"})
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="exporter", alerts!="off"}
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A queue cannot be read, so it cannot alert.
          description: Reading {{ $labels.queue }} on {{ $labels.source }} has failed for 10 minutes, while the source answers.
          first_step: *status-page
          runbook_url: docs/runbooks/QueuewatchQueueUnreadable.md

      - alert: QueuewatchAgeUnreadable
        expr: |
          max without (reading) (queuewatch:queue:blind{reading="age"})
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="exporter", alerts!="off"}
        keep_firing_for: 30m
        labels:
          severity: warning
        annotations:
          summary: The age of a backlog cannot be read.
          description: '{{ $labels.queue }} on {{ $labels.source }} pages only if its backlog keeps growing.'
          first_step: *status-page
          runbook_url: docs/runbooks/QueuewatchAgeUnreadable.md

      - alert: QueuewatchThrottled
        expr: |
          max by (cluster, namespace, system, source) (increase(queuewatch_source_errors_total{error="throttled"}[5m])) > 0
        for: 15m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: The broker keeps throttling requests, probably the applications' too.
          description: '{{ $labels.source }} refused {{ $value | printf "%.0f" }} of the exporter''s requests in 5 minutes.'
          first_step: Check the broker's own throttling metric, and what uses its capacity.
          runbook_url: docs/runbooks/QueuewatchThrottled.md

      - alert: QueuewatchBudgetExhausted
        expr: min by (cluster, namespace, system, source, unit) (avg_over_time(queuewatch_source_budget_exhausted[10m])) > 0.5
        for: 20m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: A read budget is used up, so readings and alerts come late.
          description: The budget of {{ $labels.unit }} for {{ $labels.source }} has been delaying readings for 20 minutes.
          first_step: Watch fewer queues or raise the budget. `queuewatch check` shows what a sweep costs.
          runbook_url: docs/runbooks/QueuewatchBudgetExhausted.md

      - alert: QueuewatchReloadFailed
        expr: min by (cluster, namespace, job) (last_over_time(queuewatch_config_last_reload_successful[150s])) == 0
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: A changed configuration was refused. Mend it before the next restart.
          description: The job {{ $labels.job }} still runs with its previous configuration.
          first_step: Read the exporter's log or status page. They give the file, the line and the fix.
          runbook_url: docs/runbooks/QueuewatchReloadFailed.md
