# Dead letters. What counts is how many are new, never how many are held.
# docs/alerts.md explains the conventions that all these files share.
groups:
  - name: queuewatch-dead-letters
    rules:
      # The sources that some replica has counted for the whole of the last 10 minutes.
      - record: queuewatch:source:counted10m
        expr: |
          group by (cluster, namespace, system, source) (
            (queuewatch_source_up == 1 and ignoring (system, source) time() - queuewatch_start_timestamp_seconds > 660)
            unless ignoring (operation) resets(queuewatch_source_requests_total[11m]) > 0
          )

      # The least, or a replica that has not yet seen a replay would look like a rise.
      - record: queuewatch:dead_letters:held
        expr: min by (cluster, namespace, system, source, queue) (queuewatch_dead_letter_messages > 0)

      - record: queuewatch:dead_letters:oldest_seconds
        expr: max by (cluster, namespace, system, source, queue) (queuewatch_dead_letter_oldest_age_seconds > 0)

      # A new process takes what it finds as old, so for the other sources depth has to tell.
      # The extra minute takes in the last reading before the 10 began.
      - record: queuewatch:dead_letters:above_lowest10m
        expr: |
          queuewatch:dead_letters:held
          - min by (cluster, namespace, system, source, queue) (
            min_over_time(queuewatch_dead_letter_messages[11m]) unless on (cluster, namespace, system, source) queuewatch:source:counted10m
          ) > 0

      # One reading that dips is no starting point, so this also takes the lowest depth that held
      # for a minute. No series is 0 while the source is read.
      - record: queuewatch:dead_letters:rise10m
        expr: |
          min without (since) (
            queuewatch:dead_letters:above_lowest10m
            or label_replace(
              queuewatch:dead_letters:held - min_over_time((
                (max_over_time(queuewatch:dead_letters:held[90s]) and queuewatch:dead_letters:held and queuewatch:dead_letters:held offset 1m)
                or (
                  queuewatch:dead_letters:above_lowest10m @ end() * 0
                  and on (cluster, namespace, system, source) (queuewatch_source_up == 1 and queuewatch_source_up offset 1m == 1)
                  unless max_over_time(queuewatch:dead_letters:held[90s])
                )
              )[12m:1m])
              and queuewatch:dead_letters:above_lowest10m,
              "since", "steady", "", "")
          ) > 0

      # The exporter's count or, around a restart, the best of these:
      # - a rise that is more than a wobble, or has held for 2 minutes;
      # - a quarter of the rise across a longer gap, which is of 40 minutes at most;
      # - all of them, when the oldest is itself new. SQS's age is no such proof, since it leaves
      #   out messages that someone has looked at.
      - record: queuewatch:dead_letters:new10m
        expr: |
          max by (cluster, namespace, system, source, queue) (
            queuewatch_dead_lettered_recent_messages > 0
            or queuewatch:dead_letters:rise10m > 2
            or (queuewatch:dead_letters:rise10m and queuewatch:dead_letters:rise10m offset 1m and queuewatch:dead_letters:rise10m offset 2m)
            or (
              label_replace(
                floor((
                  queuewatch:dead_letters:held
                  - max by (cluster, namespace, system, source, queue) (
                    last_over_time(queuewatch_dead_letter_messages[30m] offset 10m) and on (cluster, namespace, system, source, queue) queuewatch:dead_letters:held
                  )
                ) / 4) > 0,
                "evidence", "gap", "", "")
              or label_replace(
                queuewatch:dead_letters:held{system!="sqs"} and queuewatch:dead_letters:oldest_seconds < 600,
                "evidence", "age", "", "")
            ) unless on (cluster, namespace, system, source) queuewatch:source:counted10m
          )

      # The lowest hourly peak of the last two hours. It is 0 unless every one of those hours had one.
      - record: queuewatch:dead_letters:usual10m
        expr: |
          min_over_time(
            (max_over_time(queuewatch:dead_letters:new10m[1h]) or queuewatch:dead_letters:new10m @ end() * 0)[2h:20m]
          )

      - record: queuewatch:queue:flagged
        labels:
          area: dead_letters
        expr: |
          group by (cluster, namespace, system, source, queue) (queuewatch:dead_letters:held or queuewatch:dead_letters:new10m)

      # The owner of each queue that any file has flagged, one series however many replicas disagree.
      # It is in this group so that a surge does not wait for another evaluation.
      - record: queuewatch:queue:info
        expr: |
          last_over_time(queuewatch:queue:flagged[5m])
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url, alerts)
          topk by (cluster, namespace, system, source, queue) (1,
            last_over_time(queuewatch_queue_info[3m])
            and on (cluster, namespace, system, source, queue) last_over_time(queuewatch:queue:flagged[5m])
          )

      # Well clear of the usual, with room for the chance variation of a small count.
      - record: queuewatch:dead_letters:surge10m
        expr: |
          queuewatch:dead_letters:new10m
          >= 1.5 * (queuewatch:dead_letters:usual10m + sqrt(queuewatch:dead_letters:usual10m))
          >= max by (cluster, namespace, system, source, queue) (
            queuewatch_objective_dead_letter_surge and on (cluster, namespace, system, source, queue) queuewatch:dead_letters:new10m
          )

      # Whose arrivals these dead letters are a share of: the queue's own, and its feeders'.
      - record: queuewatch:dead_letters:fed_by
        expr: |
          group by (cluster, namespace, system, source, queue, dead_letter_queue) (
            label_join(queuewatch:dead_letters:new10m, "dead_letter_queue", "", "queue")
            or queuewatch_dead_letter_route_info
              and on (cluster, namespace, system, source, dead_letter_queue)
              label_join(queuewatch:dead_letters:new10m, "dead_letter_queue", "", "queue")
          )

      # One half an hour ago, at least three since, over half of what arrived, and one just now.
      # Far more dead letters than arrivals only says that the arrivals were not all seen.
      - record: queuewatch:dead_letters:majority10m
        expr: |
          queuewatch:dead_letters:new10m
          and max_over_time(queuewatch:dead_letters:new10m[10m] offset 29m)
          and (
            max by (cluster, namespace, system, source, queue) (increase(queuewatch_dead_lettered_total[35m]) > 2.5)
            / sum by (cluster, namespace, system, source, queue) (
              label_join(
                max by (cluster, namespace, system, source, queue) (
                  increase(queuewatch_enqueued_total[35m]) > 0 and on (cluster, namespace, system, source, queue) queuewatch:dead_letters:fed_by
                )
                * on (cluster, namespace, system, source, queue) group_right queuewatch:dead_letters:fed_by,
                "queue", "", "dead_letter_queue")
            )
          ) > 0.5 < 2.5
          unless (
            queuewatch:dead_letters:new10m <= queuewatch:dead_letters:new10m offset 2m
            and queuewatch:dead_letters:held <= queuewatch:dead_letters:held offset 2m
          )

      - alert: QueuewatchDeadLetterSurge
        expr: |
          queuewatch:dead_letters:surge10m{system!="outbox"}
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="dead_letters", alerts="page"}
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: Dead letters are surging.
          description: &new-dead-letters >-
            {{ $labels.queue }} on {{ $labels.source }}: {{ $value | printf "%.0f" }}
            {{ if eq $labels.system "outbox" }}failed for good{{ else }}dead-lettered{{ end }} in the last 10 minutes
            {{- range printf "topk(1, last_over_time(queuewatch_dead_lettered_recent_reason_messages{cluster=%q,namespace=%q,source=%q,queue=%q}[5m]))" $labels.cluster $labels.namespace $labels.source $labels.queue | query }}
            {{- if not (match "^(other|none|unknown)$" .Labels.reason) }}, most often with {{ .Labels.reason }}{{ end }}
            {{- end }}.
          first_step: &classify Find the cause with `queuewatch dlq` and the consumer's log. Replay nothing until it is fixed.
          runbook_url: docs/runbooks/QueuewatchDeadLetterSurge.md

      - alert: QueuewatchOutboxRowsFailing
        expr: |
          queuewatch:dead_letters:surge10m{system="outbox"}
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="dead_letters", alerts="page"}
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: Outbox rows are failing and will not be sent again.
          description: *new-dead-letters
          first_step: Read the error of the newest failed rows, and the dispatcher's log.
          runbook_url: docs/runbooks/QueuewatchOutboxRowsFailing.md

      # Unless it has paged as a surge, or has been so for hours.
      - alert: QueuewatchMostMessagesFailing
        expr: |
          (
            queuewatch:dead_letters:majority10m
            unless max_over_time(queuewatch:dead_letters:surge10m[40m])
            unless max_over_time(queuewatch:dead_letters:majority10m[1h] offset 100m)
          )
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="dead_letters", alerts="page"}
        keep_firing_for: 30m
        labels:
          severity: critical
        annotations:
          summary: A quiet queue has dead-lettered most of its messages for half an hour.
          description: *new-dead-letters
          first_step: *classify
          runbook_url: docs/runbooks/QueuewatchMostMessagesFailing.md

      - alert: QueuewatchNewDeadLetters
        expr: |
          queuewatch:dead_letters:new10m
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="dead_letters", alerts!="off"}
        keep_firing_for: 1h
        labels:
          severity: warning
        annotations:
          summary: There are new dead letters.
          description: *new-dead-letters
          first_step: *classify
          runbook_url: docs/runbooks/QueuewatchNewDeadLetters.md

      # Where their age is unknown: there were some a day ago, and there are no fewer now.
      - alert: QueuewatchDeadLettersUndecided
        expr: |
          (
            (queuewatch:dead_letters:held and queuewatch:dead_letters:oldest_seconds > 86400)
            or (queuewatch:dead_letters:held >= queuewatch:dead_letters:held offset 1d unless queuewatch:dead_letters:oldest_seconds)
          )
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="dead_letters", alerts!="off"}
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: Dead letters have waited over a day for a decision.
          description: '{{ $labels.queue }} on {{ $labels.source }} holds {{ $value | printf "%.0f" }}, the oldest for over a day.'
          first_step: List them with `queuewatch dlq`, then replay or discard each kind.
          runbook_url: docs/runbooks/QueuewatchDeadLettersUndecided.md

      - alert: QueuewatchDeadLettersExpiring
        expr: |
          clamp_min(min by (cluster, namespace, system, source, queue) (queuewatch_dead_letter_expiry_timestamp_seconds - time() < 86400), 0)
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="dead_letters", alerts!="off"}
        keep_firing_for: 15m
        labels:
          severity: warning
        annotations:
          summary: Dead letters will be deleted within a day.
          description: The first dead letter in {{ $labels.queue }} on {{ $labels.source }} may be lost in {{ $value | humanizeDuration }}.
          first_step: Raise the retention of the dead-letter queue, or replay the messages now.
          runbook_url: docs/runbooks/QueuewatchDeadLettersExpiring.md
