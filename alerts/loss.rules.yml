# Messages that are about to be lost or refused.
groups:
  - name: queuewatch-loss
    rules:
      # Seconds left, once half of a message's life is used. That share is taken within one
      # reading, so that a short life is not mistaken for one that has run out since.
      - record: queuewatch:expiry:seconds
        expr: |
          min by (cluster, namespace, system, source, queue) (
            queuewatch_expiry_timestamp_seconds - time()
            unless queuewatch_oldest_message_timestamp_seconds + 2 * queuewatch_oldest_message_age_seconds < queuewatch_expiry_timestamp_seconds
          )

      - record: queuewatch:expiry:now
        expr: queuewatch:expiry:seconds < 180

      # It was already losing messages when it was first watched, or has been for an hour. That
      # holds until it has gone 3 hours without an old message.
      - record: queuewatch:expiry:habitual
        expr: |
          (
            (
              queuewatch:expiry:now
              unless on (cluster, namespace, system, source) max_over_time(queuewatch_source_up[1h] offset 5m) == 1
            )
            or (queuewatch:expiry:seconds and max_over_time(queuewatch:expiry:now[2h] offset 1h))
            or (last_over_time(queuewatch:expiry:habitual[15m]) and max_over_time(queuewatch:expiry:seconds[3h]))
          ) * 0 + 1

      - record: queuewatch:loss:backlog_messages
        expr: |
          max by (cluster, namespace, system, source, queue) (
            queuewatch_backlog_messages > 0
            and on (cluster, namespace, system, source, queue) (queuewatch:expiry:seconds < 2 * 3600 or queuewatch_queue_status)
          )

      - record: queuewatch:size:ratio
        expr: max by (cluster, namespace, system, source, queue) ((queuewatch_size_bytes > 0) / queuewatch_size_limit_bytes > 0.5)

      - record: queuewatch:in_flight:ratio
        expr: |
          max by (cluster, namespace, system, source, queue) ((queuewatch_in_flight_messages > 0) / queuewatch_in_flight_limit_messages > 0.75)

      - record: queuewatch:status:backlog_messages
        expr: |
          group by (cluster, namespace, system, source, queue, status) (queuewatch_queue_status)
          * ignoring (status) group_left queuewatch:loss:backlog_messages

      - record: queuewatch:slot:lost
        expr: max by (cluster, namespace, system, source, queue) (queuewatch_replication_slot_lost)

      - record: queuewatch:slot:active
        expr: max by (cluster, namespace, system, source, queue) (queuewatch_replication_slot_active)

      # No reader at any time in 10 minutes, which is longer than a connector takes to restart.
      - record: queuewatch:slot:idle
        expr: |
          queuewatch:slot:active
          and max_over_time(queuewatch:slot:active[10m]) == 0
          and last_over_time(queuewatch:slot:active[2m] offset 9m) == 0

      - record: queuewatch:queue:flagged
        labels:
          area: loss
        expr: |
          group by (cluster, namespace, system, source, queue) (
            queuewatch:expiry:seconds or queuewatch:size:ratio or queuewatch:in_flight:ratio
            or queuewatch:status:backlog_messages or queuewatch:slot:active
          )

      # Under an hour left and shrinking, unless the backlog will be gone in time.
      - alert: QueuewatchMessagesAboutToExpire
        expr: |
          clamp_min(
            queuewatch:expiry:seconds < 3600
            and (
              queuewatch:expiry:seconds < last_over_time(queuewatch:expiry:seconds[2m] offset 3m) - 90
              or (queuewatch:expiry:now and last_over_time(queuewatch:expiry:now[2m] offset 2m))
            )
            unless queuewatch:loss:backlog_messages
              + deriv(queuewatch:loss:backlog_messages[5m]) * clamp_min(queuewatch:expiry:seconds, 0) < 0
            unless queuewatch:expiry:habitual,
          0)
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="loss", alerts="page"}
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: Messages are about to expire and be lost.
          description: &expiry The first message in {{ $labels.queue }} on {{ $labels.source }} expires in {{ $value | humanizeDuration }}.
          first_step: Get the consumer running. To gain time, raise the retention or turn on dead-lettering on expiry.
          runbook_url: docs/runbooks/QueuewatchMessagesAboutToExpire.md

      - alert: QueuewatchMessagesExpiring
        expr: |
          clamp_min(queuewatch:expiry:seconds < 86400 and last_over_time(queuewatch:expiry:seconds[2m] offset 3m), 0)
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="loss", alerts!="off"}
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: Messages are expiring, or will within a day.
          description: *expiry
          first_step: Decide whether these messages matter. If they do, consume them or lengthen their life.
          runbook_url: docs/runbooks/QueuewatchMessagesExpiring.md

      # All but full and not emptying, or four fifths full and on course to fill within the hour.
      - alert: QueuewatchEntityAlmostFull
        expr: |
          (
            queuewatch:size:ratio > 0.95 >= last_over_time(queuewatch:size:ratio[2m] offset 2m) - 0.002
            or (
              queuewatch:size:ratio > 0.8 > last_over_time(queuewatch:size:ratio[1m] offset 1m)
              and predict_linear(queuewatch:size:ratio[10m], 3600) > 1
            )
          )
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="loss", alerts="page"}
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: An entity is about to fill and refuse new messages.
          description: &size '{{ $labels.queue }} on {{ $labels.source }} is {{ $value | humanizePercentage }} full.'
          first_step: &make-room Raise its maximum size, then find what holds the space. Dead letters count too.
          runbook_url: docs/runbooks/QueuewatchEntityAlmostFull.md

      - alert: QueuewatchEntityFilling
        expr: |
          (queuewatch:size:ratio > 0.8)
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="loss", alerts!="off"}
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: An entity is over 80% full.
          description: *size
          first_step: *make-room
          runbook_url: docs/runbooks/QueuewatchEntityFilling.md

      - alert: QueuewatchInFlightQuotaNear
        expr: |
          (queuewatch:in_flight:ratio > 0.9 and last_over_time(queuewatch:in_flight:ratio[2m] offset 2m))
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="loss", alerts="page"}
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: Messages in flight are near the quota at which consumers receive nothing.
          description: &in-flight '{{ $labels.queue }} on {{ $labels.source }} uses {{ $value | humanizePercentage }} of its in-flight quota.'
          first_step: &find-holder Look for a consumer that receives messages and does not delete them.
          runbook_url: docs/runbooks/QueuewatchInFlightQuotaNear.md

      - alert: QueuewatchInFlightHigh
        expr: |
          (queuewatch:in_flight:ratio and last_over_time(queuewatch:in_flight:ratio[2m] offset 2m))
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="loss", alerts!="off"}
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: Messages in flight use over 75% of the quota.
          description: *in-flight
          first_step: *find-holder
          runbook_url: docs/runbooks/QueuewatchInFlightHigh.md

      # For 5 minutes. With a backlog over 7 days old it is a retired queue, and gets the ticket below.
      - alert: QueuewatchEntityDisabled
        expr: |
          max without (status) (
            queuewatch:status:backlog_messages{status=~"(?i)(receive_?)?disabled"}
            and last_over_time(queuewatch:status:backlog_messages[2m] offset 5m)
            unless ignoring (status) queuewatch:late:seconds > 7 * 86400
          )
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="loss", alerts="page"}
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: An entity is disabled while it holds a backlog.
          description: '{{ $labels.queue }} on {{ $labels.source }} holds {{ $value | printf "%.0f" }} messages that nothing can receive.'
          first_step: Find out who disabled it and why, then set it to Active.
          runbook_url: docs/runbooks/QueuewatchEntityDisabled.md

      - alert: QueuewatchEntityNotActive
        expr: |
          (queuewatch:status:backlog_messages and last_over_time(queuewatch:status:backlog_messages[2m] offset 10m))
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="loss", alerts!="off"}
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: An entity with a backlog is not fully in service.
          description: '{{ $labels.queue }} on {{ $labels.source }} is {{ $labels.status }} and holds {{ $value | printf "%.0f" }} messages.'
          first_step: Check whether someone set this status, or the service is degraded.
          runbook_url: docs/runbooks/QueuewatchEntityNotActive.md

      - alert: QueuewatchReplicationSlotLost
        expr: |
          (queuewatch:slot:lost == 1)
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="loss", alerts="page"}
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: A replication slot has lost log that it had not read.
          description: Outbox changes behind {{ $labels.queue }} on {{ $labels.source }} can no longer be published from the log.
          first_step: Stop any job that cleans up the outbox table. Its rows are now the only copy.
          runbook_url: docs/runbooks/QueuewatchReplicationSlotLost.md

      - alert: QueuewatchReplicationSlotInactive
        expr: |
          (queuewatch:slot:idle unless queuewatch:slot:lost == 1)
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="loss", alerts="page"}
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: Nothing has read a replication slot for 10 minutes.
          description: &slot No outbox change is published through {{ $labels.queue }} on {{ $labels.source }}.
          first_step: &connector Check the connector's state and log. Do not drop the slot.
          runbook_url: docs/runbooks/QueuewatchReplicationSlotInactive.md

      - alert: QueuewatchReplicationSlotUnhealthy
        expr: |
          (queuewatch:slot:lost == 1 or queuewatch:slot:idle)
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="loss", alerts="ticket"}
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: A replication slot that never pages is inactive or lost.
          description: *slot
          first_step: *connector
          runbook_url: docs/runbooks/QueuewatchReplicationSlotUnhealthy.md
