# What only a consumer knows. docs/consumers.md defines these metrics; without them nothing fires.
groups:
  - name: queuewatch-consumers
    rules:
      # Each of these names its queue as the exporter does. An application may run in another
      # namespace than the exporter, so a queue is matched by cluster and name alone.
      - record: queuewatch:consumer:signal
        expr: |
          sum by (cluster, queue, signal) (
            label_replace(
              label_join(
                label_replace(
                  sum by (cluster, messaging_destination_name, messaging_destination_subscription_name) (increase(messaging_consumer_retries_total[5m])) > 0,
                  "signal", "retries5m", "", "")
                or label_replace(
                  sum by (cluster, messaging_destination_name, messaging_destination_subscription_name) (increase(messaging_consumer_lost_locks_total[15m])) > 0,
                  "signal", "lost_locks15m", "", "")
                or label_replace(
                  histogram_quantile(0.95,
                    sum by (cluster, messaging_destination_name, messaging_destination_subscription_name, le) (rate(messaging_process_duration_seconds_bucket[10m]))
                  ) > 0
                  and sum by (cluster, messaging_destination_name, messaging_destination_subscription_name) (increase(messaging_process_duration_seconds_count[10m])) >= 5,
                  "signal", "p95_seconds", "", ""),
                "queue", "/subscriptions/", "messaging_destination_name", "messaging_destination_subscription_name"),
              "queue", "$1", "queue", "(.*)/subscriptions/")
          )

      - record: queuewatch:consumer:info
        expr: |
          group by (cluster, namespace, system, source, queue, owner, runbook_url) (
            topk by (cluster, namespace, system, source, queue) (1,
              last_over_time(queuewatch_queue_info{alerts!="off"}[3m]) and on (cluster, queue) queuewatch:consumer:signal
            )
          )

      # Retries throughout 15 minutes, at over twice the median of the two hours before.
      - alert: QueuewatchConsumerRetriesRising
        expr: |
          queuewatch:consumer:info
          * on (cluster, queue) group_left () (
            queuewatch:consumer:signal{signal="retries5m"}
            and min_over_time((
              queuewatch:consumer:signal{signal="retries5m"} + 0 or queuewatch:consumer:signal{signal="retries5m"} @ end() * 0
            )[10m:1m]) > 2.5
              > 2 * quantile_over_time(0.5, (
                queuewatch:consumer:signal{signal="retries5m"} + 0
                or (queuewatch:consumer:signal{signal="retries5m"} @ end() * 0 and on (cluster) queuewatch_source_up offset 5m)
              )[2h:5m] offset 10m)
          )
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: A consumer retries far more than it usually does.
          description: >-
            The consumer of {{ $labels.queue }} retried {{ $value | printf "%.0f" }} times in 5 minutes
            {{- range printf "topk(1, sum by (error_type, dependency, contract_version) (increase(messaging_consumer_retries_total{cluster=%q,messaging_destination_name=%q,messaging_destination_subscription_name=%q}[5m])))" $labels.cluster (reReplaceAll "/subscriptions/.*" "" $labels.queue) (reReplaceAll "^.*?(/subscriptions/|$)" "" $labels.queue) | query }}
            {{- with .Labels.error_type }}, most often on {{ . }}{{ end }}
            {{- with .Labels.dependency }} from {{ . }}{{ end }}
            {{- with .Labels.contract_version }}, contract {{ . }}{{ end }}
            {{- end }}.
          first_step: Check that dependency, or what changed in that contract version.
          runbook_url: docs/runbooks/QueuewatchConsumerRetriesRising.md

      - alert: QueuewatchConsumerLosingLocks
        expr: |
          queuewatch:consumer:info * on (cluster, queue) group_left () (queuewatch:consumer:signal{signal="lost_locks15m"} > 2.5)
        for: 5m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: A consumer loses its locks, so messages are processed twice.
          description: The consumer of {{ $labels.queue }} lost {{ $value | printf "%.0f" }} locks or visibility timeouts in 15 minutes.
          first_step: Compare processing time with the lock duration, and check the prefetch count.
          runbook_url: docs/runbooks/QueuewatchConsumerLosingLocks.md

      - alert: QueuewatchConsumerNearLockDuration
        expr: |
          queuewatch:consumer:info
          * on (cluster, queue) group_left queuewatch:consumer:signal{signal="p95_seconds"}
          / on (cluster, namespace, system, source, queue) group_left
          max by (cluster, namespace, system, source, queue) (
            last_over_time(queuewatch_lock_duration_seconds[5m]) > 0 and on (cluster, queue) queuewatch:consumer:signal
          ) > 0.8
        for: 5m
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: Processing takes nearly as long as the lock lasts.
          description: The p95 processing time of {{ $labels.queue }} is {{ $value | humanizePercentage }} of its lock duration.
          first_step: Renew the lock while processing, or lengthen it.
          runbook_url: docs/runbooks/QueuewatchConsumerNearLockDuration.md
