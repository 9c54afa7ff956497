# Unsafe settings. docs/audit.md has each check with its consequence and its fix.
groups:
  - name: queuewatch-audit
    rules:
      # One template can give thousands of queues the same finding, so this keeps twenty for each
      # check and source. `queuewatch check --all` lists them all.
      - record: queuewatch:audit:finding
        expr: |
          topk by (cluster, namespace, system, source, check) (20,
            group by (cluster, namespace, system, source, queue, check) (queuewatch_audit_finding)
          )

      - record: queuewatch:queue:flagged
        labels:
          area: audit
        expr: group by (cluster, namespace, system, source, queue) (queuewatch:audit:finding)

      - alert: QueuewatchUnsafeSetting
        expr: |
          queuewatch:audit:finding
          * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url) queuewatch:queue:info{area="audit", alerts!="off"}
        keep_firing_for: 15m
        labels:
          severity: info
        annotations:
          summary: A queue has a setting that can lose or hide messages.
          description: >-
            {{ $labels.queue }} on {{ $labels.source }} fails the check {{ $labels.check }}.
            {{- if eq $labels.check "expiry_without_dead_lettering" }} A message that outlives its time to live is deleted without a trace.
            {{- else if eq $labels.check "no_dead_letter_queue" }} A poison message is redelivered until it expires, and is then lost.
            {{- else if eq $labels.check "dead_letter_queue_missing" }} Its dead letters are sent to a queue that does not exist, so none arrives.
            {{- else if eq $labels.check "dead_letter_retention_short" }} Retention runs from the first send, so a dead letter can expire as soon as it is moved.
            {{- else if eq $labels.check "delivery_limit_one" }} One lost lock or consumer restart dead-letters a healthy message.
            {{- else if eq $labels.check "delivery_limit_high" }} A poison message takes up a consumer for 100 deliveries or more before it shows.
            {{- else if eq $labels.check "dead_letters_unowned" }} Its dead letters alert no team in particular, so nobody decides about them.
            {{- else if eq $labels.check "topic_without_subscription" }} Every message that is sent to it is accepted and dropped.
            {{- else if eq $labels.check "duplicate_detection_off" }} A send that is retried delivers its message twice.
            {{- else if eq $labels.check "missing_index" }} Reading the table scans it, so its figures are read less often.
            {{- end }}
          first_step: >-
            {{- if eq $labels.check "expiry_without_dead_lettering" }}Turn on dead-lettering on message expiration.
            {{- else if eq $labels.check "no_dead_letter_queue" }}Create a dead-letter queue and name it in a RedrivePolicy.
            {{- else if eq $labels.check "dead_letter_queue_missing" }}Create that queue, or point the route at one that exists.
            {{- else if eq $labels.check "dead_letter_retention_short" }}Give the dead-letter queue a longer retention than this one, up to 14 days.
            {{- else if eq $labels.check "delivery_limit_one" }}Allow 3 to 10 deliveries.
            {{- else if eq $labels.check "delivery_limit_high" }}Allow 3 to 10 deliveries, and ride out outages with scheduled back-off.
            {{- else if eq $labels.check "dead_letters_unowned" }}Set `owner` in a `queues:` entry that matches it.
            {{- else if eq $labels.check "topic_without_subscription" }}Create a subscription, or delete the topic.
            {{- else if eq $labels.check "duplicate_detection_off" }}Recreate it with duplicate detection (on SQS, as a FIFO queue), and send stable message ids.
            {{- else if eq $labels.check "missing_index" }}Run the CREATE INDEX statement that `queuewatch check` prints.
            {{- end }}
          runbook_url: docs/runbooks/QueuewatchUnsafeSetting.md
