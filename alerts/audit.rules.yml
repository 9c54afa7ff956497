# Unsafe settings. docs/audit.md has each check with its consequence and its fix.
groups:
  - name: queuewatch-audit
    rules:
      # One template can give thousands of queues the same finding, so each owner is told of ten
      # for each check and source. `queuewatch check` lists them all.
      - alert: QueuewatchUnsafeSetting
        expr: |
          topk by (cluster, namespace, system, source, owner, check) (10,
            group by (cluster, namespace, system, source, queue, check) (queuewatch_audit_finding)
            * on (cluster, namespace, system, source, queue) group_left (owner, runbook_url)
            topk by (cluster, namespace, system, source, queue) (1, queuewatch_queue_info{alerts!="off"} and on (source, queue) queuewatch_audit_finding)
          )
        keep_firing_for: 15m
        labels:
          severity: info
        annotations:
          summary: A queue has a setting that can lose or hide messages.
          description: '{{ $labels.queue }} on {{ $labels.source }} fails the check {{ $labels.check }}.'
          first_step: Run `queuewatch check`, which gives the consequence and the fix.
          runbook_url: docs/runbooks/QueuewatchUnsafeSetting.md
