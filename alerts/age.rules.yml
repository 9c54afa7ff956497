# Message age against each queue's objective. A late queue pages unless it is getting better.
groups:
  - name: queuewatch-age
    rules:
      # Trends are kept from half the objective on. That leaves out nearly every queue, and the
      # quiet time before a batch, which would make its drain look like a rise.
      - record: queuewatch:aging:oldest_seconds
        expr: |
          max by (cluster, namespace, system, source, queue) (queuewatch_oldest_message_age_seconds > 0 > queuewatch_objective_age_seconds / 2)

      # The growth rules need it too, for backlogs of unknown age.
      - record: queuewatch:aging:objective_seconds
        expr: |
          max by (cluster, namespace, system, source, queue) (
            queuewatch_objective_age_seconds
            and on (cluster, namespace, system, source, queue) (queuewatch:aging:oldest_seconds or queuewatch:pile:since_timestamp_seconds)
          )

      - record: queuewatch:aging:backlog_messages
        expr: |
          max by (cluster, namespace, system, source, queue) (
            queuewatch_backlog_messages > 0 and on (cluster, namespace, system, source, queue) queuewatch:aging:oldest_seconds
          )

      - record: queuewatch:aging:head_timestamp_seconds
        expr: |
          max by (cluster, namespace, system, source, queue) (
            queuewatch_oldest_message_timestamp_seconds and on (cluster, namespace, system, source, queue) queuewatch:aging:oldest_seconds
          )

      # SQS: nothing waits for a consumer, and the oldest message has had at most three visibility
      # timeouts, after which SQS no longer counts it.
      - record: queuewatch:aging:invisible
        expr: |
          (
            queuewatch:aging:oldest_seconds
            < 3 * max by (cluster, namespace, system, source, queue) (queuewatch_lock_duration_seconds{system="sqs"} > 60)
          )
          and queuewatch:aging:backlog_messages
            <= max by (cluster, namespace, system, source, queue) (queuewatch_in_flight_messages > 0)

      - record: queuewatch:late:seconds
        expr: queuewatch:aging:oldest_seconds > queuewatch:aging:objective_seconds

      # Down by more than SQS's minute of jitter, and not rising again. Age also drops whenever one
      # burst or a lone message is done, so that does not count against a trend that still rises.
      - record: queuewatch:late:age_falling
        expr: |
          queuewatch:late:seconds < max_over_time(queuewatch:aging:oldest_seconds[10m]) - 60
          and queuewatch:late:seconds < max_over_time(queuewatch:aging:oldest_seconds[4m])
          unless (
            deriv(queuewatch:aging:oldest_seconds[10m]) > 0
            and (queuewatch:aging:backlog_messages < 100 or deriv(queuewatch:aging:backlog_messages[10m]) > 0)
          )

      # A batch drains while its age still rises. The backlog is down by more than a wobble, fast
      # enough to empty within 6 hours, and at about its lowest of 10 minutes, which noise seldom
      # is. A large one that has only just peaked need only have fallen steadily since.
      - record: queuewatch:late:draining
        expr: |
          queuewatch:late:seconds
          and queuewatch:aging:backlog_messages <= max_over_time(queuewatch:aging:backlog_messages[10m]) - 3
          and queuewatch:aging:backlog_messages * (1 + 4 / 360) < max_over_time(queuewatch:aging:backlog_messages[4m])
          and queuewatch:aging:backlog_messages
            <= 0.8 * min_over_time(queuewatch:aging:backlog_messages[4m]) + 0.21 * max_over_time(queuewatch:aging:backlog_messages[4m])
          and (
            queuewatch:aging:backlog_messages
              <= 0.9 * min_over_time(queuewatch:aging:backlog_messages[10m]) + 0.11 * max_over_time(queuewatch:aging:backlog_messages[10m])
            or (
              changes(queuewatch:aging:backlog_messages[150s]) == resets(queuewatch:aging:backlog_messages[150s])
              and queuewatch:aging:backlog_messages > 200
            )
          )

      # Invisible messages that keep piling up are an outage, and no mere wait.
      - record: queuewatch:late:waiting
        expr: |
          queuewatch:late:seconds and max_over_time(queuewatch:aging:invisible[3m])
          unless (
            min_over_time(queuewatch:aging:backlog_messages[3m]) >= 10 > max_over_time(queuewatch:aging:backlog_messages[3m] offset 4m)
            and min_over_time(queuewatch:aging:backlog_messages[3m] offset 4m) > max_over_time(queuewatch:aging:backlog_messages[3m] offset 8m)
          )

      # One state for each late queue: the first that applies.
      - record: queuewatch:late:state
        expr: |
          label_replace(
            queuewatch:late:seconds > 7 * 86400
            or (queuewatch:late:seconds and queuewatch:expiry:habitual),
            "state", "abandoned", "", "")
          or ignoring (state) label_replace(queuewatch:late:waiting, "state", "waiting out a visibility timeout", "", "")
          or ignoring (state) label_replace(queuewatch:late:age_falling or queuewatch:late:draining, "state", "catching up", "", "")
          or ignoring (state) label_replace(
            (
              queuewatch:late:seconds
              and (
                queuewatch:aging:head_timestamp_seconds{system!="sqs"} - min_over_time(queuewatch:aging:head_timestamp_seconds[4m]) > 5
                or queuewatch:aging:head_timestamp_seconds - min_over_time(queuewatch:aging:head_timestamp_seconds[10m]) > 90
                  and queuewatch:late:seconds{system="sqs"}
              )
            ),
            "state", "falling behind", "", "")
          or ignoring (state) label_replace(queuewatch:late:seconds, "state", "stalled", "", "")

      - record: queuewatch:queue:flagged
        labels:
          area: age
        expr: |
          group by (cluster, namespace, system, source, queue) (queuewatch:aging:oldest_seconds or last_over_time(queuewatch:late:overdue_seconds[10m]))

      # A row that was abandoned long ago pins the oldest age, and would hide a dispatcher that
      # stops. The median shows that: it was within the objective lately, and is now past it.
      - record: queuewatch:abandoned:median_ratio
        expr: |
          max by (cluster, namespace, system, source, queue) (queuewatch_message_age_seconds{system="outbox", percentile="50"} > 0)
          / queuewatch:aging:objective_seconds
          and queuewatch:late:seconds > 7 * 86400

      - record: queuewatch:abandoned:overdue_seconds
        expr: |
          (queuewatch:abandoned:median_ratio > 1) * queuewatch:aging:objective_seconds < 86400
          and (min_over_time(queuewatch:abandoned:median_ratio[6h]) <= 1 or last_over_time(queuewatch:abandoned:overdue_seconds[10m]))
          unless queuewatch:late:draining

      # Two guards. It has been late for 2 minutes, which SQS's delayed age has been already. And
      # its trend is known: it has been watched for 3 minutes, or for one in which three readings
      # showed nothing leaving, or it was overdue before a gap.
      - record: queuewatch:late:overdue_seconds
        expr: |
          max without (state) (queuewatch:late:state{state=~"stalled|falling behind"})
          and (
            queuewatch:late:seconds{system="sqs"}
            or queuewatch:late:seconds > queuewatch:aging:objective_seconds + 120
            or last_over_time(queuewatch:late:seconds[2m] offset 2m)
          )
          and (
            last_over_time(queuewatch:aging:oldest_seconds[1m] offset 3m)
            or (
              last_over_time(queuewatch:aging:oldest_seconds[2m] offset 1m)
              and changes(queuewatch:aging:oldest_seconds[4m]) >= 2
              and ignoring (state) queuewatch:late:state{state="stalled"}
              and resets(queuewatch:aging:backlog_messages[4m]) == 0
            )
            or last_over_time(queuewatch:late:overdue_seconds[7m])
          )

      - alert: QueuewatchBacklogOverdue
        expr: |
          queuewatch:late:overdue_seconds{system!="outbox"}
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="age", alerts="page"}
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: &late-summary >-
            Messages are past their age objective
            {{- range printf "queuewatch:late:state{cluster=%q,namespace=%q,source=%q,queue=%q}" $labels.cluster $labels.namespace $labels.source $labels.queue | query | sortByLabel "state" }},
            and the {{ if eq $labels.system "outbox" }}table{{ else }}queue{{ end }} is {{ if and (eq .Labels.state "abandoned") (eq $labels.system "outbox") }}stuck behind much older rows{{ else }}{{ .Labels.state }}{{ end }}
            {{- end }}.
          description: &late-description The oldest message in {{ $labels.queue }} on {{ $labels.source }} has waited {{ $value | humanizeDuration }}.
          first_step: Check that the consumer is running, then read its log.
          runbook_url: docs/runbooks/QueuewatchBacklogOverdue.md

      # A table without times counts age from when a row was first seen, which a restart resets.
      - alert: QueuewatchOutboxOverdue
        expr: |
          (
            queuewatch:late:overdue_seconds{system="outbox"}
            or queuewatch:abandoned:overdue_seconds
            or (
              last_over_time(queuewatch:late:overdue_seconds{system="outbox"}[10m])
              and on (cluster, namespace, system, source, queue) queuewatch_inexact{system="outbox", metric="oldest_message_age_seconds"}
              unless on (cluster, namespace, system, source) queuewatch:source:counted10m
            )
          )
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="age", alerts="page"}
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: *late-summary
          description: *late-description
          first_step: Check that the dispatcher is running and can reach its broker.
          runbook_url: docs/runbooks/QueuewatchOutboxOverdue.md

      # Late, and either not so as to page, or on a queue that never pages.
      - alert: QueuewatchBacklogLate
        expr: |
          max without (state) (
            queuewatch:late:state{state=~"catching up|waiting.*"}
            and ignoring (state) last_over_time(queuewatch:late:seconds[2m] offset 2m)
          )
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="age", alerts!="off"}
          or
          queuewatch:late:overdue_seconds
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="age", alerts="ticket"}
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: *late-summary
          description: *late-description
          first_step: Check whether it will clear in time. If this is routine, raise the queue's max_age.
          runbook_url: docs/runbooks/QueuewatchBacklogLate.md

      - alert: QueuewatchBacklogAbandoned
        expr: |
          max without (state) (queuewatch:late:state{state="abandoned"})
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="age", alerts!="off"}
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: A backlog has been left for over 7 days, or is left to expire.
          description: *late-description
          first_step: Find out whether anything should consume it. Until it is cleared, its age hides newer delays.
          runbook_url: docs/runbooks/QueuewatchBacklogAbandoned.md
