# Piles that keep growing where age shows nothing: retries, and backlogs whose age is unknown.
groups:
  - name: queuewatch-growth
    rules:
      - record: queuewatch:pile:messages
        labels:
          pile: retrying
        expr: |
          max by (cluster, namespace, system, source, queue) (sum without (attempt) (queuewatch_retrying_messages) > 0)

      # Messages in flight rise and fall with healthy traffic, so they are left out.
      - record: queuewatch:pile:messages
        labels:
          pile: unaged
        expr: |
          max by (cluster, namespace, system, source, queue) (
            sum without (part) (
              (queuewatch_backlog_messages > 0 unless queuewatch_oldest_message_age_seconds)
              or label_replace(-(queuewatch_in_flight_messages > 0), "part", "in flight", "", "")
            ) > 0
          )

      # Either its floor has risen in each of four 4-minute windows, from the first on and by more
      # than it varies, or it has never fallen and has risen in each of the last two 10 minutes.
      - record: queuewatch:pile:growing
        expr: |
          queuewatch:pile:messages >= 0.95 * max_over_time(queuewatch:pile:messages[4m])
          and (
            (
              min_over_time(queuewatch:pile:messages[4m]) > min_over_time(queuewatch:pile:messages[4m] offset 4m)
              and min_over_time(queuewatch:pile:messages[4m] offset 4m) > min_over_time(queuewatch:pile:messages[4m] offset 8m)
              and min_over_time(queuewatch:pile:messages[4m] offset 8m)
                > 0.85 * min_over_time(queuewatch:pile:messages[4m] offset 12m) + 0.15 * min_over_time(queuewatch:pile:messages[4m])
              and min_over_time(queuewatch:pile:messages[4m] offset 4m) > max_over_time(queuewatch:pile:messages[4m] offset 12m)
              and min_over_time(queuewatch:pile:messages[4m]) - max_over_time(queuewatch:pile:messages[4m] offset 12m)
                > max_over_time(queuewatch:pile:messages[4m]) - min_over_time(queuewatch:pile:messages[4m]) + 2
            )
            or (
              resets(queuewatch:pile:messages[40m]) == 0
              and changes(queuewatch:pile:messages[40m]) >= 4
              and queuewatch:pile:messages > queuewatch:pile:messages offset 10m
              and queuewatch:pile:messages offset 10m > queuewatch:pile:messages offset 20m
            )
          )

      # When the pile appeared. It is carried over gaps in which the queue could not be read.
      - record: queuewatch:pile:since_timestamp_seconds
        expr: |
          (
            queuewatch:pile:since_timestamp_seconds
            and last_over_time(queuewatch:pile:messages{pile="unaged"}[5m])
            unless (
              queuewatch:pile:since_timestamp_seconds
              and on (cluster, namespace, system, source) queuewatch_source_up == 1
              unless queuewatch:pile:messages
            )
          )
          or queuewatch:pile:messages{pile="unaged"} * 0 + time()

      - record: queuewatch:pile:overdue
        expr: |
          queuewatch:pile:messages
          and time() - queuewatch:pile:since_timestamp_seconds
            > ignoring (pile) group_left queuewatch:aging:objective_seconds

      # The pile grows and has doubled, or has stood for 15 minutes while most of it went on to a
      # third retry.
      - record: queuewatch:retries:failing
        expr: |
          queuewatch:pile:growing{pile="retrying"} >= 2 * min_over_time(queuewatch:pile:messages{pile="retrying"}[1h])
          or (
            queuewatch:pile:messages{pile="retrying"} >= 0.95 * max_over_time(queuewatch:pile:messages{pile="retrying"}[15m])
            and queuewatch:pile:messages{pile="retrying"} offset 15m >= 10
            and queuewatch:pile:messages{pile="retrying"}
              < ignoring (pile) group_left () 2 * max by (cluster, namespace, system, source, queue) (
                sum without (attempt) (queuewatch_retrying_messages{attempt!~"[012][+]?"})
              )
          )

      # Over twice the median of the two hours before. No series is 0, while the source was read.
      # Adding 0 drops the name, so that the values and their zeros make one series.
      - record: queuewatch:retries:rising
        expr: |
          max without (pile) (
            queuewatch:retries:failing >= 5
            > 2 * quantile_over_time(0.5, (
              queuewatch:pile:messages{pile="retrying"} + 0
              or (queuewatch:retries:failing @ end() * 0 and on (cluster, namespace, system, source) queuewatch_source_up == 1)
            )[2h:5m] offset 15m)
          )

      - record: queuewatch:redeliveries:increase5m
        expr: max by (cluster, namespace, system, source, queue) (increase(queuewatch_redelivered_total[5m]) > 0)

      # What each of the last three 5 minutes had at least.
      - record: queuewatch:redeliveries:sustained5m
        expr: |
          min_over_time((queuewatch:redeliveries:increase5m + 0 or queuewatch:redeliveries:increase5m @ end() * 0)[10m:1m]) >= 2
          and queuewatch:redeliveries:increase5m

      - record: queuewatch:redeliveries:unusual5m
        expr: |
          queuewatch:redeliveries:sustained5m
          > 2 * quantile_over_time(0.5, (
            queuewatch:redeliveries:increase5m + 0
            or (queuewatch:redeliveries:sustained5m @ end() * 0 and on (cluster, namespace, system, source) queuewatch_source_up offset 5m == 1)
          )[2h:5m] offset 10m)

      # More deliveries fail than succeed.
      - record: queuewatch:redeliveries:dominant5m
        expr: |
          queuewatch:redeliveries:sustained5m
          unless queuewatch:redeliveries:sustained5m
            <= max by (cluster, namespace, system, source, queue) (
              increase(queuewatch_dequeued_total[5m]) > 0 and on (cluster, namespace, system, source, queue) queuewatch:redeliveries:sustained5m
            )

      - record: queuewatch:queue:flagged
        labels:
          area: growth
        expr: |
          group by (cluster, namespace, system, source, queue) (queuewatch:pile:messages >= 5 or queuewatch:pile:overdue or queuewatch:redeliveries:sustained5m)

      - alert: QueuewatchRetriesPilingUp
        expr: |
          (
            queuewatch:retries:rising >= 10
            or (queuewatch:redeliveries:unusual5m >= 25 and queuewatch:redeliveries:dominant5m)
          )
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="growth", alerts="page"}
        keep_firing_for: 15m
        labels:
          severity: critical
        annotations:
          summary: Retries keep growing, as they do while a dependency is down.
          description: &retries '{{ $labels.queue }} on {{ $labels.source }}: {{ $value | printf "%.0f" }} messages await another attempt, or were redelivered in 5 minutes.'
          first_step: &find-dependency Find the failing dependency in the consumer's log, before the retries run out.
          runbook_url: docs/runbooks/QueuewatchRetriesPilingUp.md

      - alert: QueuewatchRetriesRising
        expr: |
          (queuewatch:retries:rising or queuewatch:redeliveries:unusual5m or queuewatch:redeliveries:dominant5m)
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="growth", alerts!="off"}
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: Messages keep being retried.
          description: *retries
          first_step: *find-dependency
          runbook_url: docs/runbooks/QueuewatchRetriesRising.md

      - alert: QueuewatchBacklogGrowing
        expr: |
          max without (pile) (queuewatch:pile:overdue and queuewatch:pile:growing)
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="growth", alerts="page"}
        keep_firing_for: 15m
        labels:
          severity: critical
        annotations:
          summary: A backlog of unknown age keeps growing.
          description: &unaged '{{ $labels.queue }} on {{ $labels.source }} has {{ $value | printf "%.0f" }} messages waiting, and has not been empty for longer than its age objective.'
          first_step: Check that the consumer is running, then read its log.
          runbook_url: docs/runbooks/QueuewatchBacklogGrowing.md

      - alert: QueuewatchBacklogStanding
        expr: |
          max without (pile) (queuewatch:pile:overdue)
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="growth", alerts!="off"}
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: A backlog of unknown age is not clearing.
          description: *unaged
          first_step: Check that the consumer is running, and why the age cannot be read.
          runbook_url: docs/runbooks/QueuewatchBacklogStanding.md
